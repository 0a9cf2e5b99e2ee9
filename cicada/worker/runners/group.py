"""Giving tasks to runners, and stopping those that are past a limit. It needs no database."""

import math
import os
import select
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from cicada.core.errors import CicadaError, PreemptedError
from cicada.keeper.stopping import SURVIVOR_LOOK_SECONDS, StoppedTree
from cicada.system.clock import uptime
from cicada.system.message_stream import Message
from cicada.system.portable import memory_file
from cicada.system.processes import ProcessTable
from cicada.worker.claimed_task import ClaimedTask
from cicada.worker.loading import Application
from cicada.worker.router import Router
from cicada.worker.runners.deadlines import GUARD_SCRIPT, SharedDeadlines
from cicada.worker.runners.handle import RunnerHandle
from cicada.worker.task import Outcome

TEND_SECONDS = 0.1
RESPAWN_SECONDS = 1.0
EXIT_SECONDS = 2.0
# A burst of quick tasks is taken in batches, or each would cost its own commits.
QUICK_SECONDS = 0.01
BATCH_SECONDS = 0.2
LARGEST_BATCH = 500
# A task that has waited this long for a runner goes back to the other workers.
PUT_BACK_SECONDS = 0.5


class RunnerGroup:
    """A worker's runners, and each task that it holds until the result is logged."""

    def __init__(
        self,
        router: Router,
        application: Application | None,
        size: int,
        kill_after: float,
        on_error: Callable[[BaseException, ClaimedTask | None], None],
    ) -> None:
        self._router = router
        self._application = application
        self._size = size
        self._kill_after = kill_after
        self._on_error = on_error
        self._deadlines = SharedDeadlines.create(memory_file("cicada-deadlines"), size)
        self._guard: subprocess.Popen[bytes] | None = None
        self._runners: dict[int, RunnerHandle] = {}
        # No overlap: a stopped task keeps its slot until all that it started is dead.
        self._dying: dict[ClaimedTask, StoppedTree] = {}
        self._look_at = 0.0
        self._tend_at = self._spawn_at = self._usual_seconds = 0.0
        self.queue: deque[ClaimedTask] = deque()
        self.ended: list[ClaimedTask] = []
        self.to_put_back: list[ClaimedTask] = []
        # How many tasks it may take beyond those that can begin at once.
        self.batch = 0
        # A runner has come free, with nothing to give it.
        self.wants_tasks = False

    @property
    def going(self) -> list[ClaimedTask]:
        return [
            *(runner.claimed for runner in self._runners.values() if runner.claimed),
            *self._dying,
        ]

    @property
    def held(self) -> list[ClaimedTask]:
        return [*self.going, *self.queue, *self.ended, *self.to_put_back]

    @property
    def room(self) -> int:
        return sum(runner.is_ready and not runner.claimed for runner in self._runners.values())

    @property
    def process_ids(self) -> list[int]:
        return [each.pid for each in (*self._runners.values(), self._guard) if each and each.pid]

    def dead_by(self, claimed: ClaimedTask) -> float:
        """When the task's timeout has surely ended it, with room for a slow kill."""
        is_killable = self._application and not claimed.survivors
        return claimed.timeout_at + self._kill_after + 5 if is_killable else math.inf

    def add(self, tasks: list[ClaimedTask]) -> None:
        self.queue += tasks
        self.tend()

    def announce_stop(self) -> None:
        self._deadlines.announce_stop()

    def wait(self, descriptors: dict[int, int], seconds: float) -> bool:
        """Serves the runners once. True if one of these descriptors has its event."""
        poller = select.poll()
        for descriptor, event in descriptors.items():
            poller.register(descriptor, event)
        runners = {runner.stream.fileno(): runner for runner in self._runners.values()}
        for descriptor, runner in runners.items():
            poller.register(descriptor, select.POLLIN | select.POLLOUT * runner.stream.has_unsent)
        events = dict(poller.poll(max(0, min(seconds, self._tend_at - uptime())) * 1000))
        for descriptor in events.keys() & runners.keys():
            self._receive_from(runners[descriptor])
        if uptime() >= self._tend_at:
            self.tend()
        return not events.keys().isdisjoint(descriptors)

    def tend(self) -> None:
        now = uptime()
        self._tend_at = now + TEND_SECONDS
        for runner in list(self._runners.values()):
            if runner.has_exited:
                self._receive_from(runner, is_last=True)
            elif runner.claimed:
                self._enforce(runner, runner.claimed, now)
            else:
                self._give_next_task(runner)
        if self._dying and now >= self._look_at:
            self._kill_what_is_left(now)
        while self.queue and (
            self._deadlines.is_stopping or now > self.queue[0].taken_at + PUT_BACK_SECONDS
        ):
            self.to_put_back.append(self.queue.popleft())
            self.batch = 0
        if now >= self._spawn_at and not self._deadlines.is_stopping:
            self._spawn()

    def close(self) -> None:
        # A runner whose socket is closed exits by itself, and so runs its exit handlers.
        for runner in self._runners.values():
            runner.stream.close()
        deadline = uptime() + (EXIT_SECONDS if self._application else 0)
        for runner in self._runners.values():
            while uptime() < deadline and not runner.has_exited:
                time.sleep(0.01)
            runner.close()
        if self._guard:
            self._guard.communicate()
        os.close(self._deadlines.descriptor)

    def _spawn(self) -> None:
        try:
            if self._application and (self._guard is None or self._guard.poll() is not None):
                self._guard = subprocess.Popen(
                    [sys.executable, "-IS", GUARD_SCRIPT, str(self._deadlines.descriptor)],
                    stdin=subprocess.PIPE,
                    pass_fds=[self._deadlines.descriptor],
                    start_new_session=True,
                )
            for index in set(range(self._size)) - self._runners.keys():
                self._runners[index] = RunnerHandle(
                    self._router, self._application, self._deadlines, index
                )
        except (OSError, RuntimeError) as error:
            self._spawn_at = uptime() + RESPAWN_SECONDS
            self._on_error(error, None)

    def _give_next_task(self, runner: RunnerHandle) -> None:
        while (
            self.queue
            and runner.is_ready
            and not runner.claimed
            and not self._deadlines.is_stopping
        ):
            claimed, now = self.queue.popleft(), uptime()
            claimed.began_at = now
            if claimed.stop_cause or now >= claimed.lease_end:
                self.to_put_back.append(claimed)
                continue
            runner.claimed = claimed
            self._share_limits(runner, claimed)
            runner.stream.send("run", task=claimed.task)

    def _share_limits(self, runner: RunnerHandle, claimed: ClaimedTask) -> None:
        stop_at = min(claimed.timeout_at, claimed.stopped_at)
        kill_at = min(claimed.lease_end, stop_at + self._kill_after)
        self._deadlines.set_limits(runner.index, min(claimed.lease_end, stop_at), kill_at)

    def _enforce(self, runner: RunnerHandle, claimed: ClaimedTask, now: float) -> None:
        claimed.stop_if_past_limit(now)
        self._share_limits(runner, claimed)
        if now >= min(claimed.lease_end, claimed.stopped_at + self._kill_after):
            runner.send_signal(signal.SIGKILL)
        elif claimed.stop_cause and runner.is_ready:
            runner.send_signal(signal.SIGTERM)
        # A process that has been signalled is given no other task.
        runner.is_ready = not (claimed.stop_cause and self._application)

    def _receive_from(self, runner: RunnerHandle, is_last: bool = False) -> None:
        runner.stream.flush()
        messages: list[Message] = []
        with suppress(ValueError):  # A signal has cut a message short, so the task is stopping.
            messages = runner.stream.receive()
        for message in messages:
            claimed = runner.claimed
            if message["kind"] == "ready":
                runner.is_ready = self.wants_tasks = True
            elif claimed and message["kind"] == "ended":
                self._take_result(runner, claimed, message)
                is_last = is_last or not runner.is_ready
            elif claimed and message["run_id"] == claimed.task.run_id:
                if message["kind"] == "result":
                    claimed.handed_on = message["result"]
                else:
                    claimed.write(message["text"])
        if is_last or not runner.stream.is_open:
            self._remove_runner(runner)
        else:
            self._give_next_task(runner)

    def _take_result(self, runner: RunnerHandle, claimed: ClaimedTask, message: Message) -> None:
        self._deadlines.set_limits(runner.index, math.inf, math.inf)
        claimed.stop_if_past_limit(message["ended_at"])
        runner.claimed = None
        self._end(runner, claimed, Outcome(*message["outcome"]), message["ended_at"])
        seconds = message["ended_at"] - message["began_at"]
        self._usual_seconds += (seconds - self._usual_seconds) / 20
        if self._usual_seconds < QUICK_SECONDS:
            fitting = self._size * BATCH_SECONDS / max(self._usual_seconds, 1e-6)
            self.batch = int(min(self.batch + 1, fitting, LARGEST_BATCH))
        else:
            self.batch = 0

    def _remove_runner(self, runner: RunnerHandle) -> None:
        del self._runners[runner.index]
        status, now = runner.close(), uptime()
        how = f"signal {-status}: {signal.strsignal(-status)}" if status < 0 else f"exit {status}"
        error = CicadaError(f"The task's process ended by {how}")
        if claimed := runner.claimed:
            claimed.stop_if_past_limit(now)
            if not claimed.stop_cause:
                claimed.write(f"{error}\n")
                self._on_error(error, claimed)
            self._end(runner, claimed, Outcome("failed", status or 1, str(error)), now)
        elif status != -signal.SIGKILL:
            self._spawn_at = now + RESPAWN_SECONDS
            self._on_error(CicadaError(f"A process for tasks ended by {how}"), None)

    def _end(
        self, runner: RunnerHandle, claimed: ClaimedTask, outcome: Outcome, now: float
    ) -> None:
        claimed.end(outcome, now)
        if claimed.stop_cause and claimed.outcome:
            self._on_error(PreemptedError(claimed.outcome.detail or ""), claimed)
        if claimed.stop_cause and runner.pid:
            runner.is_ready = False  # Its process is killed with the rest.
            self._dying[claimed] = StoppedTree(claimed.task.run_id)
            self._dying[claimed].add_main(runner.pid, None)
            self._look_at = self._tend_at = now
        else:
            self._add_ended(claimed)

    def _add_ended(self, claimed: ClaimedTask) -> None:
        self.ended.append(claimed)
        self.wants_tasks = self.wants_tasks or not self.queue

    def _kill_what_is_left(self, now: float) -> None:
        table = ProcessTable()
        for claimed, tree in list(self._dying.items()):
            if tree.signal(table, [signal.SIGKILL]):
                claimed.survivors = tree.survivors or claimed.survivors
            else:
                del self._dying[claimed]
                claimed.end(None, now)
                self._add_ended(claimed)
        if all(claimed.survivors for claimed in self._dying):
            self._look_at = now + SURVIVOR_LOOK_SECONDS
