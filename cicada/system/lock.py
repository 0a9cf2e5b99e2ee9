"""A lock that dies with its process, and whose holder the kernel can name."""

import fcntl
import os
import struct
from contextlib import suppress

_FLOCK = struct.Struct("hhqqi4x")  # struct flock: type, whence, start, length, pid


def lock_folder(path: str) -> bool:
    """Locks a folder until we exit. Unlike a `ProcessLock`, it survives the deletion of files."""
    try:
        fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # Some file systems can't lock a folder.
    return True


class ProcessLock:
    """A POSIX lock on a file, which follows the path if the file is deleted and made again."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = self._open()

    def acquire(self) -> bool:
        """Its holder may call this again, to get it back if the file has been deleted."""
        self._follow_path()
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def holder(self) -> int | None:
        """The other process that holds it: 0 if that is outside our pid namespace."""
        self._follow_path()
        question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        kind, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(self._descriptor, fcntl.F_GETLK, question))
        return None if kind == fcntl.F_UNLCK else max(int(pid), 0)

    def signal_holder(self, signal_number: int) -> None:
        if pid := self.holder():
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)

    def close(self) -> None:
        os.close(self._descriptor)

    def _open(self) -> int:
        return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)

    def _follow_path(self) -> None:
        if os.fstat(self._descriptor).st_nlink == 0:
            with suppress(OSError):  # With no room for a new file, the old one is all there is.
                deleted, self._descriptor = self._descriptor, self._open()
                os.close(deleted)
