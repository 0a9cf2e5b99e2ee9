"""A process in which `run_worker` runs tasks."""

import faulthandler
import json
import logging
import os
import signal
import socket
import sys
from typing import Any, TextIO

from cicada.core.errors import CicadaError, PreemptedError
from cicada.worker.loading import Application
from cicada.worker.restart import die_with_parent
from cicada.worker.runners.capture import is_captured
from cicada.worker.runners.deadlines import SharedDeadlines
from cicada.worker.runners.runner import Runner
from cicada.worker.task import PREEMPTED, OutputHandler


class _Tee:
    """Stands in for stdout or stderr, and copies what a task prints to its run's output."""

    def __init__(self, stream: TextIO, runner: Runner) -> None:
        self._stream = stream
        self._runner = runner
        self._pid = os.getpid()

    def write(self, text: str) -> int:
        if text and (control := self._runner.control) and os.getpid() == self._pid:
            control.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _serve(application: Application, connection: int, deadlines: int, index: int) -> None:
    # If the worker and its guard die together, nothing else would stop this process's task.
    die_with_parent()
    faulthandler.enable()
    for descriptor in (connection, deadlines):
        os.set_inheritable(descriptor, False)
    logging.root.setLevel(logging.INFO)
    runner = Runner(
        application.load(), socket.socket(fileno=connection), SharedDeadlines(deadlines), index
    )
    pid = os.getpid()

    def interrupt(number: int, _frame: object) -> None:
        if os.getpid() != pid:  # This is a process that the task has forked.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        # A SIGTERM for a task that is not preempted was sent to the whole service. It is ignored,
        # since a stopping worker lets its tasks finish.
        elif runner.control and runner.control.is_preempted():
            raise PreemptedError(PREEMPTED)

    signal.signal(signal.SIGTERM, interrupt)
    # The process is the task's alone, so what its threads log is its output too.
    from_threads = OutputHandler(lambda text: runner.control and runner.control.write(text))
    from_threads.addFilter(lambda _: not is_captured())
    logging.root.addHandler(from_threads)
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            stream.reconfigure(line_buffering=True)
            setattr(sys, name, _Tee(stream, runner))
    runner.serve()


if __name__ == "__main__":
    _application, *_arguments = json.loads(sys.argv[1])
    try:
        _serve(Application(*_application), *_arguments)
    except CicadaError as error:
        sys.exit(str(error))
