"""Carrying what the keeper knows to the database. A result is forgotten only once it is there."""

import time
from collections.abc import Container
from datetime import datetime
from typing import TYPE_CHECKING

from cicada.agent.journal.true_time import with_true_times
from cicada.agent.launch.keeper_link import KeeperLink
from cicada.engine.events import Log
from cicada.engine.results import dead_by, result_of, running_detail, start_time_of
from cicada.keeper.record import Record
from cicada.keeper.result_file import ResultFile, collect_late
from cicada.keeper.spool import HEAD_BYTES, TAIL_BYTES, read_output
from cicada.store.queries.agent import AgentStore, EndedRun, OutputChunk, Progress
from cicada.system.folder import NodeFolder

if TYPE_CHECKING:
    from cicada.agent.output_events import OutputEvents

# Bounds the agent's memory, and how long uploads keep it from starting other jobs.
BATCH_BYTES = 2 << 20
# A job that floods its output must not flood the database.
LIVE_BYTES_PER_SECOND = 128 << 10
LIVE_PAUSE_SECONDS = 0.5


class Reports:
    """Uploads the results of ended jobs, and the progress and output of running ones."""

    def __init__(self, store: AgentStore, keeper: KeeperLink, folder: NodeFolder, log: Log) -> None:
        self._log = log
        # Set if the log is to have the jobs' output too.
        self.output_events: OutputEvents | None = None
        self._store = store
        self._keeper = keeper
        self._folder = folder
        # For each running job: how far its output is uploaded, and when more may be.
        self._uploads: dict[str, tuple[int, float]] = {}
        # When the database last refused a result because its row was locked.
        self._put_off_at: dict[str, float] = {}

    def send_results(self, held_back: Container[str] = ()) -> bool:
        """True if any result was logged."""
        results: list[EndedRun] = []
        chunks: list[OutputChunk] = []
        room = BATCH_BYTES
        ended = [each for each in self._unreported(has_ended=True) if each.run_id not in held_back]
        # Oldest first, since a step with no ticks goes by the last result that it hears of.
        for record in sorted(ended, key=self._sending_order):
            size, kept = read_output(self._folder.spool(record.run_id))
            results.append(
                result_of(self._with_result(record), size, b"".join(data for _, data in kept))
            )
            chunks += ((record.run_id, offset, data) for offset, data in kept)
            room -= sum(len(data) for _, data in kept) + len(record.ticket["full_command"])
            room -= sum(len(name) + len(text) for name, text in (record.result or {}).items())
            if room <= 0:
                break
        if not results:
            return False
        put_off = self._store.finish(results, chunks)
        self._put_off_at.update(dict.fromkeys(put_off, time.monotonic()))
        logged = {
            each.schedule_log_id: each for each in results if each.schedule_log_id not in put_off
        }
        for run_id, result in logged.items():
            self._uploads.pop(run_id, None)
            self._put_off_at.pop(run_id, None)
            self._log_end(self._keeper.records[run_id], result)
        if self._keeper.is_outdated:
            for record in ended:
                if record.run_id in logged:
                    ResultFile(self._folder, record.run_id, record.ticket).discard()
        self._keeper.forget(logged)
        return bool(logged)

    def send_progress(self) -> None:
        """Confirms that the running jobs have started, and uploads their new output."""
        if live := self._unreported(has_ended=False):
            put_off = self._store.confirm({each.run_id: _progress_of(each) for each in live})
            self._keeper.unreported -= {each.run_id for each in live}.difference(put_off)
        self._send_live_output()

    def _log_end(self, record: Record, result: EndedRun) -> None:
        if self.output_events:
            self.output_events.end(record, read_output(self._folder.spool(record.run_id))[1])
        self._log(
            "run_ended",
            run_id=record.run_id,
            schedule_id=result.schedule_id,
            status=result.status,
            returncode=result.returncode,
            attempt=result.attempt,
            tick=result.scheduled_for,
            duration=record.ended_at and round(record.ended_at - record.started_at, 3),
            wait=record.ticket.get("wait"),
        )

    def _with_result(self, record: Record) -> Record:
        if self._keeper.is_outdated:
            return record._replace(**collect_late(self._folder, record))
        return record

    def _sending_order(self, record: Record) -> tuple[float, datetime]:
        return self._put_off_at.get(record.run_id, 0), start_time_of(record)

    def _unreported(self, has_ended: bool) -> list[Record]:
        records = (self._keeper.records[run_id] for run_id in self._keeper.unreported)
        wanted = [record for record in records if record.has_ended == has_ended]
        return with_true_times(wanted, self._keeper, self._store)

    def _send_live_output(self) -> None:
        now = time.monotonic()
        chunks: list[OutputChunk] = []
        uploads = {}
        room = BATCH_BYTES
        for run_id in sorted(self._keeper.grown, key=lambda each: self._upload_of(each)[1]):
            position, not_before = self._upload_of(run_id)
            if not_before > now or room <= 0:
                break
            size, kept = read_output(self._folder.spool(run_id), position)
            chunks += ((run_id, offset, data) for offset, data in kept)
            length = sum(len(data) for _, data in kept)
            room -= length
            uploads[run_id] = (size, now + max(LIVE_PAUSE_SECONDS, length / LIVE_BYTES_PER_SECOND))
        if chunks:
            self._store.add_output(chunks, HEAD_BYTES, TAIL_BYTES)
        if self.output_events:
            for run_id, offset, data in chunks:
                self.output_events.add(self._keeper.records[run_id], [(offset, data)])
        self._uploads.update(uploads)
        self._keeper.grown -= uploads.keys()

    def _upload_of(self, run_id: str) -> tuple[int, float]:
        return self._uploads.get(run_id, (0, 0.0))


def _progress_of(record: Record) -> Progress:
    detail = running_detail(record.stop_cause, record.timeout, record.survivors)
    return Progress(start_time_of(record), dead_by(record), detail)
