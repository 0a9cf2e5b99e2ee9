"""How the agent says what it does."""

from typing import Protocol


class Log(Protocol):
    """A function that records one event, with its facts."""

    def __call__(self, event: str, /, **facts: object) -> None: ...


def say_nothing(event: str, /, **facts: object) -> None:
    """The log of a pass, which stays silent because cron mails whatever it prints."""
