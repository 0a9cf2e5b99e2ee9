"""A lock that dies with its process, and whose holder the kernel can name."""

import fcntl
import os
import struct
from contextlib import suppress

_FLOCK = struct.Struct("hhqqi4x")  # struct flock: type, whence, start, length, pid


class ProcessLock:
    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def acquire(self) -> bool:
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def holder(self) -> int | None:
        """The other process that holds it: 0 if that is outside our pid namespace."""
        question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        kind, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(self._descriptor, fcntl.F_GETLK, question))
        return None if kind == fcntl.F_UNLCK else max(int(pid), 0)

    def signal_holder(self, signal_number: int) -> None:
        if pid := self.holder():
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)

    def close(self) -> None:
        os.close(self._descriptor)
