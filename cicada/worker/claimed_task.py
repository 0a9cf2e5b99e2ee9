"""A task that a worker has claimed, from its start until its result is logged."""

import math
from datetime import UTC, datetime
from typing import Any

from cicada.engine.leases import local_end
from cicada.engine.results import fitted_detail, verdict_on_stop, with_survivors
from cicada.keeper.secrets import Redactor
from cicada.keeper.spool import HEAD_BYTES, TAIL_BYTES
from cicada.keeper.stopping import Survivor
from cicada.store.queries.agent import EndedRun, OutputChunk
from cicada.store.queries.workers import StartedTask, WorkerStore
from cicada.worker.secrets import new_redactor
from cicada.worker.task import Outcome


class ClaimedTask:
    """The worker's state of one task: its limits, output and outcome. Its times are uptimes."""

    def __init__(self, task: StartedTask, read_at: float, lease: float) -> None:
        self.task = task
        self.taken_at = self.began_at = self.ended_at = read_at
        self.lease_end = math.inf
        if task.lease_left is not None:
            self.lease_end = local_end(read_at + task.lease_left, lease)
        self.stop_cause: str | None = None
        self.stopped_at = math.inf
        self.outcome: Outcome | None = None
        # What it has given to `set_result`.
        self.handed_on: dict[str, Any] | None = None
        self.output_bytes = self.sent_bytes = 0
        # The processes that outlived a stop and can't be signalled, as they were last seen.
        self.survivors: list[Survivor] = []
        self._redactor: Redactor | None = None
        self._head = bytearray()
        self._tail = bytearray()

    @property
    def timeout_at(self) -> float:
        return self.began_at + self.task.timeout if self.task.timeout else math.inf

    def stop_if_past_limit(self, now: float) -> None:
        if now >= min(self.timeout_at, self.lease_end):
            self.stop("timed_out" if self.timeout_at <= self.lease_end else "lease", now)

    def stop(self, cause: str, now: float) -> None:
        if self.stop_cause is None:
            self.stop_cause, self.stopped_at = cause, now

    def end(self, outcome: Outcome | None, now: float) -> None:
        """If the task was stopped, the cause of the stop replaces the outcome that it gave."""
        verdict = verdict_on_stop(self.stop_cause, self.task.timeout)
        self.outcome, self.ended_at = Outcome(*verdict) if verdict else outcome, now
        if self.outcome and self.survivors:
            detail = with_survivors(self.outcome.detail, self.survivors, has_ended=True)
            self.outcome = self.outcome._replace(detail=detail)
        if self._redactor:
            self._keep(self._redactor.finish())

    def write(self, text: str) -> None:
        self._redactor = self._redactor or new_redactor()
        self._keep(self._redactor.feed(text.encode(errors="backslashreplace")))

    def _keep(self, data: bytes) -> None:
        room = HEAD_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-TAIL_BYTES]
        self.output_bytes += len(data)

    def chunks(self, start: int = 0) -> list[OutputChunk]:
        """What is kept of its output from `start` on."""
        parts = [(0, self._head), (self.output_bytes - len(self._tail), self._tail)]
        return [
            (self.task.run_id, max(at, start), bytes(data[max(0, start - at) :]))
            for at, data in parts
            if data and at + len(data) > start
        ]

    def result(self, clock_offset: float) -> EndedRun:
        task, outcome = self.task, self.outcome
        assert outcome is not None
        return EndedRun(
            task.run_id,
            task.schedule_id,
            f"task {task.task_type}",
            task.scheduled_for,
            task.attempt,
            datetime.fromtimestamp(self.began_at + clock_offset, UTC),
            datetime.fromtimestamp(self.ended_at + clock_offset, UTC),
            outcome.status,
            outcome.returncode,
            outcome.detail and fitted_detail(outcome.detail),
            cpu_seconds=None,
            max_rss_bytes=None,
            output_bytes=self.output_bytes,
            result=self.handed_on or None,
        )


def send_results(store: WorkerStore, ended: list[ClaimedTask], clock_offset: float) -> list[str]:
    """Returns the ids of the runs whose rows were locked, which must be sent again."""
    waits = {
        each.task.run_id: each.outcome.again_after
        for each in ended
        if each.outcome and each.outcome.again_after is not None
    }
    chunks = [chunk for each in ended if each.output_bytes for chunk in each.chunks()]
    return store.finish([each.result(clock_offset) for each in ended], chunks, waits)


def send_output(store: WorkerStore, going: list[ClaimedTask]) -> None:
    sizes = {each: each.output_bytes for each in going if each.output_bytes > each.sent_bytes}
    if sizes:
        chunks = [chunk for each in sizes for chunk in each.chunks(each.sent_bytes)]
        store.engine.add_output(chunks, HEAD_BYTES, TAIL_BYTES)
        for each, size in sizes.items():
            each.sent_bytes = size
