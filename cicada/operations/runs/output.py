"""Reading a run's output, once or until the run ends."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from cicada.core.errors import CicadaError, DatabaseError, DatabaseUnavailableError, NotFoundError
from cicada.core.messages import Command
from cicada.core.runs import Run
from cicada.operations.runs.requests import logged_run
from cicada.operations.runs.rewind_check import RewindCheck
from cicada.store.connection.database import Database
from cicada.store.queries import runs

FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 0.25
OUTAGE_PATIENCE_SECONDS = 120

Result = TypeVar("Result")


class WithdrawnError(CicadaError):
    """A run that waited is gone, and never started."""


class OutputReader:
    """Hands each byte to `write` once, and a mark where bytes were not kept."""

    def __init__(
        self,
        database: Database,
        run_id: str,
        write: Callable[[bytes], object],
        *,
        was_seen: bool = False,
    ) -> None:
        self._database = database
        self._run_id = run_id
        self._write = write
        self._position = 0
        self._was_seen = was_seen
        self._has_started = False
        self._rewinds = RewindCheck(database)

    def read(self) -> Run | None:
        """Pass on what is there now. None while the run waits to start."""
        try:
            # A run's output is whole by the time it has ended, so the run is read first.
            run = logged_run(self._database, self._run_id)
        except NotFoundError:
            if not self._was_seen:
                raise
            if self._rewinds.may_have_lost_a_run() or self._has_started:
                raise CicadaError(
                    f"The database went back, and has no record of the run {self._run_id}. "
                    "It may have run. See: ",
                    Command("status"),
                ) from None
            raise WithdrawnError(
                f"The run {self._run_id} was withdrawn before it started."
            ) from None
        self._was_seen = True
        self._has_started |= run is not None
        for offset, data in runs.output_after(self._database, self._run_id, self._position):
            self._pass_on(offset, data)
        if run and run.end_time:
            self._pass_on(run.output_bytes or 0, b"")  # `retention` may have deleted it.
        return run

    def follow(self, between_reads: Callable[[], object] = lambda: None) -> Run:
        def read_if_ended() -> Run | None:
            run = self.read()
            return run if run and run.end_time else None

        return read_until_ended(read_if_ended, between_reads)

    def _pass_on(self, offset: int, data: bytes) -> None:
        if offset > self._position:
            self._write(f"\n[cicada: {offset - self._position} bytes not kept]\n".encode())
        self._write(data[max(0, self._position - offset) :])
        self._position = max(self._position, offset + len(data))


def read_until_ended(
    read: Callable[[], Result | None], between_reads: Callable[[], object] = lambda: None
) -> Result:
    """Calls `read` until it has a result, and waits out a short outage of the database."""
    pause = FIRST_PAUSE_SECONDS
    answered_at = time.monotonic()
    outage: type[DatabaseError] = DatabaseUnavailableError
    while True:
        try:
            result = read()
        except outage:
            # The job goes on, and its result will be there when the database is back.
            if time.monotonic() > answered_at + OUTAGE_PATIENCE_SECONDS:
                raise
        else:
            if result is not None:
                return result
            answered_at = time.monotonic()
            outage = DatabaseError  # If it refuses what it has just answered, it is being restored.
            between_reads()
        time.sleep(pause)
        pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS)


def read_output(database: Database, run_id: str) -> bytes:
    """What the run has written so far."""
    output = bytearray()
    OutputReader(database, run_id, output.extend).read()
    return bytes(output)


def follow_output(database: Database, run_id: str, write: Callable[[bytes], object]) -> Run:
    return OutputReader(database, run_id, write).follow()


def follow_attempts(
    database: Database,
    run_id: str,
    write: Callable[[bytes], object],
    on_retry: Callable[[Run, datetime], object] = lambda _failed, _start: None,
) -> Run:
    """Follow a run and its retries. Returns the last attempt that started."""
    run = OutputReader(database, run_id, write, was_seen=True).follow()
    while run.status in ("waiting", "failed", "timed_out"):
        # A retry is entered together with the result, so it is there by now or never.
        retry_id = runs.next_attempt_id(database, run.schedule_log_id)
        starts = [each.not_before for each in runs.active_runs(database, run_id=retry_id)] or [
            each.start_time for each in [runs.logged_run(database, retry_id)] if each
        ]
        if not starts:
            break
        on_retry(run, starts[0])
        try:
            run = OutputReader(database, retry_id, write, was_seen=True).follow()
        except WithdrawnError:
            break
    if run.status == "waiting":  # Its retry was withdrawn, which has made it a failure.
        return run._replace(status="failed")
    return run
