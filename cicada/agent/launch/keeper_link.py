"""The agent's connection to the keeper, and what the keeper has said about each run."""

import os
import signal
import socket
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from cicada import __version__
from cicada.core.errors import CicadaError
from cicada.keeper.launch import Launch, Surroundings
from cicada.keeper.record import Record, record_from
from cicada.store.connection.database import Wait
from cicada.system.folder import NodeFolder
from cicada.system.lock import ProcessLock
from cicada.system.message_stream import PROTOCOL_VERSION, Message, MessageStream
from cicada.system.portable import spawn_in_session

# A silent keeper gets SIGCONT, in case it was stopped, and later SIGKILL. Killing it loses its
# jobs' exit codes, so that wait is long enough for a machine that is swapping.
WAKE_AFTER_SECONDS = 1.0
KILL_AFTER_SECONDS = 30.0
MOST_STARTS = 5


class KeeperLink:
    """Starts and talks to the keeper, and holds the latest record of each of its runs."""

    def __init__(self, folder: NodeFolder, environment: dict[str, str], wait: Wait) -> None:
        self.fleet_id = ""
        self.records: dict[str, Record] = {}
        # The schedule id of each run that was sent on this connection and has no record yet.
        self.handed: dict[str, str] = {}
        # Runs whose record, or whose output, the database has yet to hear of.
        self.unreported: set[str] = set()
        self.grown: set[str] = set()
        # How many jobs the keeper has descriptors for. It is 1 until the keeper has said, so that a
        # run which could start makes the agent connect.
        self._capacity = 1
        # Counts the connections. The records of each are compared with the database afresh.
        self.generation = 0
        self.stream: MessageStream | None = None
        # An agent of another release started this keeper.
        self.is_outdated = False
        self._has_other_fleets_jobs = False
        self._folder = folder
        self._environment = environment
        self._wait = wait
        self._lock = ProcessLock(folder.keeper_lock)
        self._is_greeted = False
        self._asked_at: float | None = None
        self._pongs_owed = 0

    @property
    def is_connected(self) -> bool:
        return self._is_greeted

    @property
    def load(self) -> int:
        """How many runs the keeper has whose results are not in the database."""
        return len(self.records) + len(self.handed)

    @property
    def room(self) -> int:
        return max(0, self._capacity - len(self.live()) - len(self.handed))

    @property
    def has_live_jobs(self) -> bool:
        return bool(self.handed) or bool(self.live())

    def live(self) -> list[Record]:
        return [record for record in self.records.values() if not record.has_ended]

    def live_runs(self) -> dict[str, str]:
        """The schedule of each run that is going, or about to."""
        return {each.run_id: each.ticket["schedule_id"] for each in self.live()} | self.handed

    def knows(self, run_id: str) -> bool:
        return run_id in self.records or run_id in self.handed

    def schedules_with_results(self) -> set[str]:
        return {each.ticket["schedule_id"] for each in self.records.values() if each.has_ended}

    def is_over(self, run_id: str) -> bool:
        """Whether the run has ended, or is being stopped."""
        record = self.records.get(run_id)
        return record is not None and (record.has_ended or record.stop_cause is not None)

    def begin_connecting(self) -> None:
        """Start the keeper if there is none, without waiting for it."""
        if self.stream is None:
            self.stream = MessageStream(self._folder.connect("keeper") or self._start_keeper())
            self._asked_at = time.monotonic()

    def connect(self) -> None:
        for attempt in range(MOST_STARTS):
            self.begin_connecting()
            while self.stream and not self._is_greeted:
                self._wait(self.stream.fileno(), False, WAKE_AFTER_SECONDS)
                self.listen()
            if self._is_greeted:
                return
            time.sleep(0.05 * 2**attempt)  # Another keeper may be starting or exiting.
        if self._lock.holder():
            self._lock.signal_holder(signal.SIGKILL)  # It has no socket, so it serves nobody.
        raise CicadaError(f"The keeper does not start. See {self._folder.keeper_log}")

    def replace_if_outdated(self) -> None:
        """Ends an idle keeper of another release, and starts our own.

        A keeper leaves by itself only when it has no agent, which a busy node may never see.
        """
        if not (self.is_outdated and self.is_connected) or self._has_other_fleets_jobs:
            return
        if self.has_live_jobs or not self.catch_up() or self.load or not self._lock.holder():
            return
        # Waiting won't do, since it stays for as long as any job's child holds a pipe.
        self._lock.signal_holder(signal.SIGKILL)
        self.disconnect()
        self.connect()

    def disconnect(self) -> None:
        if self.stream:
            self.stream.close()
        self.stream = None
        self._is_greeted = False
        self._asked_at = None
        self._pongs_owed = 0
        self._capacity = 1
        self.handed.clear()

    def listen(self) -> bool:
        """Take in what has arrived. True if a run has ended, or the keeper has gone."""
        if self.stream is None:
            return False
        self.stream.flush()
        messages = self.stream.receive()
        has_ended = [self._take_message(message) for message in messages]
        if messages:
            self._asked_at = time.monotonic() if self._pongs_owed else None
        if not self.stream.is_open:
            self.disconnect()
            return True
        self._wake_if_silent()
        return any(has_ended)

    def ping(self) -> None:
        if not self._pongs_owed:
            self._send_ping()

    def catch_up(self) -> bool:
        """Waits for all the keeper's news. False if it has gone, or serves another agent now."""
        self._send_ping()
        while self.stream and self._pongs_owed:
            self._wait(self.stream.fileno(), False, WAKE_AFTER_SECONDS)
            self.listen()
        return self._is_greeted

    def start(self, launches: list[Launch], surroundings: Surroundings) -> None:
        listed = [launch._asdict() for launch in launches]
        if self._send("start", launches=listed, surroundings=surroundings._asdict()):
            self.handed |= {each.run_id: each.ticket["schedule_id"] for each in launches}

    def stop(self, run_ids: list[str], cause: str) -> None:
        self._send("stop", run_ids=run_ids, cause=cause)

    def renew(self, run_ids: list[str], lease_ends: float) -> None:
        self._send("renew", run_ids=run_ids, lease_ends=lease_ends)

    def forget(self, run_ids: Iterable[str]) -> None:
        listed = list(run_ids)
        for run_id in listed:
            self.records.pop(run_id, None)
            self.unreported.discard(run_id)
            self.grown.discard(run_id)
        self._send("forget", run_ids=listed)

    def _send_ping(self) -> None:
        if self._send("ping"):
            self._pongs_owed += 1
            self._asked_at = self._asked_at or time.monotonic()

    def _send(self, kind: str, **content: object) -> bool:
        if self.stream is None or not self._is_greeted:
            return False
        self.stream.send(kind, **content)
        return True

    def _take_message(self, message: Message) -> bool:
        if message["kind"] == "hello":
            self._accept_greeting(message["version"])
            self.is_outdated = message.get("release") != __version__
            self._has_other_fleets_jobs = any(
                each["ticket"]["fleet_id"] != self.fleet_id and not each["has_ended"]
                for each in message["records"]
            )
        elif message["kind"] == "pong":
            self._pongs_owed -= 1
        self._capacity = message["capacity"]
        records = [record_from(each) for each in message.get("records", ())]
        # Another database's runs are left for an agent of that database.
        records = [record for record in records if record.ticket["fleet_id"] == self.fleet_id]
        for record in records:
            self.records[record.run_id] = record
            self.handed.pop(record.run_id, None)
            self.unreported.add(record.run_id)
        self.grown.update(run_id for run_id in message.get("output", ()) if run_id in self.records)
        return any(record.has_ended for record in records)

    def _accept_greeting(self, version: int) -> None:
        if version > PROTOCOL_VERSION:
            raise CicadaError(
                "This node's keeper is from a later Cicada. Upgrade, or wait for its jobs to end."
            )
        self._is_greeted = True
        self.generation += 1
        self.records.clear()
        self.unreported.clear()
        self.grown.clear()

    def _wake_if_silent(self) -> None:
        silence = time.monotonic() - self._asked_at if self._asked_at else 0
        if silence >= KILL_AFTER_SECONDS:
            self._lock.signal_holder(signal.SIGKILL)
            self.disconnect()
        elif silence >= WAKE_AFTER_SECONDS:
            self._lock.signal_holder(signal.SIGCONT)

    def _start_keeper(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        log_flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with theirs:
            # -P: never import from the working folder. utf8: cron gives no locale.
            python = [sys.executable, "-P", "-Xutf8"]
            spawn_in_session(
                [*python, "-m", "cicada.keeper", self._folder.path, __version__],
                self._environment,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                    # The keeper must not inherit our output: cron waits until that is closed.
                    (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_RDWR, 0),
                    (os.POSIX_SPAWN_OPEN, 2, self._folder.keeper_log, log_flags, 0o600),
                ],
            )
        return ours


def reap_children() -> None:
    """Reaps keepers that have exited, and orphans too if we are a container's first process."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
