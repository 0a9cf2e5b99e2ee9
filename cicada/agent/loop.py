"""The agent's loop: a round, then a wait, for as long as there is a reason to stay."""

import select
import time
from math import inf

from cicada.agent.journal.offline_duty import OfflineDuty
from cicada.agent.launch.keeper_link import KeeperLink, reap_children
from cicada.agent.lifecycle.wake_socket import AgentLock, Pass, WakeSocket
from cicada.agent.round import RoundResult, Rounds
from cicada.config import Config
from cicada.core.errors import (
    CicadaError,
    DatabaseError,
    DatabaseUnavailableError,
    NotThisMachineError,
)
from cicada.engine.database import DATABASE_SETTINGS, LOCK_SECONDS
from cicada.engine.events import Log, say_nothing
from cicada.engine.pacing import LOCK_RETRY_SECONDS, agent_retry_seconds
from cicada.local_db.upkeep import Upkeep
from cicada.node.surroundings import own_surroundings
from cicada.store.connection.database import Database, LoginClosedError
from cicada.system.clock import uptime

# With no job to watch, a pass gives the database this long to come back.
OUTAGE_PATIENCE_SECONDS = 12.0
# How long a pass stays for rows that somebody has locked, before it leaves them to the next.
LOCK_PATIENCE_SECONDS = 3.0
# The keeper is started this long before a tick, and let go when none is this near.
KEEPER_LEAD_SECONDS = 2.0
SHORT_JOB_SECONDS = 0.005
BURST_JOBS = 500
BURST_REST_SECONDS = 0.7


class Agent:
    """Does a node's rounds, rests between them, and waits out the database's outages."""

    def __init__(self, config: Config, agent_lock: AgentLock, log: Log = say_nothing) -> None:
        surroundings = own_surroundings(config)
        folder, role = agent_lock.folder, agent_lock.version.role
        self._log = log
        self._poll_interval = config.node.poll_interval
        self._wake_socket = WakeSocket(agent_lock)
        self._upkeep = Upkeep(config)
        self._database = Database(
            config.database,
            statement_seconds=15,
            lock_seconds=LOCK_SECONDS,
            local_settings=DATABASE_SETTINGS,
            wait=self._wait_for_database,
        )
        self._keeper = KeeperLink(folder, surroundings.environment, self._wait_for)
        self._rounds = Rounds(
            config.node, folder, self._database, self._keeper, surroundings, role == "exec", log
        )
        self._progress_at = time.monotonic()
        self._failures = 0
        self._give_up_at = 0.0
        self._signal_descriptors: list[int] = []
        self._offline_duty = OfflineDuty(self._rounds.offline_starts, may_claim=role != "exec")
        self._retention_duty = None
        # Alerts and history are the whole fleet's, so a joined node leaves them to others.
        has_duties = not self._database.is_joined
        if has_duties and config.retention and role != "exec":
            from cicada.engine.retention_duty import RetentionDuty

            self._retention_duty = RetentionDuty(self._database, config.retention, log)
        self._alert_duty = None
        if has_duties and (config.alerts or config.slack.get("token")):
            from cicada.engine.alert_duty import AlertDuty

            self._alert_duty = AlertDuty(config, folder, self._database, log)

    def run(self, own_pass: Pass | None) -> None:
        if own_pass:
            self._wake_socket.accept_pass(own_pass)
        try:
            while not self._wake_socket.must_leave:
                try:
                    self._obey_requests()
                    self._upkeep.work()
                    result = self._do_round()
                    if result.made_progress:
                        self._rest_during_burst(result)
                        self._wait_for_short_job()
                        continue
                    if not self._has_reason_to_stay(result):
                        return
                    if not self._rounds.listen_for_changes():
                        self._rest(self._rest_seconds(result))
                except (CicadaError, OSError) as error:
                    self._wait_out(error)
        finally:
            self._wake_socket.close()
            self._database.close()
            self._keeper.disconnect()
            self._rounds.recall.close()

    def _obey_requests(self) -> None:
        if self._rounds.is_stop_requested:
            self._begin_stopping()

    def _has_requests(self) -> bool:
        return self._rounds.is_stop_requested and not self._wake_socket.is_stopping

    def _begin_stopping(self) -> None:
        if not self._wake_socket.is_stopping:
            self._log("stopping", running=self._keeper.load)
            self._wake_socket.is_stopping = True
            self._offline_duty.may_claim = False
            self._rounds.stop_claiming()

    def _do_round(self) -> RoundResult:
        wake_socket = self._wake_socket
        wake_socket.stay_reachable()
        wake_socket.answer()
        wake_socket.is_woken = False
        self._database.take_notifications()
        self._keeper.listen()
        if latest := wake_socket.unattended_pass:
            wake_socket.unattended_pass = None
            self._rounds.use_surroundings(latest.surroundings, latest.zone)
        invoked_at = wake_socket.invoked_at
        self._offline_duty.renew_patience()
        self._database.patience = self._rounds.patience
        result = self._rounds.do_round(invoked_at)
        if wake_socket.invoked_at == invoked_at and not result.is_blocked:
            wake_socket.invoked_at = None
        if result.made_progress:
            self._progress_at = time.monotonic()
        if wake_socket.trouble:
            self._log("recovered")
        wake_socket.trouble, self._failures, self._offline_duty.trouble = None, 0, None
        return self._do_duties(result)

    def _do_duties(self, result: RoundResult) -> RoundResult:
        is_free = not (result.made_progress or self._wake_socket.is_stopping)
        if is_free and self._retention_duty and self._retention_duty.work(result.next_due_at):
            result = result._replace(has_work=True, next_duty_at=uptime())
        if self._alert_duty:
            self._alert_duty.work(self._rounds.node_id, is_busy=result.made_progress)
            if self._alert_duty.is_behind:
                return result._replace(has_work=True)
        return result

    def _rest_during_burst(self, result: RoundResult) -> None:
        """While the keeper has many jobs to spawn, a round would only take the CPU from it."""
        if len(self._keeper.handed) >= BURST_JOBS and not result.has_more_due:
            self._rest(min(BURST_REST_SECONDS, (result.next_duty_at or inf) - uptime()))

    def _wait_for_short_job(self) -> None:
        """The jobs of a pipeline or a chain start one by one, and may be very short. If the only
        job ends at once, its result is not held up by a round that reports its start."""
        keeper = self._keeper
        if not len(keeper.handed) == keeper.load == 1:
            return
        until = time.monotonic() + SHORT_JOB_SECONDS
        while not keeper.listen() and keeper.stream and (left := until - time.monotonic()) > 0:
            self._wait_for(keeper.stream.fileno(), False, left)

    def _has_reason_to_stay(self, result: RoundResult) -> bool:
        if self._wake_socket.is_stopping:
            return self._keeper.load > 0
        is_patient = time.monotonic() < self._progress_at + LOCK_PATIENCE_SECONDS
        return result.has_work or self._wake_socket.is_woken or (result.is_blocked and is_patient)

    def _rest_seconds(self, result: RoundResult) -> float:
        seconds = self._poll_interval
        if result.is_blocked and time.monotonic() < self._progress_at + LOCK_PATIENCE_SECONDS:
            seconds = min(seconds, LOCK_RETRY_SECONDS)
        until_due = result.next_due_at - uptime() if result.next_due_at else float("inf")
        if until_due > KEEPER_LEAD_SECONDS and not self._keeper.load:
            self._keeper.disconnect()
        elif result.has_work:
            self._keeper.begin_connecting()
        until_duty = result.next_duty_at - uptime() if result.next_duty_at else seconds
        return min(seconds, until_due, until_duty)

    def _can_wait_out(self, error: Exception) -> bool:
        if (
            not self._failures
            or self._keeper.has_live_jobs
            # If the result of a leased run came late, another node would run its tick again.
            or any(record.is_leased for record in self._keeper.records.values())
            or self._offline_duty.is_tick_near
        ):
            self._give_up_at = time.monotonic() + OUTAGE_PATIENCE_SECONDS
        # A half-restored database answers with errors, and running jobs will need their agent.
        is_away = isinstance(
            error, DatabaseError if self._keeper.has_live_jobs else DatabaseUnavailableError
        )
        return is_away and time.monotonic() < self._give_up_at

    def _wait_out(self, error: Exception) -> None:
        """Jobs go on without the database, and their results wait in the state folder."""
        self._keeper.listen()
        if isinstance(error, LoginClosedError):
            self._rounds.give_up_offline_schedules()
        if self._alert_duty and isinstance(error, DatabaseUnavailableError):
            self._alert_duty.record_outage(str(error))
        # A database that answers with errors, as during a restore, counts as offline too.
        is_offline = isinstance(error, CicadaError) and not isinstance(error, NotThisMachineError)
        if not (self._can_wait_out(error) or (is_offline and self._offline_duty.is_tick_near)):
            raise error
        cause = " ".join(filter(None, [str(error), self._offline_duty.trouble]))
        if cause != self._wake_socket.trouble:
            self._log("trouble", cause=cause)
        self._wake_socket.trouble = cause
        self._failures += 1
        if isinstance(error, DatabaseUnavailableError):
            self._rounds.watch.record_outage()
        if self._keeper.load:
            self._keeper.connect()
        until = time.monotonic() + agent_retry_seconds(self._failures)
        while not self._wake_socket.must_leave and (left := until - time.monotonic()) > 0:
            self._wake_socket.is_woken = False
            self._obey_requests()
            self._rest(min(left, self._offline_duty.work() if is_offline else inf))

    def _wait_for_database(self, descriptor: int, for_writing: bool, seconds: float) -> bool:
        """A database that hangs must not make `run_offline` schedules late."""
        is_connecting = self._database.descriptor is None
        allowed = self._offline_duty.allow_wait(is_connecting, has_failed=self._failures > 0)
        is_ready = self._wait_for(descriptor, for_writing, min(seconds, allowed))
        if is_ready:
            self._offline_duty.renew_patience()
        return is_ready

    def _rest(self, seconds: float) -> None:
        """Waits for the time to pass, a job to end, the database to notify, or a wake-up call."""
        reap_children()
        self._keeper.ping()
        until = time.monotonic() + seconds
        while not (
            self._wake_socket.is_woken
            or self._wake_socket.must_leave
            or self._has_requests()
            or self._keeper.listen()
            or self._database.take_notifications()
            or (left := until - time.monotonic()) <= 0
        ):
            watched = dict.fromkeys(self._signal_descriptors, select.POLLIN)
            if self._database.descriptor is not None:
                watched[self._database.descriptor] = select.POLLIN
            if stream := self._keeper.stream:
                watched[stream.fileno()] = select.POLLIN | select.POLLOUT * stream.has_unsent
            self._watch(watched, left)

    def _wait_for(self, descriptor: int, for_writing: bool, seconds: float) -> bool:
        """Every wait answers the wake socket, so that a waiting agent is not killed as stuck."""
        watched = {descriptor: select.POLLOUT if for_writing else select.POLLIN}
        stream = self._keeper.stream
        if stream and stream.has_unsent:
            stream.flush()
            watched.setdefault(stream.fileno(), select.POLLOUT)
        return descriptor in self._watch(watched, seconds)

    def _watch(self, watched: dict[int, int], seconds: float) -> set[int]:
        poller = select.poll()
        for descriptor, events in (
            dict.fromkeys(self._wake_socket.descriptors, select.POLLIN) | watched
        ).items():
            poller.register(descriptor, events)
        ready = {descriptor for descriptor, _ in poller.poll(seconds * 1000)}
        if ready - watched.keys():
            self._wake_socket.answer()
        return ready
