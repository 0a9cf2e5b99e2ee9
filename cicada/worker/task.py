"""What a handler is given."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from traceback import format_exception, format_exception_only
from typing import Any, NamedTuple

from cicada.core.errors import AlreadyFinishedError, PreemptedError
from cicada.core.schedule.values import read_duration
from cicada.core.time.durations import format_duration
from cicada.worker.secrets import redacted

# EX_TEMPFAIL of sysexits.h.
HANDED_BACK_RETURNCODE = 75
PREEMPTED = "The task was aborted, timed out or lost its lease, so its result does not count."


class Outcome(NamedTuple):
    """How a task ended, as its run is to be logged."""

    status: str
    returncode: int
    detail: str | None = None
    # If the tick is handed back, the seconds until it may run again.
    again_after: float | None = None


SUCCESS = Outcome("succeeded", 0)


def failure(error: BaseException | str) -> Outcome:
    detail = error if isinstance(error, str) else "".join(format_exception_only(error)).strip()
    return Outcome("failed", 1, redacted(detail)[:255])


class TaskControl:
    """A task's link to whatever runs it. This base class has no worker or database behind it."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self.write = write

    def is_stopping(self) -> bool:
        return False

    def is_preempted(self) -> bool:
        return False

    def heartbeat(self) -> None:
        if self.is_preempted():
            raise PreemptedError(PREEMPTED)

    def settle(self, outcome: Outcome) -> None:
        self.heartbeat()


class OutputHandler(logging.Handler):
    """A logging handler that writes to a run's output."""

    def __init__(self, write: Callable[[str], object]) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception:
            self.handleError(record)
        else:
            self._write(f"{text}\n")


@dataclass(eq=False)
class Task:
    """One attempt at one tick of a schedule."""

    run_id: str
    schedule_id: str
    task_type: str
    # None for an adhoc run.
    scheduled_for: datetime | None
    attempt: int
    data: Any = field(repr=False)
    _control: TaskControl = field(repr=False)
    outcome: Outcome | None = field(default=None, repr=False)

    @property
    def is_stopping(self) -> bool:
        """Its worker is waiting to stop. A long task may `release` its tick."""
        return self._control.is_stopping()

    @property
    def is_preempted(self) -> bool:
        """It was aborted, timed out or lost its lease, and should return."""
        return self._control.is_preempted()

    @property
    def log(self) -> logging.Logger:
        """Writes to this run's output alone, from any thread and at any level."""
        logger = logging.Logger("cicada.task")  # noqa: LOG001 - a registered one is never freed
        logger.addHandler(OutputHandler(self._control.write))
        return logger

    def heartbeat(self) -> None:
        """Raises PreemptedError if the task is no longer ours. Renews a polled task's lease."""
        self._require_open()
        self._control.heartbeat()

    def finish(self) -> None:
        self._settle(SUCCESS)

    def fail(self, error: BaseException | str) -> None:
        """The schedule's `retries` apply."""
        self._require_open()
        self._control.write(
            f"{error}\n" if isinstance(error, str) else "".join(format_exception(error))
        )
        self._settle(failure(error))

    def retry(self, wait: timedelta | float | str = 0) -> None:
        """Hand the tick back, to run again after `wait`. It uses up none of `retries`."""
        delay = read_duration(timedelta(seconds=wait) if isinstance(wait, int | float) else wait)
        detail = "Handed back" + (f", to run again in {format_duration(delay)}" if delay else "")
        self._settle(Outcome("aborted", HANDED_BACK_RETURNCODE, detail, delay.total_seconds()))

    def release(self) -> None:
        """Hand the tick back, for any worker to take at once."""
        self.retry()

    def _settle(self, outcome: Outcome) -> None:
        self._require_open()
        self._control.settle(outcome)
        self.outcome = outcome

    def _require_open(self) -> None:
        if self.outcome:
            raise AlreadyFinishedError(f"The run {self.run_id} has been finished or handed back.")
