"""One run in the keeper's care: its record, its output and its processes."""

import os
import signal
from typing import Any

from cicada.keeper import processes
from cicada.keeper.clock import uptime
from cicada.keeper.folder import NodeFolder, remove, sync
from cicada.keeper.guard import write_limit
from cicada.keeper.pipes import Pipe
from cicada.keeper.record import Record, amend_record, rewrite_record
from cicada.keeper.spool import append_output

FIRST_SAMPLE_SECONDS = 0.5
LONGEST_SAMPLE_SECONDS = 30.0


class Job:
    def __init__(self, folder: NodeFolder, record: Record) -> None:
        self.record = record
        self.run_id = record.run_id
        self.pipe: Pipe | None = None
        self.output_size = 0
        # Whether its own file has all of its record.
        self.is_saved = True
        self.sampled_memory: int | None = None
        # How the main process ended, held back while the rest of a stopped tree dies.
        self.outcome: dict[str, Any] | None = None
        # The uptime by which it must be dead, because of its lease or its timeout.
        self.limit: float | None = None
        self._folder = folder
        self._sample_at = record.started_at + FIRST_SAMPLE_SECONDS
        self._signalled: set[tuple[int, int]] = set()

    def note(self, **changes: Any) -> None:
        """Change the record. If the disk refuses, it lives in memory until `save` works."""
        self.record = self.record._replace(**changes)
        try:
            if self.is_saved:
                amend_record(self._folder.record(self.run_id), changes)
            else:
                rewrite_record(self._folder.record(self.run_id), self.record)
                self.is_saved = True
        except OSError:
            self.is_saved = False

    def save(self) -> bool:
        """Put the record and the output beyond the reach of a power cut."""
        try:
            if not self.is_saved:
                rewrite_record(self._folder.record(self.run_id), self.record)
            if self.output_size:
                sync(self._folder.spool(self.run_id))
            sync(self._folder.record(self.run_id))
            sync(self._folder.runs)
        except OSError:
            self.is_saved = False
        else:
            self.is_saved = True
        return self.is_saved

    def forget(self) -> None:
        remove(self._folder.spool(self.run_id))
        remove(self._folder.record(self.run_id))

    def keep_output(self, data: bytes) -> None:
        try:
            append_output(self._folder.spool(self.run_id), self.output_size, data)
        except OSError as error:
            if not self.record.output_failure:
                self.note(output_failure=error.strerror)
        else:
            self.output_size += len(data)

    def sample_memory(self, now: float) -> None:
        if now >= self._sample_at and self.record.pid and self.outcome is None:
            self.sampled_memory = processes.peak_memory(self.record.pid) or self.sampled_memory
            self._sample_at = now + min(now - self.record.started_at, LONGEST_SAMPLE_SECONDS)

    def set_limit(self, lease_ends: float | None) -> None:
        record = self.record
        timed_out = record.timeout and record.started_at + record.timeout + record.kill_after
        limit = min(filter(None, [lease_ends, timed_out]), default=None)
        if limit is not None:
            write_limit(self._folder.limit(self.run_id), limit)
            self.limit = limit

    def reason_to_stop(self, now: float) -> str | None:
        record = self.record
        if record.stop_cause:
            return None
        if record.timeout and now >= record.started_at + record.timeout:
            return "timed_out"
        if record.is_leased and self.limit is not None and now >= self.limit:
            return "lease"
        return None

    def has_main_process(self) -> bool:
        if self.record.pid is None:
            # An earlier keeper died as it spawned. Whatever it started holds the pipe.
            return self.pipe is not None and self.pipe.is_open
        return processes.is_alive(self.record.pid, self.record.pid_started)

    def signal_tree(self, table: processes.ProcessTable) -> bool:
        """Take a stop one step further. True while any process that we may signal lives."""
        record = self.record
        known = set(self._signalled)
        if record.pid is not None and record.pid_started is not None:
            known.add((record.pid, record.pid_started))
        kill_at = min((record.stopped_at or 0) + record.kill_after, self.limit or float("inf"))
        is_overdue = uptime() >= kill_at
        # Only the first look sends SIGTERM: what starts later may be the job's own clean-up.
        signals = (
            [signal.SIGKILL]
            if is_overdue
            else [0]
            if self._signalled
            else [signal.SIGTERM, signal.SIGCONT]
        )
        any_left = False
        for process in table.tree(self.run_id, known):
            self._signalled.add((process.pid, process.started))
            any_left |= _send(process.pid, signals)
        return any_left


def _send(pid: int, signals: list[Any]) -> bool:
    try:
        for signal_number in signals:
            os.kill(pid, signal_number)
    except ProcessLookupError:
        # It may have forked as it went, so look once more.
        return True
    except PermissionError:
        return False
    return True
