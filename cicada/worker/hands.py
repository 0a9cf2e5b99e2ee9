"""A worker's end of one runner: a thread, or a process that it can kill."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from cicada.keeper.channel import Channel
from cicada.worker.board import Board
from cicada.worker.holding import Holding
from cicada.worker.loading import Application
from cicada.worker.router import Router
from cicada.worker.runner import Runner


def child_command(application: Application, seating: list[int], source: list[str]) -> list[str]:
    arguments = json.dumps([application, seating, source])
    return [sys.executable, "-P", "-m", "cicada.worker.child", arguments]


class Hand:
    def __init__(
        self, router: Router, application: Application | None, board: Board, seat: int
    ) -> None:
        """With an application it is a process, which loads the router for itself."""
        self.seat = seat
        self.is_ready = False
        self.holding: Holding | None = None
        self._board = board
        self._process = None
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        if application is None:
            serve = Runner(router, theirs, board, seat).serve
            threading.Thread(target=serve, name=f"cicada-task-{seat}", daemon=True).start()
            return
        with theirs:
            descriptors = [theirs.fileno(), board.descriptor]
            self._process = subprocess.Popen(
                child_command(application, [*descriptors, seat], []),
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,
            )
        board.seat(seat, self._process.pid)

    @property
    def has_exited(self) -> bool:
        """It is left unreaped, so that its pid stays its own while the guard knows of it."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return bool(self._process and os.waitid(os.P_PID, self._process.pid, flags))

    def send_signal(self, number: int) -> None:
        if self._process:
            with suppress(OSError):
                os.killpg(self._process.pid, number)

    def close(self) -> int:
        """Ends whatever its tasks have left running too. Returns its exit status."""
        self.channel.close()
        self.send_signal(signal.SIGKILL)
        self._board.seat(self.seat, 0)
        return self._process.wait() if self._process else 1
