"""Signalling a stopped run's processes until the last has gone, and naming those that refuse."""

import os
import pwd
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cicada.system import processes

# A survivor may live for days, and each look reads all of /proc.
SURVIVOR_LOOK_SECONDS = 1.0


class Survivor(NamedTuple):
    """A process of a stopped run that we may not signal, such as one started with sudo."""

    # Negative for a process group, as in kill(2).
    pid: int
    # None if /proc hides it.
    started: int | None
    description: str


class StoppedTree:
    """The processes of a run that is being stopped. Each is followed once it has been seen."""

    def __init__(self, run_id: str, survivors: Iterable[Sequence[Any]] = ()) -> None:
        self.survivors = [Survivor(*each) for each in survivors]
        self._run_id = run_id
        self._known = {(each.pid, each.started) for each in self.survivors if each.started}
        # With hidepid, /proc shows no process of another user. Such a one is found as the child
        # of one that we see, or as what is left of a process group, and is followed by kill(2).
        self._hidden = {each.pid for each in self.survivors if not each.started}

    def add_main(self, pid: int, started: int | None) -> None:
        """The process that the run began with, which leads a session and a process group."""
        self._known.add((pid, started or 0))
        self._hidden |= {pid, -pid} if processes.is_hidden_leader(pid) else {-pid}

    def signal(self, table: processes.ProcessTable, signals: Sequence[int]) -> bool:
        """True while any process lives, whether or not we may signal it."""
        seen = {each.pid: each for each in table.tree(self._run_id, self._known)}
        for process in seen.values():
            self._known.add((process.pid, process.started))
            # Only a group that the run made. To kill(2), -1 would mean every process.
            if process.group == process.pid > 1:
                self._hidden.add(-process.group)
            self._hidden.update(
                pid for pid in processes.children_of(process.pid) if not table.shows(pid)
            )
        hidden = sorted((pid for pid in self._hidden if not table.shows(pid)), reverse=True)
        # A process that has just gone counts too: it may have forked as it went, so look again.
        any_left = bool(seen)
        self.survivors = []
        for pid in [*seen, *hidden]:
            try:
                for number in signals:
                    os.kill(pid, number)
            except ProcessLookupError:
                self._hidden.discard(pid)  # Its number may be another's by the next look.
                continue
            except PermissionError:
                # A process group is named only if no single process can be.
                if pid > 0 or not self.survivors:
                    started = seen[pid].started if pid in seen else None
                    self.survivors.append(Survivor(pid, started, _description(pid)))
            any_left = True
        self.survivors.sort()
        return any_left


def _description(pid: int) -> str:
    """Describes a process by its name, and not by its arguments, which may hold secrets."""
    if pid < 0:
        return f"process group {-pid}"
    identity = processes.name_and_user(pid)
    if identity is None:
        return f"process {pid}"
    name, user_id = identity
    user = str(user_id)
    with suppress(KeyError):
        user = pwd.getpwuid(user_id).pw_name
    return f"process {pid} ({name}, user {user})"
