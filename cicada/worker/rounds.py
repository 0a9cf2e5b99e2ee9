"""One round of a worker's dealings with the database: report, look, claim, start."""

import logging
import math
import os
import random
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cicada.agent.leases import RENEWALS_A_LEASE, local_end
from cicada.config import NodeConfig
from cicada.config.loading import short_host_name
from cicada.core.plan import plan_ticks
from cicada.engine.results import running_detail
from cicada.engine.watch import OUTAGE_MEMORY_SECONDS, account_for_deserted
from cicada.store.connection.database import Database
from cicada.store.queries.agent import Progress
from cicada.store.queries.workers import WorkerPoll, WorkerStore
from cicada.store.schema import check_schema
from cicada.system.clock import uptime
from cicada.worker.claimed_task import Holding, send_output, send_results
from cicada.worker.router import Router
from cicada.worker.runners.pool import Pool
from cicada.worker.scribe import Scribe

CLAIMS_A_ROUND = 500
CHECK_IN_SECONDS = 20
ACCOUNT_SECONDS = 30
OUTPUT_SECONDS = 0.5
# What is due but locked is tried again this soon.
BLOCKED_SECONDS = 0.1
RESULT_BYTES_A_ROUND = 8 * 2**20


def new_worker_name() -> str:
    return f"{short_host_name()}:{os.getpid()}:{secrets.token_hex(4)}"


def claim(store: WorkerStore, poll: WorkerPoll) -> int:
    """How many cursors and requests it dealt with."""
    if poll.stale_flags:
        store.engine.reset_flags(poll.stale_flags)
    if not (poll.due or poll.has_requests):
        return 0
    plans = [(*due, plan_ticks(*due, poll.context)) for due in poll.due]
    return store.engine.claim_and_start(plans, room=0, keeps_chain_whole=False)[0]


class Rounds:
    def __init__(
        self,
        name: str,
        router: Router,
        tags: Sequence[str] | None,
        node: NodeConfig,
        database: Database,
        pool: Pool,
        scribe: Scribe,
    ) -> None:
        self._scribe = scribe
        self._router = router
        self._node = node
        self._database = database
        self._pool = pool
        self._store = WorkerStore(database, name, name, tags, node.lease)
        self._types: list[str] = []
        self._connection = 0
        self._pass_over = 0
        # A start whose answer was lost may have gone through.
        self._has_doubt = False
        self._clock_offset = 0.0
        self._check_in_at = self._renew_at = self._output_at = self._account_at = 0.0
        self.outage_at = -math.inf

    def play(self, is_stopping: bool) -> float:
        """Returns the uptime at which the next is due."""
        pool, store = self._pool, self._store
        self._check_in(is_stopping)
        self._renew()
        self._report()
        asked_at = uptime()
        poll = store.poll(self._types, CLAIMS_A_ROUND, self._pass_over)
        if uptime() - asked_at < 1 or not self._clock_offset:
            self._clock_offset = poll.clock - uptime()
        for holding in [*pool.going, *pool.queue] if poll.stops else ():
            if cause := poll.stops.get(holding.task.run_id):
                holding.stop(cause, uptime())
        claimed = claim(store, poll)
        has_more = self._step_aside(len(poll.due), claimed)
        started = self._start()
        if not (started or has_more or pool.queue):
            pool.batch = 0
        has_news = self._look_after_fleet(poll)
        if has_more or has_news or ((claimed or started) and pool.room):
            return 0.0
        next_due_at = poll.next_due_at - self._clock_offset if poll.next_due_at else math.inf
        is_blocked = poll.due or pool.ended or pool.unwanted or pool.queue
        # The watch needs a turn each second, or it takes the gap for an outage.
        pause = BLOCKED_SECONDS if is_blocked else min(self._node.poll_interval, 1.0)
        return min(uptime() + pause, next_due_at, self._renew_at if pool.going else math.inf)

    @property
    def is_settled(self) -> bool:
        return not (self._pool.held or self._has_doubt)

    def leave(self) -> None:
        self._store.check_in([])

    def _check_in(self, is_stopping: bool) -> None:
        database = self._database
        if database.descriptor is None or self._connection != database.connection_count:
            check_schema(database)
            self._store.listen()
            self._connection, self._check_in_at = database.connection_count, 0.0
        existing = self._store.task_types() if self._router.has_patterns else ()
        types = [] if is_stopping else self._router.served_types(existing)
        if types != self._types or uptime() >= self._check_in_at:
            self._store.check_in(types)
            self._types, self._check_in_at = types, uptime() + CHECK_IN_SECONDS

    def _renew(self) -> None:
        sent_at, lease = uptime(), self._node.lease
        if sent_at < self._renew_at:
            return
        leased = {each.task.run_id: each for each in self._pool.held if each.lease_end < math.inf}
        if leased:
            for run_id in leased.keys() - self._store.engine.renew(list(leased)):
                leased[run_id].lease_end = local_end(sent_at + lease, lease)
            self._pool.tend()
        # Those with no lease may show as lost, if we were silent. Survivors are named in the log.
        going = self._pool.going
        if others := [each for each in going if each.survivors or each.task.run_id not in leased]:
            self._store.engine.confirm({each.task.run_id: self._progress(each) for each in others})
        self._renew_at = sent_at + lease / RENEWALS_A_LEASE

    def _report(self) -> None:
        pool = self._pool
        pool.is_hungry = False
        if unwanted := [each.task.run_id for each in pool.unwanted]:
            gone = set(unwanted).difference(self._store.put_back(unwanted))
            pool.unwanted = [each for each in pool.unwanted if each.task.run_id not in gone]
        if ended := _first_results(pool.ended):
            put_off = send_results(self._store, ended, self._clock_offset)
            logged = {each for each in ended if each.task.run_id not in put_off}
            pool.ended = [each for each in pool.ended if each not in logged]
            for holding in filter(logged.__contains__, ended):
                _log_end(self._scribe, holding)
        if uptime() >= self._output_at:
            send_output(self._store, pool.going)
            self._output_at = uptime() + OUTPUT_SECONDS

    def _step_aside(self, due: int, claimed: int) -> bool:
        """Workers that read the same part of a burst waste their plans. True if more is due."""
        had_stepped, is_full = self._pass_over > 0, due == CLAIMS_A_ROUND
        if not is_full:
            self._pass_over = 0
        elif claimed < due / 2:
            self._pass_over = CLAIMS_A_ROUND * random.randrange(8)
        return claimed > 0 if is_full else had_stepped

    def _start(self) -> int:
        pool, started = self._pool, 0
        had_doubt, room = self._has_doubt, pool.room
        spare = max(0, pool.batch - len(pool.queue))
        if self._types and (room or spare > pool.batch / 2):
            self._has_doubt = True
            started = self._store.start(self._types, room, spare)
        if started or had_doubt:
            read_at = uptime()
            tasks = self._store.started_tasks(each.task.run_id for each in pool.held)
            pool.add([Holding(task, read_at, self._node.lease) for task in tasks])
        self._has_doubt = False
        return started

    def _look_after_fleet(self, poll: WorkerPoll) -> bool:
        if uptime() >= self._account_at:
            self._account_at = uptime() + ACCOUNT_SECONDS
            account_for_deserted(self._store.engine, poll.context)
        saw_outage = uptime() < self.outage_at + OUTAGE_MEMORY_SECONDS
        return poll.is_watch_due and self._store.watch(saw_outage)

    def _progress(self, holding: Holding) -> Progress:
        start = datetime.fromtimestamp(holding.began_at + self._clock_offset, UTC)
        seconds = self._pool.dead_by(holding) - holding.began_at
        dead_by = start + timedelta(seconds=seconds) if seconds < math.inf else None
        detail = running_detail(holding.stop_cause, holding.task.timeout, holding.survivors)
        return Progress(start, dead_by, detail)


def _first_results(ended: list[Holding]) -> list[Holding]:
    """As many as make a statement of modest size."""
    size = 0
    for count, holding in enumerate(ended):
        size += min(holding.output_bytes, 2**20)
        if size > RESULT_BYTES_A_ROUND:
            return ended[:count]
    return list(ended)


def _log_end(scribe: Scribe, holding: Holding) -> None:
    task, outcome = holding.task, holding.outcome
    assert outcome is not None
    is_usual = outcome.status == "succeeded" or outcome.again_after is not None
    scribe.log(
        logging.INFO if is_usual else logging.WARNING,
        "Run %s of %r %s%s",
        task.run_id,
        task.schedule_id,
        outcome.status,
        f": {outcome.detail!r}" if outcome.detail else "",
    )
