"""Running tasks one after another as a worker sends them, in a thread or a process."""

import json
import socket
import threading
from contextlib import suppress
from datetime import UTC, date, datetime
from traceback import format_exception
from typing import Any

from cicada.core.runs import INVALID_RETURNCODE
from cicada.store.queries.workers import StartedTask
from cicada.system.clock import uptime
from cicada.worker.router import Router, call
from cicada.worker.runners.capture import logging_to
from cicada.worker.runners.deadlines import SharedDeadlines
from cicada.worker.task import SUCCESS, Outcome, Task, TaskControl, failure


def task_of(started: StartedTask, control: TaskControl) -> Task:
    tick = datetime.fromisoformat(started.scheduled_for) if started.scheduled_for else None
    return Task(
        started.run_id,
        started.schedule_id,
        started.task_type,
        tick,
        started.attempt,
        started.data,
        date.fromisoformat(started.date) if started.date else (tick or datetime.now(UTC)).date(),
        started.inputs or {},
        control,
    )


class Runner:
    """Receives tasks on a socket, calls their handlers, and sends back output and outcomes."""

    def __init__(
        self, router: Router, connection: socket.socket, deadlines: SharedDeadlines, index: int
    ) -> None:
        self._router = router
        self._connection = connection
        self._sending = threading.RLock()
        self.deadlines = deadlines
        self.index = index
        # The control of the task whose handler is running, if one is.
        self.control: TaskControl | None = None

    def serve(self) -> None:
        """Runs tasks until the worker closes the socket."""
        with self._connection, self._connection.makefile("rb") as lines, suppress(ConnectionError):
            self.send(kind="ready")
            for line in lines:
                started = StartedTask(*json.loads(line)["task"])
                began_at = uptime()
                outcome = self._run(started)
                self.send(kind="ended", outcome=outcome, began_at=began_at, ended_at=uptime())

    def send(self, **message: object) -> None:
        with self._sending, suppress(OSError):
            self._connection.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)

    def _run(self, started: StartedTask) -> Outcome:
        if started.refusal:
            return Outcome("failed", INVALID_RETURNCODE, started.refusal)
        control = _RunnerControl(self, started.run_id)
        task = task_of(started, control)
        try:
            self.control = control
            try:
                with logging_to(control.write):
                    call(self._router.handler_for(task.task_type), task)
            finally:
                self.control = None
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                return task.outcome or SUCCESS
            control.write("".join(format_exception(error)))
            # The worker reports a task that it has stopped.
            if not control.is_preempted():
                self._router.report(error, task)
            return task.outcome or failure(error)
        return task.outcome or SUCCESS


class _RunnerControl(TaskControl):
    """Controls a task in a runner. Its outcome counts once its handler returns: no run overlaps."""

    def __init__(self, runner: Runner, run_id: str) -> None:
        super().__init__(lambda text: runner.send(kind="output", run_id=run_id, text=text))
        self._runner = runner
        self._run_id = run_id

    def set_result(self, result: dict[str, Any]) -> None:
        # It is sent at once, so that a clean-up step gets it even if this task is then killed.
        self._runner.send(kind="result", run_id=self._run_id, result=result)

    def is_stopping(self) -> bool:
        return self._runner.deadlines.is_stopping

    def is_preempted(self) -> bool:
        return self._runner.deadlines.is_preempted(self._runner.index)
