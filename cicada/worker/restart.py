"""Restarting by `exec`. First the worker forks a draining worker, which lets the running tasks end.

The tasks' processes stay children of this process, and so does the draining worker. None of them is
reaped until the draining worker has gone, so no pid is reused for as long as it may signal them.
"""

import ctypes
import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import NoReturn

# Tells a draining worker to abort. A stop signal won't do: one may reach it directly as well, and
# would then be counted twice.
ABORT_SIGNAL = signal.SIGRTMIN
_VARIABLE = "CICADA_WORKER_COPIES"
_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def status_of_sibling(pid: int) -> int | None:
    """Its exit status as `subprocess` gives it, or None while it lives."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 1
    return os.waitstatus_to_exitcode(int(fields[49])) if fields[0] == b"Z" else None


class DrainingWorkers:
    """The old workers that restarts have left, each with the processes that it looks after."""

    def __init__(self) -> None:
        self._children: dict[int, list[int]] = dict(json.loads(os.environ.pop(_VARIABLE, "[]")))
        self._orphans: list[int] = []

    def fork(self, children: list[int]) -> bool:
        """Forks a draining worker to look after these processes. True in the draining worker."""
        parent = os.getpid()
        if draining := os.fork():
            self._children[draining] = [*children, *self._orphans]
            return False
        self._children, self._orphans = {}, []
        # The tasks die with the parent. Their ticks must then be rerun, not logged as failed.
        die_with_parent()
        if os.getppid() != parent:
            os._exit(1)
        return True

    def run_new_code(self, environment: dict[str, str]) -> NoReturn:
        environment = environment | {_VARIABLE: json.dumps(list(self._children.items()))}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)

    def abort(self) -> None:
        for draining in list(self._children):
            with suppress(ProcessLookupError):
                os.kill(draining, ABORT_SIGNAL)

    def reap_later(self, pid: int) -> None:
        self._orphans.append(pid)

    def reap(self) -> None:
        for draining in list(filter(_is_reaped, self._children)):
            self._orphans += self._children.pop(draining)
        self._orphans = [pid for pid in self._orphans if not _is_reaped(pid)]

    def wait(self) -> None:
        while self._children:
            time.sleep(0.02)
            self.reap()


def _is_reaped(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] != 0
    except ChildProcessError:
        return True
