"""Restarting in place. A forked copy sees the running tasks out, and this process runs new code.

The tasks' processes stay children of this process, and so does the copy. None of them is reaped
until the copy has gone, so their pids stay their own for as long as it may signal them.
"""

import ctypes
import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import NoReturn

# Not a stop signal: those may reach the copy directly as well, and would be counted twice.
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
    """Those that earlier restarts have left, each with the processes that it looks after."""

    def __init__(self) -> None:
        self._children: dict[int, list[int]] = dict(json.loads(os.environ.pop(_VARIABLE, "[]")))
        self._orphans: list[int] = []

    def fork(self, children: list[int]) -> bool:
        """True in the copy."""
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
