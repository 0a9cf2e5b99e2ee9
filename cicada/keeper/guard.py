"""`python -m cicada.keeper.guard FOLDER`: kills jobs that are past their limit.

Other nodes act on a lease or a timeout being over, so it must hold even if the agent and the keeper
are both dead or frozen. The guard needs neither: it reads only the state folder.
"""

import os
import signal
import struct
import sys
import time
from contextlib import suppress

from cicada.keeper.record import read_record
from cicada.keeper.stopping import SURVIVOR_LOOK_SECONDS
from cicada.system.clock import boot_id, uptime
from cicada.system.folder import NodeFolder
from cicada.system.lock import ProcessLock
from cicada.system.portable import spawn_in_session
from cicada.system.processes import ProcessTable

LOOK_SECONDS = 0.1
_UPTIME = struct.Struct("!d")


def write_limit(path: str, limit: float) -> None:
    """Overwrites the file's bytes, so that a renewal needs no room on the disk."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        os.pwrite(descriptor, _UPTIME.pack(limit), 0)
    finally:
        os.close(descriptor)


def read_limit(path: str) -> float | None:
    with suppress(FileNotFoundError, struct.error), open(path, "rb", buffering=0) as file:
        return float(_UPTIME.unpack(file.read(_UPTIME.size))[0])
    return None


class GuardStarter:
    """Used by the keeper to start a guard if there is none, and to wake one that is stopped."""

    def __init__(self, folder: NodeFolder) -> None:
        self._folder = folder
        self._lock: ProcessLock | None = None
        self._look_at = 0.0

    def ensure_running(self) -> None:
        if uptime() < self._look_at:
            return
        self._look_at = uptime() + 0.5
        self._lock = self._lock or ProcessLock(self._folder.guard_lock)
        if self._lock.holder() is None:
            command = [sys.executable, "-P", "-m", __name__, self._folder.path]
            spawn_in_session(command, os.environ)
        else:
            self._lock.signal_holder(signal.SIGCONT)


def guard(folder: NodeFolder) -> None:
    keeper = ProcessLock(folder.keeper_lock)
    limits: dict[str, float] = {}
    dead: set[str] = set()
    while True:
        has_keeper = keeper.holder() is not None
        limits = {run_id: limits.get(run_id, 0.0) for run_id in folder.run_ids(".limit")}
        dead &= limits.keys()
        if not has_keeper and dead == limits.keys():
            return
        now = uptime()
        overdue = []
        for run_id in [each for each in limits.keys() - dead if limits[each] <= now]:
            # A limit only ever moves later, so its file is read again only once it has passed. An
            # empty file is still being written.
            limit = read_limit(folder.limit(run_id))
            limits[run_id] = limit or 0.0
            if limit is None and not has_keeper:
                dead.add(run_id)
            elif limit is not None and limit <= now:
                overdue.append(run_id)
        if overdue:
            # Spare the keeper: it bears a run's mark while it spawns, and every job is its child.
            table = ProcessTable(spared=keeper.holder())
            for run_id in overdue:
                killed, refused = _kill(folder, run_id, table)
                if refused and not killed:
                    # A process that we may not signal can still start one that we may.
                    limits[run_id] = now + SURVIVOR_LOOK_SECONDS
                # A keeper that was frozen as it spawned may yet start the job.
                elif not (killed or has_keeper):
                    dead.add(run_id)
        time.sleep(LOOK_SECONDS)


def _kill(folder: NodeFolder, run_id: str, table: ProcessTable) -> tuple[int, int]:
    """How many processes it killed, and how many it may not signal."""
    known = []
    with suppress(FileNotFoundError):
        record = read_record(folder.record(run_id))
        if record and record.has_ended:
            return 0, 0  # Processes that outlive an ended run are left alone.
        if record and record.boot_id == boot_id() and record.pid and record.pid_started:
            known.append((record.pid, record.pid_started))
    killed = refused = 0
    for process in table.tree(run_id, known):
        try:
            os.kill(process.pid, signal.SIGKILL)
            killed += 1
        except PermissionError:
            refused += 1
        except ProcessLookupError:
            pass
    return killed, refused


if __name__ == "__main__":
    node_folder = NodeFolder(sys.argv[1])
    if ProcessLock(node_folder.guard_lock).acquire():
        with suppress(FileNotFoundError):  # The state folder has been deleted.
            guard(node_folder)
