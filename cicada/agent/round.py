"""One round of the agent's work: report, poll, reconcile, claim and start, then chores."""

import time
from typing import NamedTuple

from cicada.agent.claims import Claims
from cicada.agent.folder_check import StateFolderCheck
from cicada.agent.journal.offline import OfflineState
from cicada.agent.journal.offline_starts import OfflineStarts
from cicada.agent.journal.recall import Recall
from cicada.agent.launch.handover import Handover
from cicada.agent.launch.keeper_link import KeeperLink
from cicada.agent.lease_renewal import LeaseRenewer
from cicada.agent.reconcile import Reconciler
from cicada.agent.reports import Reports
from cicada.agent.wise_runs import close_dead_wise_runs
from cicada.config import NodeConfig
from cicada.engine.database import updated_clock_offset
from cicada.engine.events import Log
from cicada.engine.pacing import CHECK_IN_SECONDS
from cicada.engine.watch import FleetWatch
from cicada.keeper.launch import Surroundings
from cicada.node.state import machine_key, other_machine_error, unregistered_error
from cicada.store.connection.database import Database, DatabaseWentBackError
from cicada.store.queries.agent import AgentStore, Poll
from cicada.store.schema import check_schema
from cicada.system.clock import boot_id, uptime
from cicada.system.folder import NodeFolder
from cicada.system.processes import own_start_uptime


class RoundResult(NamedTuple):
    """What a round found, from which the loop decides whether to go on, rest or leave."""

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


class _StartAgainError(Exception):
    """A step has changed what the later steps would go by, so a new round must read it afresh."""


class Rounds:
    """Does an agent's rounds, and holds the parts that carry out their steps."""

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
        self._handover = Handover(node, folder, keeper, surroundings, log, store.is_joined)
        self._offline = OfflineState(store, keeper, self._handover, folder)
        self._claims = Claims(store, keeper, self._handover, self._offline, only_exec)
        self._reconciler = Reconciler(store, keeper, self._claims)
        self.reports = Reports(store, keeper, folder, log)
        self._folder_check = StateFolderCheck(store, folder, log)
        self.recall = Recall(store, keeper, folder, node.lease, log)
        self._leases = LeaseRenewer(store, keeper, node.lease)
        self.watch = FleetWatch(store, folder)
        self.offline_starts = OfflineStarts(self._offline, keeper, self._handover)
        self.is_stop_requested = False
        self._check_in_at = 0.0
        self._listening_on: int | None = None
        self._zone: str | None = None
        # The start of the process, which `exec` keeps, so that a restart forgets no stop request.
        self._began_at = own_start_uptime()

    @property
    def node_id(self) -> int:
        return self._store.node_id

    def use_surroundings(self, surroundings: Surroundings | None, zone: str | None) -> None:
        """Jobs inherit from the latest pass, however long ago this agent started."""
        self._handover.surroundings = surroundings or self._handover.surroundings
        if zone != self._zone:
            self._zone, self._check_in_at = zone, 0.0

    def stop_claiming(self) -> None:
        self._store.stop_claiming()

    def give_up_offline_schedules(self) -> None:
        self._offline.give_up()

    def leave_fleet(self) -> bool:
        """False if the node has to stay."""
        return self._store.leave()

    def do_round(self, invoked_at: float | None) -> RoundResult:
        """The promises depend on the order of these steps, and `make chaos` checks them."""
        try:
            self._check_in()
            self._find_keeper()
            self.renew_leases()
            if self.recall.has_to_report:
                return RoundResult(made_progress=self._report_what_was_lost())

            self._upload_offline_journal()
            reported = self._send_results()
            self._keeper.replace_if_outdated()

            had_keeper, reads_all_runs = self._keeper.is_connected, self._reconciler.needs_all_runs
            poll = self._poll(invoked_at, reads_all_runs)
            self._hear_keeper_first(poll, had_keeper)
            self._refresh_offline_copy(poll)
            reconciled = had_keeper and self._reconciler.reconcile(poll.started, reads_all_runs)

            self._obey_stop_request()
            self._check_state_folder(poll)
            claimed = self._claim_and_start(poll)

            self._report_running_jobs(is_busy=claimed)
            self._reset_stale_flags(poll)
            self._watch_fleet(poll, is_busy=claimed)
            self.recall.tidy(is_busy=reported or claimed)
        except _StartAgainError:
            return RoundResult(made_progress=True)
        except DatabaseWentBackError:
            self._check_in_at = 0.0
            return RoundResult(made_progress=True)
        return self._result_of(poll, made_progress=reported or reconciled or claimed)

    @property
    def patience(self) -> float | None:
        """How long a statement may go unanswered, if that is less than usual."""
        return self._leases.patience

    def renew_leases(self) -> None:
        self._leases.renew()

    def listen_for_changes(self) -> bool:
        """Subscribes to notifications. True if that is new, so a change may have been missed."""
        if self._listening_on == self._database.connection_count:
            return False
        self._store.listen()
        self._listening_on = self._database.connection_count
        return True

    def _check_in(self) -> None:
        if time.monotonic() < self._check_in_at and self._database.descriptor is not None:
            return
        self._keeper.fleet_id = check_schema(self._database)
        self.recall.open(self._keeper.fleet_id)
        self._find_node()
        if not (self._only_exec or self.recall.has_to_report):
            if self._store.has_burst:
                self._keeper.begin_connecting()
            close_dead_wise_runs(self._database, self._store)
        self._check_in_at = time.monotonic() + CHECK_IN_SECONDS
        self._reconciler.recheck_all_runs()

    def _find_node(self) -> None:
        name, known_id = self._node.name, self._store.known_node_id
        is_found = self._store.check_in(name, self._zone, uptime()) or (
            self.recall.rejoin(name) and self._store.check_in(name, self._zone, uptime())
        )
        if known_id not in (None, self._store.known_node_id):
            # The node was deleted or its registration was lost, and with it its offline schedules.
            self._offline.give_up()
            self._listening_on = None
        if not is_found:
            raise unregistered_error(name)

    def _report_what_was_lost(self) -> bool:
        """Nothing else is sent until the database has all that the node remembers."""
        if self._keeper.is_connected and not self._keeper.catch_up():
            raise _StartAgainError
        is_sent = self.recall.report_a_batch()
        if not self.recall.has_to_report:
            self._check_in_at = 0.0  # That gives the node a mark from after the rewind.
        return is_sent

    def _find_keeper(self) -> None:
        """Connects to the keeper if it has runs of ours, or the state folder shows that it may."""
        keeper = self._keeper
        # Once a keeper has listed its records, any files that are left are another database's.
        if not keeper.is_connected and (
            keeper.load or (not keeper.generation and self._folder.run_ids(""))
        ):
            keeper.connect()

    def _upload_offline_journal(self) -> None:
        try:
            self._offline.upload()
        except OSError:
            # Results may be what has filled the state folder, so they must still get out.
            if self.reports.send_results() and self._keeper.catch_up():
                raise _StartAgainError from None
            raise

    def _send_results(self) -> bool:
        """A result that came before its run's upload would get no retry, and start no step."""
        return self.reports.send_results(held_back=self._offline.runs_to_upload())

    def _poll(self, invoked_at: float | None, with_launched: bool) -> Poll:
        asked_at = uptime()
        poll = self._store.poll(
            room=self._keeper.room,
            invoked_seconds_ago=None if invoked_at is None else uptime() - invoked_at,
            with_launched=with_launched,
        )
        if not poll.is_ours:
            self._offline.give_up()
            raise other_machine_error(self._node.name)
        handover = self._handover
        handover.clock_offset = updated_clock_offset(handover.clock_offset, poll.clock, asked_at)
        # When this process began, by the database's clock. A slow reply makes that look later than
        # it was, so a stop request that was meant for an earlier agent never counts as ours.
        began_at = poll.context.now.timestamp() - (asked_at - self._began_at)
        self.is_stop_requested = (poll.stop_requested_at or 0) > began_at
        return poll

    def _hear_keeper_first(self, poll: Poll, had_keeper: bool) -> None:
        """Started runs are judged only by a poll that was made after the keeper listed its records.

        A run that the keeper lacks is then known not to have started, and no tick is skipped for
        overlap with a run that is dead.
        """
        if poll.started and not had_keeper:
            self._keeper.connect()
            raise _StartAgainError

    def _refresh_offline_copy(self, poll: Poll) -> None:
        if self._offline.refresh_if_changed(poll.offline_stamp):
            raise _StartAgainError

    def _obey_stop_request(self) -> None:
        if self.is_stop_requested:
            self.stop_claiming()

    def _check_state_folder(self, poll: Poll) -> None:
        may_start = poll.due or poll.has_startable or poll.has_requests
        if (may_start or self._store.folder_trouble) and self._folder_check.check():
            raise _StartAgainError

    def _claim_and_start(self, poll: Poll) -> bool:
        """No tick starts twice: a lock that has put off a release may end before the start."""
        return not self._offline.is_in_doubt and self._claims.claim_and_start(poll)

    def _report_running_jobs(self, is_busy: bool) -> None:
        if not is_busy:  # Starting jobs comes first.
            self.reports.send_progress()

    def _reset_stale_flags(self, poll: Poll) -> None:
        if poll.stale_flags:
            self._store.reset_flags(poll.stale_flags)

    def _watch_fleet(self, poll: Poll, is_busy: bool) -> None:
        if poll.is_watch_due and not is_busy and self.watch.take_turn(poll.context):
            raise _StartAgainError

    def _result_of(self, poll: Poll, made_progress: bool) -> RoundResult:
        # The watch needs a turn each second whatever the poll_interval, or a takeover is late.
        next_watch_at = uptime() + 1 if poll.has_suspects or poll.has_leases else None
        # The poll does not show a job that the database had lost, or given up for lost.
        has_jobs = self._keeper.has_live_jobs and not self._only_exec
        return RoundResult(
            made_progress=made_progress,
            is_blocked=bool(
                poll.due or poll.has_startable or poll.has_requests or self._keeper.unreported
            ),
            has_more_due=poll.is_due_in_part,
            has_work=poll.has_work or poll.has_suspects or has_jobs,
            next_due_at=poll.next_due_at and poll.next_due_at - self._handover.clock_offset,
            next_duty_at=min(filter(None, [self._leases.renew_at, next_watch_at]), default=None),
        )
