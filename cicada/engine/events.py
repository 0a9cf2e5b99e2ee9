"""How the agent says what it does."""

from typing import Protocol


class Log(Protocol):
    def __call__(self, event: str, /, **facts: object) -> None: ...


def say_nothing(event: str, /, **facts: object) -> None:
    """Cron mails whatever a pass prints."""
