"""One round of the agent's work: report, look, put right, claim, start."""

import time
from collections import defaultdict
from itertools import takewhile
from typing import NamedTuple

from cicada.agent.events import Log
from cicada.agent.keeper_link import KeeperLink
from cicada.agent.launches import launch_of
from cicada.agent.reports import Reports
from cicada.config import Config
from cicada.core.plan import plan_ticks
from cicada.keeper.clock import boot_id, uptime
from cicada.keeper.folder import NodeFolder
from cicada.keeper.launch import Launch, Surroundings
from cicada.keeper.processes import own_start_uptime
from cicada.node.state import machine_key, other_machine_error, unregistered_error
from cicada.node.surroundings import end_loan, lent_surroundings
from cicada.store.agent import AgentStore, Due, Poll, UnlaunchedRun
from cicada.store.database import Database
from cicada.store.schema import check_schema

CHECK_IN_SECONDS = 20
# Jobs go to the keeper in parts, so that it spawns the first while we prepare the rest.
HANDOVER_PART = 50
BURST_JOBS = 200
CHAIN_PATIENCE_SECONDS = 2.0


class Outlook(NamedTuple):
    # Something changed, so another round should follow at once.
    made_progress: bool
    # Something is due or has ended, but somebody else has locked its rows.
    is_blocked: bool
    # A run is going or waiting, or a tick is near.
    has_work: bool
    # An uptime.
    next_due_at: float | None


class Rounds:
    def __init__(
        self,
        config: Config,
        folder: NodeFolder,
        database: Database,
        keeper: KeeperLink,
        surroundings: Surroundings,
        only_exec: bool,
        log: Log,
    ) -> None:
        self._log = log
        self._config = config
        self._folder = folder
        self._database = database
        self._keeper = keeper
        self._surroundings = surroundings
        self._only_exec = only_exec
        self._store = AgentStore(database, machine_key(folder), boot_id(), only_exec)
        self._reports = Reports(self._store, keeper, folder, log)
        self._check_in_at = 0.0
        self._listening_on: int | None = None
        self._reconciled_generation: int | None = None
        self._clock_offset = 0.0
        self._steps_due_since: dict[str, float] = {}
        self._zone: str | None = None
        # The process's, so that a restart in place does not shed a stop request.
        self._began_at = own_start_uptime()
        self.is_stop_requested = False

    def settle_in(self, surroundings: Surroundings | None, zone: str | None) -> None:
        """Jobs get what the latest pass had, however long ago this agent started."""
        self._surroundings = surroundings or self._surroundings
        if zone != self._zone:
            self._zone, self._check_in_at = zone, 0.0

    def stop_claiming(self) -> None:
        self._store.stop_claiming()

    def play(self, invoked_at: float | None) -> Outlook:
        self._check_in()
        keeper = self._keeper
        if not keeper.is_connected and (keeper.load or self._folder.run_ids("")):
            self._connect_if_new()
        reported = self._reports.send_results()
        generation = keeper.generation if keeper.is_connected else None
        poll = self._poll(invoked_at, generation)
        if not poll.is_ours:
            raise other_machine_error(self._config.node.name)
        if generation is None and poll.started:
            # The keeper must speak first. A run that it lacks is then known not to have started,
            # and no tick is skipped for overlap with a run that is dead.
            keeper.connect()
            return Outlook(made_progress=True, is_blocked=True, has_work=True, next_due_at=None)
        reconciled = generation is not None and self._reconcile(poll, generation)
        if self.is_stop_requested:
            self.stop_claiming()
        claimed = self._claim_and_start(poll)
        if not claimed:
            self._reports.send_progress()
        if poll.stale_flags:
            self._store.reset_flags(poll.stale_flags)
        return Outlook(
            made_progress=reported or reconciled or claimed,
            is_blocked=bool(
                poll.due or poll.has_startable or poll.has_requests or keeper.unreported
            ),
            has_work=poll.has_work,
            next_due_at=poll.next_due_at and poll.next_due_at - self._clock_offset,
        )

    def listen_for_changes(self) -> bool:
        """True if that has only now begun, so that a change may have been missed."""
        if self._listening_on == self._database.connection_count:
            return False
        self._store.listen()
        self._listening_on = self._database.connection_count
        return True

    def _check_in(self) -> None:
        if time.monotonic() < self._check_in_at and self._database.descriptor is not None:
            return
        self._keeper.fleet_id = check_schema(self._database)
        if not self._store.check_in(self._config.node.name, self._zone, uptime()):
            raise unregistered_error(self._config.node.name)
        self._check_in_at = time.monotonic() + CHECK_IN_SECONDS
        self._reconciled_generation = None

    def _connect_if_new(self) -> None:
        """Files that a keeper showed us and that were none of ours need no second look."""
        if self._keeper.load or not self._keeper.generation:
            self._keeper.connect()

    def _poll(self, invoked_at: float | None, generation: int | None) -> Poll:
        asked_at = uptime()
        poll = self._store.poll(
            room=self._keeper.room,
            invoked_seconds_ago=None if invoked_at is None else uptime() - invoked_at,
            with_launched=generation is None or generation != self._reconciled_generation,
        )
        # This errs on the early side, so a wait for a tick never ends before the tick.
        self._clock_offset = poll.clock - uptime()
        # And this on the late side, so a slow answer never makes an old request seem ours.
        began_at = poll.occasion.now.timestamp() - (asked_at - self._began_at)
        self.is_stop_requested = (poll.stop_requested_at or 0) > began_at
        return poll

    def _reconcile(self, poll: Poll, generation: int) -> bool:
        """Nothing is stuck: whatever the database calls running, the keeper has or is given."""
        keeper = self._keeper
        stops = defaultdict(list)
        for run in poll.started:
            if run.stop_cause and keeper.knows(run.run_id) and not keeper.is_over(run.run_id):
                stops[run.stop_cause].append(run.run_id)
        for cause, run_ids in stops.items():
            keeper.stop(run_ids, cause)
        unknown = [run for run in poll.started if not keeper.knows(run.run_id)]
        lost = [run.run_id for run in unknown if run.is_launched or run.boot_id != boot_id()]
        if lost and not keeper.catch_up():
            return True  # Another agent may have launched them since the keeper last spoke to us.
        closed = self._store.close_lost(lost, "The node has no record of the run") if lost else 0
        if len(unknown) > len(lost):
            self._hand_over()
        if closed == len(lost):
            self._reconciled_generation = generation
        return closed > 0

    def _claim_and_start(self, poll: Poll) -> bool:
        # A run whose result is not logged yet still has the slot, but is no overlap.
        unlogged = self._keeper.schedules_with_results()
        due = [each for each in poll.due if each[0].schedule_id not in unlogged]
        if self._is_patient_with_chain(poll) and any(
            not schedule.is_async and schedule.schedule_id in unlogged for schedule, _ in poll.due
        ):
            due = [each for each in due if each[0].is_async]
        if len(due) >= BURST_JOBS:
            self._keeper.begin_connecting()
        if not (due or poll.has_startable or poll.has_requests):
            return False
        return sum(self._claim_part(poll, part) for part in _in_parts(due)) > 0

    def _is_patient_with_chain(self, poll: Poll) -> bool:
        """A chain waits a little for a step that can't be claimed yet, and then goes ahead."""
        steps = {schedule.schedule_id for schedule, _ in poll.due if not schedule.is_async}
        now = time.monotonic()
        self._steps_due_since = {step: self._steps_due_since.get(step, now) for step in steps}
        return now < min(self._steps_due_since.values(), default=now) + CHAIN_PATIENCE_SECONDS

    def _claim_part(self, poll: Poll, due: list[Due]) -> bool:
        may_start = poll.has_startable or poll.has_requests
        plans = []
        for schedule, cursor in due:
            plan = plan_ticks(schedule, cursor, poll.occasion)
            plans.append((schedule, cursor, plan))
            if plan.tick and not may_start:
                may_start = True
                self._keeper.begin_connecting()
        if may_start:
            self._keeper.connect()
        claimed, started = self._store.claim_and_start(
            plans, self._keeper.room if may_start else 0, self._is_patient_with_chain(poll)
        )
        if started:
            self._hand_over()
        return claimed + started > 0

    def _hand_over(self) -> None:
        keeper = self._keeper
        part: list[Launch] = []
        for run in self._store.unlaunched_runs():
            if keeper.knows(run.run_id) or (self._only_exec and run.origin != "exec"):
                continue
            if run.origin == "exec":
                lent = lent_surroundings(self._folder, run.run_id) or self._surroundings
                keeper.start([self._launch_of(run, lent)], lent)
                end_loan(self._folder, run.run_id)
                continue
            part.append(self._launch_of(run, self._surroundings))
            if len(part) == HANDOVER_PART:
                keeper.start(part, self._surroundings)
                part = []
        if part:
            keeper.start(part, self._surroundings)

    def _launch_of(self, run: UnlaunchedRun, surroundings: Surroundings) -> Launch:
        self._log(
            "run_started", run_id=run.run_id, schedule_id=run.schedule_id, attempt=run.attempt
        )
        node, fleet_id = self._config.node, self._keeper.fleet_id
        return launch_of(run, node, surroundings, fleet_id, self._clock_offset)


def _in_parts(due: list[Due]) -> list[list[Due]]:
    """Of a burst, a first part gives the keeper work while the rest is claimed."""
    if len(due) < BURST_JOBS:
        return [due]
    due = sorted(due, key=lambda each: each[0].schedule_order)
    # Sync schedules stay together, since those of one claim make one chain.
    first = list(takewhile(lambda each: each[0].is_async, due[: len(due) // 5]))
    return [first, due[len(first) :]]
