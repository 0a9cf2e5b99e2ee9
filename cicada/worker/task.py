"""What a handler is given."""

import datetime as dt
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from traceback import format_exception, format_exception_only
from typing import Any, NamedTuple

from cicada.core.errors import AlreadyFinishedError, BadInputError, PreemptedError
from cicada.core.pipelines.inputs import as_text
from cicada.core.schedule.task_data import read_data
from cicada.core.schedule.values import read_duration
from cicada.core.time.durations import format_duration
from cicada.keeper.result_file import LARGEST_RESULT_BYTES, RESULT_NAME
from cicada.worker.secrets import redacted, redacted_result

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


def read_result(values: Mapping[str, object]) -> dict[str, Any]:
    """The result as it is stored. It has the limits of a result file, so any step can take it."""
    try:
        if not isinstance(values, Mapping):
            raise BadInputError('give a dict, such as {"rows": 3}.')
        if not all(isinstance(name, str) and re.fullmatch(RESULT_NAME, name) for name in values):
            raise BadInputError("a name must be of A-Z, a-z, 0-9 and _, and not begin with 0-9.")
        result = read_data(dict(values))
        lines = (f"{name}={as_text(value)}\n" for name, value in result.items())
        if sum(len(line.encode()) for line in lines) > LARGEST_RESULT_BYTES:
            raise BadInputError("it is over 64 KiB.")
    except BadInputError as error:
        raise BadInputError(f"Can't set the result: {error}") from None
    return redacted_result(result)


class TaskControl:
    """A task's link to whatever runs it. This base class has no worker or database behind it."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self.write = write
        self.result: dict[str, Any] | None = None

    def set_result(self, result: dict[str, Any]) -> None:
        self.result = result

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
    # The tick's date in the schedule's zone. With no tick, the date of the request.
    date: dt.date
    # For a step: the results of the runs that it is paired with.
    inputs: dict[str, Any] = field(repr=False)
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

    def set_result(self, values: Mapping[str, object]) -> None:
        """Hands these JSON values on to the steps below, in place of any that were set before."""
        self._require_open()
        self._control.set_result(read_result(values))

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
