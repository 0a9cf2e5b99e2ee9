"""One round of the agent's work: report, look, put right, claim, start."""

import time
from typing import NamedTuple

from cicada.agent.claims import Claims
from cicada.agent.fitness import Fitness
from cicada.agent.journal.offline import Offline
from cicada.agent.journal.offline_starts import OfflineStarts
from cicada.agent.launch.handover import Handover
from cicada.agent.launch.keeper_link import KeeperLink
from cicada.agent.leases import Leases
from cicada.agent.reconcile import Reconciler
from cicada.agent.reports import Reports
from cicada.agent.wise_runs import close_dead_wise_runs
from cicada.config import NodeConfig
from cicada.engine.events import Log
from cicada.engine.watch import Watch
from cicada.keeper.launch import Surroundings
from cicada.node.state import machine_key, other_machine_error, unregistered_error
from cicada.store.connection.database import Database
from cicada.store.queries.agent import AgentStore, Poll
from cicada.store.schema import check_schema
from cicada.system.clock import boot_id, uptime
from cicada.system.folder import NodeFolder
from cicada.system.processes import own_start_uptime

CHECK_IN_SECONDS = 20


class Outlook(NamedTuple):
    # Something changed, so another round should follow at once.
    made_progress: bool
    # Something is due or has ended, but somebody else has locked its rows.
    is_blocked: bool = True
    # A run is going or waiting, or a tick is near.
    has_work: bool = True
    # Uptimes: of the next start, and of anything else that can't wait for the next poll.
    next_due_at: float | None = None
    next_duty_at: float | None = None
    has_more_due: bool = False


class Rounds:
    def __init__(
        self,
        node: NodeConfig,
        folder: NodeFolder,
        database: Database,
        keeper: KeeperLink,
        surroundings: Surroundings,
        only_exec: bool,
        log: Log,
    ) -> None:
        self._node = node
        self._folder = folder
        self._database = database
        self._keeper = keeper
        self._only_exec = only_exec
        store = self._store = AgentStore(
            database, machine_key(folder), boot_id(), node.lease, only_exec
        )
        self._handover = Handover(node, folder, keeper, surroundings, log)
        self._offline = Offline(store, keeper, self._handover, folder)
        self._claims = Claims(store, keeper, self._handover, self._offline, only_exec)
        self._reconciler = Reconciler(store, keeper, self._claims)
        self._reports = Reports(store, keeper, folder, log)
        self._fitness = Fitness(store, folder, log)
        self._leases = Leases(store, keeper, node.lease)
        self.watch = Watch(store, folder)
        self.offline_starts = OfflineStarts(self._offline, keeper, self._handover)
        self.is_stop_requested = False
        self._check_in_at = 0.0
        self._listening_on: int | None = None
        self._zone: str | None = None
        # The process's, so that a restart in place does not shed a stop request.
        self._began_at = own_start_uptime()

    @property
    def node_id(self) -> int:
        return self._store.node_id

    def settle_in(self, surroundings: Surroundings | None, zone: str | None) -> None:
        """Jobs get what the latest pass had, however long ago this agent started."""
        self._handover.surroundings = surroundings or self._handover.surroundings
        if zone != self._zone:
            self._zone, self._check_in_at = zone, 0.0

    def stop_claiming(self) -> None:
        self._store.stop_claiming()

    def play(self, invoked_at: float | None) -> Outlook:
        keeper = self._keeper
        self._check_in()
        self.find_keeper()
        self.renew_leases()
        try:
            self._offline.upload()
        except OSError:
            # Results may be what has filled the state folder, so they must still get out.
            if self._reports.send_results() and keeper.catch_up():
                return Outlook(made_progress=True)
            raise
        reported = self._reports.send_results()
        has_spoken, is_all = keeper.is_connected, self._reconciler.needs_all_runs
        poll = self._poll(invoked_at, is_all)
        if poll.started and not has_spoken:
            # The keeper must speak first. A run that it lacks is then known not to have started,
            # and no tick is skipped for overlap with a run that is dead.
            keeper.connect()
            return Outlook(made_progress=True)
        if self._offline.refresh_if_changed(poll.offline_stamp):
            return Outlook(made_progress=True)
        reconciled = has_spoken and self._reconciler.reconcile(poll.started, is_all)
        if self.is_stop_requested:
            self.stop_claiming()
        may_start = poll.due or poll.has_startable or poll.has_requests
        if (may_start or self._store.folder_trouble) and self._fitness.check():
            return Outlook(made_progress=True)
        claimed = self._claims.claim_and_start(poll)
        if not claimed:
            self._reports.send_progress()
        if poll.stale_flags:
            self._store.reset_flags(poll.stale_flags)
        if poll.is_watch_due and not claimed and self.watch.take_turn(poll.context):
            return Outlook(made_progress=True)
        return self._outlook(poll, made_progress=reported or reconciled or claimed)

    @property
    def patience(self) -> float | None:
        """How long a statement may go unanswered, if that is less than usual."""
        return self._leases.patience

    def renew_leases(self) -> None:
        self._leases.renew()

    def find_keeper(self) -> None:
        keeper = self._keeper
        # Files that a keeper showed us and that were none of ours need no second look.
        if not keeper.is_connected and (
            keeper.load or (not keeper.generation and self._folder.run_ids(""))
        ):
            keeper.connect()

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
        if not self._store.check_in(self._node.name, self._zone, uptime()):
            raise unregistered_error(self._node.name)
        if not self._only_exec:
            if self._store.has_burst:
                self._keeper.begin_connecting()
            close_dead_wise_runs(self._database, self._store)
        self._check_in_at = time.monotonic() + CHECK_IN_SECONDS
        self._reconciler.doubt_all()

    def _poll(self, invoked_at: float | None, with_launched: bool) -> Poll:
        asked_at = uptime()
        poll = self._store.poll(
            room=self._keeper.room,
            invoked_seconds_ago=None if invoked_at is None else uptime() - invoked_at,
            with_launched=with_launched,
        )
        if not poll.is_ours:
            self._offline.give_up()
            node_id, self._listening_on = self.node_id, None
            if not self._store.check_in(self._node.name, self._zone, uptime()):
                raise unregistered_error(self._node.name)
            if self.node_id == node_id:
                raise other_machine_error(self._node.name)
            return self._poll(invoked_at, with_launched)  # It was deleted and registered again.
        # This errs on the early side, so a wait for a tick never ends before the tick. An answer
        # that was long on its way says little about the time.
        if uptime() - asked_at < 1 or not self._handover.clock_offset:
            self._handover.clock_offset = poll.clock - uptime()
        # And this on the late side, so a slow answer never makes an old request seem ours.
        began_at = poll.context.now.timestamp() - (asked_at - self._began_at)
        self.is_stop_requested = (poll.stop_requested_at or 0) > began_at
        return poll

    def _outlook(self, poll: Poll, made_progress: bool) -> Outlook:
        # Whatever the poll_interval, or a takeover would be late.
        next_watch_at = uptime() + 1 if poll.has_suspects or poll.has_leases else None
        # The poll does not show a job that the database had lost, or given up for lost.
        has_jobs = self._keeper.has_live_jobs and not self._only_exec
        return Outlook(
            made_progress=made_progress,
            is_blocked=bool(
                poll.due or poll.has_startable or poll.has_requests or self._keeper.unreported
            ),
            has_more_due=poll.is_due_in_part,
            has_work=poll.has_work or poll.has_suspects or has_jobs,
            next_due_at=poll.next_due_at and poll.next_due_at - self._handover.clock_offset,
            next_duty_at=min(filter(None, [self._leases.renew_at, next_watch_at]), default=None),
        )
