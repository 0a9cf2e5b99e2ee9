"""The named pipes that jobs write to. They are always read, so that no job blocks on one."""

import fcntl
import os
import select
from collections.abc import Callable

from cicada.keeper.folder import NodeFolder, remove
from cicada.keeper.spool import MAX_WRITE_BYTES

Sink = Callable[[bytes], None]


class Pipe:
    def __init__(self, path: str, sink: Sink | None) -> None:
        self.path = path
        # Without a sink, what is read is dropped.
        self.sink = sink
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.is_open = True


class Pipes:
    def __init__(self, folder: NodeFolder, poller: select.epoll) -> None:
        self._folder = folder
        self._poller = poller
        self._open: dict[int, Pipe] = {}

    def __len__(self) -> int:
        return len(self._open)

    @property
    def lingering(self) -> int:
        """How many are held open by children whose runs have ended."""
        return sum(pipe.sink is None for pipe in self._open.values())

    def create(self, run_id: str, sink: Sink) -> Pipe:
        path = self._folder.pipe(run_id)
        os.mkfifo(path, 0o600)
        return self._watch(Pipe(path, sink))

    def reopen(self, run_id: str, sink: Sink | None) -> Pipe:
        """Take over a pipe from an earlier keeper."""
        pipe = self._watch(Pipe(self._folder.pipe(run_id), sink))
        # A pipe that has had no writer since it was opened never polls as ended.
        self.drain(pipe)
        return pipe

    def read_ready(self, descriptor: int) -> None:
        if pipe := self._open.get(descriptor):
            self._read(pipe)

    def drain(self, pipe: Pipe) -> None:
        """Read what is there now, and no more: a child may go on writing for ever."""
        if pipe.is_open:
            left = fcntl.fcntl(pipe.descriptor, fcntl.F_GETPIPE_SZ)
            while left >= 0 and (count := self._read(pipe)):
                left -= count

    def _watch(self, pipe: Pipe) -> Pipe:
        self._open[pipe.descriptor] = pipe
        self._poller.register(pipe.descriptor, select.EPOLLIN)
        return pipe

    def _read(self, pipe: Pipe) -> int:
        try:
            data = os.read(pipe.descriptor, MAX_WRITE_BYTES)
        except BlockingIOError:
            return 0
        if not data:
            self._close(pipe)
        elif pipe.sink:
            pipe.sink(data)
        return len(data)

    def _close(self, pipe: Pipe) -> None:
        del self._open[pipe.descriptor]
        self._poller.unregister(pipe.descriptor)
        os.close(pipe.descriptor)
        pipe.is_open = False
        remove(pipe.path)
