"""Errors meant for people. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class CicadaError(Exception):
    """What was asked could not be done."""

    exit_status = 1


class NotFoundError(CicadaError):
    """No such schedule, server or run."""


class AlreadyExistsError(CicadaError):
    """A schedule has that id."""


class AlreadyFinishedError(CicadaError):
    """The task has been finished or handed back."""


class PreemptedError(CicadaError):
    """The task is no longer ours: it was aborted, timed out or lost its lease."""


class NotThisMachineError(CicadaError):
    """The node is not registered, or another machine holds it."""


class DatabaseError(CicadaError):
    """The database refused a statement."""


class DatabaseUnavailableError(DatabaseError):
    """The database can't be reached or did not answer. Trying again may work."""


class BadInputError(CicadaError):
    """A value can't be read, or is not allowed."""

    exit_status = 2


class InvalidScheduleError(BadInputError):
    """A schedule's fields don't make a schedule."""


class ConfigError(BadInputError):
    """The configuration is missing or wrong."""


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Says which flag or setting the bad input was for."""
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"{what}: {error}") from None
