"""The agent's loop: a round, then a wait, for as long as there is a reason to stay."""

import os
import select
import time
from math import inf

from cicada.agent.journal.offline_duty import OfflineDuty
from cicada.agent.launch.keeper_link import KeeperLink, reap_children
from cicada.agent.lifecycle.wake_socket import Door, Office, Pass
from cicada.agent.round import Outlook, Rounds
from cicada.config import Config
from cicada.core.errors import CicadaError, DatabaseUnavailableError, NotThisMachineError
from cicada.engine.events import Log, say_nothing
from cicada.local_db.upkeep import Upkeep
from cicada.node.surroundings import own_surroundings
from cicada.store.connection.database import Database
from cicada.system.clock import uptime

# With no job to watch, a pass gives the database this long to come back.
OUTAGE_PATIENCE_SECONDS = 12.0
LONGEST_RETRY_SECONDS = 2.0
# How long it stays for rows that somebody has locked. The next pass takes them up.
LOCK_PATIENCE_SECONDS = 3.0
LOCK_RETRY_SECONDS = 0.1
# The keeper is started this long before a tick, and let go when none is this near.
KEEPER_LEAD_SECONDS = 2.0
BURST_JOBS = 500
BURST_REST_SECONDS = 0.4

DATABASE_SETTINGS = {
    # The tables of what is due and active swing from empty to thousands of rows within a second,
    # so their statistics mislead. Every statement of ours has an index to use.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
}


class Agent:
    def __init__(self, config: Config, office: Office, log: Log = say_nothing) -> None:
        surroundings = own_surroundings(config)
        folder, role = office.folder, office.credentials.role
        self._log = log
        self._poll_interval = config.node.poll_interval
        self._door = Door(office)
        self._upkeep = Upkeep(config)
        self._database = Database(
            config.database,
            statement_seconds=15,
            lock_seconds=1,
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
        self._order_descriptors: list[int] = []
        self._offline_duty = OfflineDuty(self._rounds.offline_starts, may_claim=role != "exec")
        self._retention_duty = None
        if config.retention and role != "exec":
            from cicada.engine.retention_duty import RetentionDuty

            self._retention_duty = RetentionDuty(self._database, config.retention, log)
        self._alert_duty = None
        if config.alerts or config.slack.get("token"):
            from cicada.engine.alert_duty import AlertDuty

            self._alert_duty = AlertDuty(config, folder, self._database, log)

    def run(self, own_pass: Pass | None) -> None:
        if own_pass:
            self._door.admit(own_pass)
        try:
            while not self._door.must_leave:
                try:
                    self._take_orders()
                    self._upkeep.work()
                    outlook = self._play_round()
                    if outlook.made_progress:
                        self._make_way_for_burst(outlook)
                        continue
                    if not self._has_reason_to_stay(outlook):
                        return
                    if not self._rounds.listen_for_changes():
                        self._rest(self._rest_seconds(outlook))
                except (CicadaError, OSError) as error:
                    self._sit_out(error)
        finally:
            self._door.close()
            self._database.close()
            self._keeper.disconnect()

    def _take_orders(self) -> None:
        if self._rounds.is_stop_requested:
            self._begin_stopping()

    def _has_orders(self) -> bool:
        return self._rounds.is_stop_requested and not self._door.is_stopping

    def _begin_stopping(self) -> None:
        if not self._door.is_stopping:
            self._log("stopping", running=self._keeper.load)
            self._door.is_stopping = True
            self._offline_duty.may_claim = False
            self._rounds.stop_claiming()

    def _play_round(self) -> Outlook:
        door = self._door
        door.stay_reachable()
        door.answer()
        door.is_knocked = False
        self._database.take_notifications()
        self._keeper.listen()
        if latest := door.unattended_pass:
            door.unattended_pass = None
            self._rounds.settle_in(latest.surroundings, latest.zone)
        invoked_at = door.invoked_at
        self._offline_duty.renew_patience()
        self._database.patience = self._rounds.patience
        outlook = self._rounds.play(invoked_at)
        if door.invoked_at == invoked_at and not outlook.is_blocked:
            door.invoked_at = None
        if outlook.made_progress:
            self._progress_at = time.monotonic()
        if door.trouble:
            self._log("recovered")
        door.trouble, self._failures, self._offline_duty.trouble = None, 0, None
        return self._do_duties(outlook)

    def _do_duties(self, outlook: Outlook) -> Outlook:
        is_free = not (outlook.made_progress or self._door.is_stopping)
        if is_free and self._retention_duty and self._retention_duty.work(outlook.next_due_at):
            outlook = outlook._replace(has_work=True, next_duty_at=uptime())
        if self._alert_duty:
            self._alert_duty.work(self._rounds.node_id, is_busy=outlook.made_progress)
            if self._alert_duty.is_behind:
                return outlook._replace(has_work=True)
        return outlook

    def _make_way_for_burst(self, outlook: Outlook) -> None:
        """A new job would queue behind these anyway, and looking for one would slow them down."""
        if len(self._keeper.handed) >= BURST_JOBS and not outlook.has_more_due:
            self._rest(BURST_REST_SECONDS)

    def _has_reason_to_stay(self, outlook: Outlook) -> bool:
        if self._door.is_stopping:
            return self._keeper.load > 0
        is_patient = time.monotonic() < self._progress_at + LOCK_PATIENCE_SECONDS
        return outlook.has_work or self._door.is_knocked or (outlook.is_blocked and is_patient)

    def _rest_seconds(self, outlook: Outlook) -> float:
        seconds = self._poll_interval
        if outlook.is_blocked and time.monotonic() < self._progress_at + LOCK_PATIENCE_SECONDS:
            seconds = min(seconds, LOCK_RETRY_SECONDS)
        until_due = outlook.next_due_at - uptime() if outlook.next_due_at else float("inf")
        if until_due > KEEPER_LEAD_SECONDS and not self._keeper.load:
            self._keeper.disconnect()
        elif outlook.has_work:
            self._keeper.begin_connecting()
        until_duty = outlook.next_duty_at - uptime() if outlook.next_duty_at else seconds
        return min(seconds, until_due, until_duty)

    def _can_bear(self, error: Exception) -> bool:
        if (
            not self._failures
            or self._keeper.has_live_jobs
            # Another node would run it again if this result came late.
            or any(record.is_leased for record in self._keeper.records.values())
            or self._offline_duty.is_tick_near
        ):
            self._give_up_at = time.monotonic() + OUTAGE_PATIENCE_SECONDS
        return isinstance(error, DatabaseUnavailableError) and time.monotonic() < self._give_up_at

    def _sit_out(self, error: Exception) -> None:
        """Jobs go on without the database, and their results wait in the state folder."""
        self._keeper.listen()
        if self._alert_duty and isinstance(error, DatabaseUnavailableError):
            self._alert_duty.note_outage(str(error))
        # A database that answers may be of no more use than one that is away, as in a restore.
        is_offline = isinstance(error, CicadaError) and not isinstance(error, NotThisMachineError)
        if not (self._can_bear(error) or (is_offline and self._offline_duty.is_tick_near)):
            raise error
        cause = " ".join(filter(None, [str(error), self._offline_duty.trouble]))
        if cause != self._door.trouble:
            self._log("trouble", cause=cause)
        self._door.trouble = cause
        self._failures += 1
        if isinstance(error, DatabaseUnavailableError):
            self._rounds.watch.note_outage()
        if self._keeper.load:
            self._keeper.connect()
        # With jitter, so that a fleet does not come back in step.
        longest = min(LONGEST_RETRY_SECONDS, 0.1 * 2 ** min(self._failures, 10))
        until = time.monotonic() + longest * (0.5 + os.urandom(1)[0] / 510)
        while not self._door.must_leave and (left := until - time.monotonic()) > 0:
            self._door.is_knocked = False
            self._take_orders()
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
        """Until the time is up, a job ends, the database announces a change, or somebody knocks."""
        reap_children()
        self._keeper.ping()
        until = time.monotonic() + seconds
        while not (
            self._door.is_knocked
            or self._door.must_leave
            or self._has_orders()
            or self._keeper.listen()
            or self._database.take_notifications()
            or (left := until - time.monotonic()) <= 0
        ):
            watched = dict.fromkeys(self._order_descriptors, select.POLLIN)
            if self._database.descriptor is not None:
                watched[self._database.descriptor] = select.POLLIN
            if channel := self._keeper.channel:
                watched[channel.fileno()] = select.POLLIN | select.POLLOUT * channel.has_unsent
            self._watch(watched, left)

    def _wait_for(self, descriptor: int, for_writing: bool, seconds: float) -> bool:
        """Every wait answers the door, so that a slow database is not taken for a dead agent."""
        watched = {descriptor: select.POLLOUT if for_writing else select.POLLIN}
        channel = self._keeper.channel
        if channel and channel.has_unsent:
            channel.flush()
            watched.setdefault(channel.fileno(), select.POLLOUT)
        return descriptor in self._watch(watched, seconds)

    def _watch(self, watched: dict[int, int], seconds: float) -> set[int]:
        poller = select.poll()
        for descriptor, events in (
            dict.fromkeys(self._door.descriptors, select.POLLIN) | watched
        ).items():
            poller.register(descriptor, events)
        ready = {descriptor for descriptor, _ in poller.poll(seconds * 1000)}
        if ready - watched.keys():
            self._door.answer()
        return ready
