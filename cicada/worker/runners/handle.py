"""A worker's end of one runner: a thread, or a process that it can kill."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

from cicada.system.message_stream import MessageStream
from cicada.worker.claimed_task import ClaimedTask
from cicada.worker.loading import Application
from cicada.worker.restart import status_of_sibling
from cicada.worker.router import Router
from cicada.worker.runners.deadlines import SharedDeadlines
from cicada.worker.runners.runner import Runner


class RunnerHandle:
    """Starts one runner, and holds its socket and the task that it is running."""

    def __init__(
        self,
        router: Router,
        application: Application | None,
        deadlines: SharedDeadlines,
        index: int,
    ) -> None:
        """With an application the runner is a process, which loads the router for itself."""
        self.index = index
        self.is_ready = False
        self.claimed: ClaimedTask | None = None
        self._deadlines = deadlines
        self._process = None
        self._parent = os.getpid()
        ours, theirs = socket.socketpair()
        self.stream = MessageStream(ours)
        if application is None:
            serve = Runner(router, theirs, deadlines, index).serve
            threading.Thread(target=serve, name=f"cicada-task-{index}", daemon=True).start()
            return
        with theirs:
            descriptors = [theirs.fileno(), deadlines.descriptor]
            arguments = json.dumps([application, *descriptors, index])
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "cicada.worker.child", arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,
            )
        deadlines.set_pid(index, self._process.pid)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def has_exited(self) -> bool:
        """The process is left unreaped, so that its pid is not reused while the guard has it."""
        if self._process and os.getpid() != self._parent:
            return status_of_sibling(self._process.pid) is not None
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return bool(self._process and os.waitid(os.P_PID, self._process.pid, flags))

    def send_signal(self, number: int) -> None:
        if self._process:
            with suppress(OSError):
                os.killpg(self._process.pid, number)

    def close(self) -> int:
        """Kills the runner, and whatever its tasks have left running. Returns its exit status."""
        self.stream.close()
        self.send_signal(signal.SIGKILL)
        self._deadlines.set_pid(self.index, 0)
        if self._process and os.getpid() != self._parent:
            while (status := status_of_sibling(self._process.pid)) is None:
                time.sleep(0.005)
            return status
        return self._process.wait() if self._process else 1
