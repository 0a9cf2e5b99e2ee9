"""Running tasks one after another as a worker sends them, in a thread or a process."""

import json
import socket
import threading
from contextlib import suppress
from datetime import datetime
from traceback import format_exception

from cicada.store.queries.workers import StartedTask
from cicada.system.clock import uptime
from cicada.worker.router import Router, call
from cicada.worker.runners.capture import logging_to
from cicada.worker.runners.deadlines import Board
from cicada.worker.task import SUCCESS, Holder, Outcome, Task, failure


def task_of(started: StartedTask, holder: Holder) -> Task:
    tick = datetime.fromisoformat(started.scheduled_for) if started.scheduled_for else None
    return Task(
        started.run_id,
        started.schedule_id,
        started.task_type,
        tick,
        started.attempt,
        started.data,
        holder,
    )


class Runner:
    def __init__(self, router: Router, line: socket.socket, board: Board, seat: int) -> None:
        self._router = router
        self._line = line
        self._sending = threading.RLock()
        self.board = board
        self.seat = seat
        # While a handler runs.
        self.holder: Holder | None = None

    def serve(self) -> None:
        """Until the worker hangs up."""
        with self._line, self._line.makefile("rb") as orders, suppress(ConnectionError):
            self.send(kind="ready")
            for order in orders:
                started = StartedTask(*json.loads(order)["task"])
                began_at = uptime()
                outcome = self._run(started)
                self.send(kind="ended", outcome=outcome, began_at=began_at, ended_at=uptime())

    def send(self, **message: object) -> None:
        with self._sending, suppress(OSError):
            self._line.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)

    def _run(self, started: StartedTask) -> Outcome:
        holder = _Seat(self, started.run_id)
        task = task_of(started, holder)
        try:
            self.holder = holder
            try:
                with logging_to(holder.write):
                    call(self._router.handler_for(task.task_type), task)
            finally:
                self.holder = None
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                return task.outcome or SUCCESS
            holder.write("".join(format_exception(error)))
            # The worker reports a task that it has stopped.
            if not holder.is_preempted():
                self._router.report(error, task)
            return task.outcome or failure(error)
        return task.outcome or SUCCESS


class _Seat(Holder):
    """What the task settles takes effect when its handler returns, so that no run overlaps it."""

    def __init__(self, runner: Runner, run_id: str) -> None:
        super().__init__(lambda text: runner.send(kind="output", run_id=run_id, text=text))
        self._runner = runner

    def is_stopping(self) -> bool:
        return self._runner.board.is_stopping

    def is_preempted(self) -> bool:
        return self._runner.board.is_preempted(self._runner.seat)
