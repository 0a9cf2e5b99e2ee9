"""A seeded plan of faults, each on its own thread so that they overlap."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import cycle, product

import psutil

from tests.chaos import network
from tests.chaos.evidence import SKEW_SECONDS, Fault
from tests.chaos.workload import deal

# From well within a lease to past the 10 s after which a pass kills a frozen agent.
DURATIONS = [0.5, 1, 2, 3, 5, 8, 13]
LONGEST_OUTAGE_SECONDS = 8
SHORTEST_REBOOT_SECONDS = 2
# For a new agent to give up on the database, and go by its own clock.
OFFLINE_START_SECONDS = 4


class Faults:
    def __init__(self, nodes, databases):
        # Only those that found their target.
        self.inflicted = []
        self._nodes = nodes
        self._databases = databases
        self._database_turn = threading.Lock()
        self._wrong_clocks = cycle(product([SKEW_SECONDS, -SKEW_SECONDS], [False, True]))
        self._node_faults = {
            "kill_agent": partial(self._kill, ["agent"]),
            "kill_keeper": partial(self._kill, ["keeper"]),
            "kill_both": partial(self._kill, ["agent", "keeper"]),
            "stop_agent": partial(self._freeze, ["agent"]),
            "stop_keeper": partial(self._freeze, ["keeper"]),
            "stop_both": partial(self._freeze, ["agent", "keeper"]),
            "node_death": self._cut_power,
            "partition": self._partition,
            "requests_dropped": partial(self._partition, answers=False),
            "answers_dropped": partial(self._partition, requests=False),
            "clock_skew": self._skew,
            "offline_reboot": self._reboot_offline,
        }
        self._database_faults = {
            "database_crash": databases.restart_primary,
            "failover": databases.fail_over,
        }

    def inflict(self, random, count, since, until):
        """Returns once the last has healed."""
        node_kinds = deal(random, list(self._node_faults))
        database_kinds = deal(random, list(self._database_faults))
        durations = deal(random, DURATIONS)
        outages = max(2, count // 20)
        plan = [
            (
                since + (until - since) * (slot + random.random()) / slots,
                kind,
                node,
                next(durations),
            )
            for slots, kinds, nodes in (
                (count - outages, node_kinds, self._nodes),
                (outages, database_kinds, [None]),
            )
            for slot, kind, node in ((n, next(kinds), random.choice(nodes)) for n in range(slots))
        ]
        with ThreadPoolExecutor(count) as threads:
            outcomes = []
            for at, *fault in sorted(plan, key=lambda each: each[0]):
                time.sleep(max(0, at - time.time()))
                outcomes.append(threads.submit(self._inflict_one, *fault))
            for outcome in outcomes:
                outcome.result()

    def _inflict_one(self, kind, node, seconds):
        if node:
            start = self._node_faults[kind](node, seconds)
        else:
            start = self._take_database_away(self._database_faults[kind], seconds)
        if start:
            self.inflicted.append(Fault(kind, node and node.number, start, time.time()))

    # Each of these returns when it struck, or None if it had no target.

    def _kill(self, roles, node, _):
        targets = _find(roles, node)
        return time.time() if _apply(psutil.Process.kill, targets) else None

    def _freeze(self, roles, node, seconds):
        targets, start = _find(roles, node), time.time()
        if not _apply(psutil.Process.suspend, targets):
            return None
        time.sleep(seconds)
        _apply(psutil.Process.resume, targets)
        return start

    def _cut_power(self, node, seconds):
        # Cut off first, since a dead machine does not close its connections.
        with node.power:
            with network.partition(node.number):
                node.die()
                start = time.time()
                time.sleep(max(seconds, SHORTEST_REBOOT_SECONDS))
            node.boot()
        return start

    def _partition(self, node, seconds, **directions):
        start = time.time()
        with network.partition(node.number, **directions):
            time.sleep(seconds)
        return start

    def _skew(self, node, seconds):
        start = time.time()
        for skew in (SKEW_SECONDS, -SKEW_SECONDS):
            node.clock.set(skew)
            time.sleep(1 + seconds)
        node.clock.set(0)
        return start

    def _reboot_offline(self, node, seconds):
        """It comes up cut off, with a wrong clock that is put right before or after the network."""
        start = time.time()
        skew, is_set_first = next(self._wrong_clocks)
        with network.partition(node.number):
            node.clock.set(skew)
            self._inflict_one("node_death", node, 0)
            time.sleep(OFFLINE_START_SECONDS + seconds / 2)
            if is_set_first:
                node.clock.set(0)
            time.sleep(seconds / 2)
        node.clock.set(0)
        return start

    def _take_database_away(self, recover, seconds):
        with self._database_turn:
            start = time.time()
            self._databases.kill_primary()
            time.sleep(min(seconds, LONGEST_OUTAGE_SECONDS))
            recover()
        return start


def _find(roles, node):
    """All of them or none, so that a fault is what its name says."""
    processes = [node.process(role) for role in roles]
    return processes if all(processes) else []


def _apply(action, processes):
    """True if the last of them was there to be hit."""
    was_hit = False
    for process in processes:
        was_hit = False
        with suppress(psutil.NoSuchProcess):
            action(process)
            was_hit = True
    return was_hit
