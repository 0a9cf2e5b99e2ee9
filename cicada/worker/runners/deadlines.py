"""Shared memory that holds each runner's deadlines, and the guard that enforces them.

No overlap: the guard is a process of its own, so a task dies by its lease even if its worker is
frozen and the task is stuck in C. It is run as a script, and imports nothing of ours.
"""

import math
import mmap
import os
import select
import signal
import sys
import time
from contextlib import suppress
from typing import Any

GUARD_SCRIPT = __file__
GUARD_SECONDS = 0.1
_CELLS = 3


class SharedDeadlines:
    """For each runner: its pid, when its task is preempted, and when it must be killed."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        # A cell is written whole, so no lock is needed. The first says if the worker is stopping.
        self._cells: Any = memoryview(mmap.mmap(descriptor, 0)).cast("d")

    @classmethod
    def create(cls, descriptor: int, runner_count: int) -> "SharedDeadlines":
        """Sizes this empty file for so many runners, and maps it."""
        os.ftruncate(descriptor, 8 * (1 + _CELLS * runner_count))
        return cls(descriptor)

    @property
    def is_stopping(self) -> bool:
        return bool(self._cells[0])

    def announce_stop(self) -> None:
        self._cells[0] = 1

    def set_pid(self, index: int, pid: int) -> None:
        self.set_limits(index, math.inf, math.inf)
        self._cells[1 + _CELLS * index] = pid

    def set_limits(self, index: int, preempted_at: float, kill_at: float) -> None:
        """Both limits are uptimes."""
        self._cells[2 + _CELLS * index] = preempted_at
        self._cells[3 + _CELLS * index] = kill_at

    def is_preempted(self, index: int) -> bool:
        return bool(time.clock_gettime(time.CLOCK_BOOTTIME) >= self._cells[2 + _CELLS * index])

    def kill_due_by(self, moment: float) -> None:
        for first in range(1, len(self._cells), _CELLS):
            if (pid := int(self._cells[first])) and self._cells[first + 2] <= moment:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)


def _guard(deadlines: SharedDeadlines) -> None:
    for name in ("TERM", "INT", "QUIT", "HUP", "USR1", "USR2"):
        signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_IGN)
    # The guard's standard input ends when the worker exits.
    while not select.select([sys.stdin], [], [], GUARD_SECONDS)[0]:
        deadlines.kill_due_by(time.clock_gettime(time.CLOCK_BOOTTIME))
    deadlines.kill_due_by(math.inf)


if __name__ == "__main__":
    _guard(SharedDeadlines(int(sys.argv[1])))
