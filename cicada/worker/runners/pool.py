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
from cicada.system.channel import Message
from cicada.system.clock import uptime
from cicada.system.portable import memory_file
from cicada.system.processes import ProcessTable
from cicada.worker.claimed_task import Holding
from cicada.worker.loading import Application
from cicada.worker.router import Router
from cicada.worker.runners import deadlines as board
from cicada.worker.runners.deadlines import Board
from cicada.worker.runners.handle import Hand
from cicada.worker.task import Outcome

TEND_SECONDS = 0.1
RESPAWN_SECONDS = 1.0
EXIT_SECONDS = 2.0
# A burst of quick tasks is taken in batches, or each would cost its own commits.
QUICK_SECONDS = 0.01
BATCH_SECONDS = 0.2
LARGEST_BATCH = 500
# One that has waited this long for a runner goes back to the other workers.
PUT_BACK_SECONDS = 0.5


class Pool:
    def __init__(
        self,
        router: Router,
        application: Application | None,
        size: int,
        kill_after: float,
        on_error: Callable[[BaseException, Holding | None], None],
    ) -> None:
        self._router = router
        self._application = application
        self._size = size
        self._kill_after = kill_after
        self._on_error = on_error
        self._board = Board.create(memory_file("cicada-board"), size)
        self._guard: subprocess.Popen[bytes] | None = None
        self._hands: dict[int, Hand] = {}
        # No overlap: a stopped task keeps its slot until all that it started is dead.
        self._dying: dict[Holding, StoppedTree] = {}
        self._look_at = 0.0
        self._tend_at = self._spawn_at = self._usual_seconds = 0.0
        self.queue: deque[Holding] = deque()
        self.ended: list[Holding] = []
        self.unwanted: list[Holding] = []
        # How many tasks it may take beyond those that can begin at once.
        self.batch = 0
        # A runner has come free, with nothing to give it.
        self.is_hungry = False

    @property
    def going(self) -> list[Holding]:
        return [*(hand.holding for hand in self._hands.values() if hand.holding), *self._dying]

    @property
    def held(self) -> list[Holding]:
        return [*self.going, *self.queue, *self.ended, *self.unwanted]

    @property
    def room(self) -> int:
        return sum(hand.is_ready and not hand.holding for hand in self._hands.values())

    @property
    def process_ids(self) -> list[int]:
        return [each.pid for each in (*self._hands.values(), self._guard) if each and each.pid]

    def dead_by(self, holding: Holding) -> float:
        """When its timeout has surely ended it, with room for a slow kill."""
        is_killable = self._application and not holding.survivors
        return holding.timeout_at + self._kill_after + 5 if is_killable else math.inf

    def add(self, holdings: list[Holding]) -> None:
        self.queue += holdings
        self.tend()

    def announce_stop(self) -> None:
        self._board.announce_stop()

    def wait(self, descriptors: dict[int, int], seconds: float) -> bool:
        """Serves the runners once. True if one of these descriptors has its event."""
        poller = select.poll()
        for descriptor, event in descriptors.items():
            poller.register(descriptor, event)
        hands = {hand.channel.fileno(): hand for hand in self._hands.values()}
        for descriptor, hand in hands.items():
            poller.register(descriptor, select.POLLIN | select.POLLOUT * hand.channel.has_unsent)
        events = dict(poller.poll(max(0, min(seconds, self._tend_at - uptime())) * 1000))
        for descriptor in events.keys() & hands.keys():
            self._hear(hands[descriptor])
        if uptime() >= self._tend_at:
            self.tend()
        return not events.keys().isdisjoint(descriptors)

    def tend(self) -> None:
        now = uptime()
        self._tend_at = now + TEND_SECONDS
        for hand in list(self._hands.values()):
            if hand.has_exited:
                self._hear(hand, is_last=True)
            elif hand.holding:
                self._enforce(hand, hand.holding, now)
            else:
                self._feed(hand)
        if self._dying and now >= self._look_at:
            self._kill_what_is_left(now)
        while self.queue and (
            self._board.is_stopping or now > self.queue[0].taken_at + PUT_BACK_SECONDS
        ):
            self.unwanted.append(self.queue.popleft())
            self.batch = 0
        if now >= self._spawn_at and not self._board.is_stopping:
            self._spawn()

    def close(self) -> None:
        # A process that is hung up on exits by itself, and so runs its exit handlers.
        for hand in self._hands.values():
            hand.channel.close()
        deadline = uptime() + (EXIT_SECONDS if self._application else 0)
        for hand in self._hands.values():
            while uptime() < deadline and not hand.has_exited:
                time.sleep(0.01)
            hand.close()
        if self._guard:
            self._guard.communicate()
        os.close(self._board.descriptor)

    def _spawn(self) -> None:
        try:
            if self._application and (self._guard is None or self._guard.poll() is not None):
                self._guard = subprocess.Popen(
                    [sys.executable, "-IS", board.__file__, str(self._board.descriptor)],
                    stdin=subprocess.PIPE,
                    pass_fds=[self._board.descriptor],
                    start_new_session=True,
                )
            for seat in set(range(self._size)) - self._hands.keys():
                self._hands[seat] = Hand(self._router, self._application, self._board, seat)
        except (OSError, RuntimeError) as error:
            self._spawn_at = uptime() + RESPAWN_SECONDS
            self._on_error(error, None)

    def _feed(self, hand: Hand) -> None:
        while self.queue and hand.is_ready and not hand.holding and not self._board.is_stopping:
            holding, now = self.queue.popleft(), uptime()
            holding.began_at = now
            if holding.stop_cause or now >= holding.lease_end:
                self.unwanted.append(holding)
                continue
            hand.holding = holding
            self._post(hand, holding)
            hand.channel.send("run", task=holding.task)

    def _post(self, hand: Hand, holding: Holding) -> None:
        stop_at = min(holding.timeout_at, holding.stopped_at)
        kill_at = min(holding.lease_end, stop_at + self._kill_after)
        self._board.post(hand.seat, min(holding.lease_end, stop_at), kill_at)

    def _enforce(self, hand: Hand, holding: Holding, now: float) -> None:
        holding.note_limits(now)
        self._post(hand, holding)
        if now >= min(holding.lease_end, holding.stopped_at + self._kill_after):
            hand.send_signal(signal.SIGKILL)
        elif holding.stop_cause and hand.is_ready:
            hand.send_signal(signal.SIGTERM)
        # A process that has been signalled is given no other task.
        hand.is_ready = not (holding.stop_cause and self._application)

    def _hear(self, hand: Hand, is_last: bool = False) -> None:
        hand.channel.flush()
        messages: list[Message] = []
        with suppress(ValueError):  # A signal has cut a message short, so the task is stopping.
            messages = hand.channel.receive()
        for message in messages:
            holding = hand.holding
            if message["kind"] == "ready":
                hand.is_ready = self.is_hungry = True
            elif holding and message["kind"] == "ended":
                self._take_result(hand, holding, message)
                is_last = is_last or not hand.is_ready
            elif holding and message["run_id"] == holding.task.run_id:
                holding.write(message["text"])
        if is_last or not hand.channel.is_open:
            self._bury(hand)
        else:
            self._feed(hand)

    def _take_result(self, hand: Hand, holding: Holding, message: Message) -> None:
        self._board.post(hand.seat, math.inf, math.inf)
        holding.note_limits(message["ended_at"])
        hand.holding = None
        self._end(hand, holding, Outcome(*message["outcome"]), message["ended_at"])
        seconds = message["ended_at"] - message["began_at"]
        self._usual_seconds += (seconds - self._usual_seconds) / 20
        if self._usual_seconds < QUICK_SECONDS:
            fitting = self._size * BATCH_SECONDS / max(self._usual_seconds, 1e-6)
            self.batch = int(min(self.batch + 1, fitting, LARGEST_BATCH))
        else:
            self.batch = 0

    def _bury(self, hand: Hand) -> None:
        del self._hands[hand.seat]
        status, now = hand.close(), uptime()
        how = f"signal {-status}: {signal.strsignal(-status)}" if status < 0 else f"exit {status}"
        error = CicadaError(f"The task's process ended by {how}")
        if holding := hand.holding:
            holding.note_limits(now)
            if not holding.stop_cause:
                holding.write(f"{error}\n")
                self._on_error(error, holding)
            self._end(hand, holding, Outcome("failed", status or 1, str(error)), now)
        elif status != -signal.SIGKILL:
            self._spawn_at = now + RESPAWN_SECONDS
            self._on_error(CicadaError(f"A process for tasks ended by {how}"), None)

    def _end(self, hand: Hand, holding: Holding, outcome: Outcome, now: float) -> None:
        holding.end(outcome, now)
        if holding.stop_cause and holding.outcome:
            self._on_error(PreemptedError(holding.outcome.detail), holding)
        if holding.stop_cause and hand.pid:
            hand.is_ready = False  # Its process is killed with the rest.
            self._dying[holding] = StoppedTree(holding.task.run_id)
            self._dying[holding].add_main(hand.pid, None)
            self._look_at = self._tend_at = now
        else:
            self._add_ended(holding)

    def _add_ended(self, holding: Holding) -> None:
        self.ended.append(holding)
        self.is_hungry = self.is_hungry or not self.queue

    def _kill_what_is_left(self, now: float) -> None:
        table = ProcessTable()
        for holding, tree in list(self._dying.items()):
            if tree.signal(table, [signal.SIGKILL]):
                holding.survivors = tree.survivors or holding.survivors
            else:
                del self._dying[holding]
                holding.end(None, now)
                self._add_ended(holding)
        if all(holding.survivors for holding in self._dying):
            self._look_at = now + SURVIVOR_LOOK_SECONDS
