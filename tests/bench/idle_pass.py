"""A pass with nothing due, beside the same pass of Wise's Cicada on the same tables."""

import socket
import time
from statistics import median

from tests.bench.bench import ratio_figure
from tests.support.fleet import finish
from tests.support.wise import wise_command

SCHEDULES = 20
REPEATS = 20


def measure(bench):
    with bench.fleet() as fleet:
        node = fleet.node(socket.gethostname().partition(".")[0])
        for number in range(SCHEDULES):
            node.add(f"job-{number}", interval_mask="0 0 29 2 *", is_enabled=1)
        wise = [*wise_command(fleet.folder, fleet.settings), "exec_server_schedules"]
        pairs = [
            (seconds_of(node.start), seconds_of(lambda: fleet.popen(wise, node.env)))
            for _ in range(REPEATS)
        ]
        assert not fleet.runs()
    ours, theirs = map(median, zip(*pairs, strict=True))
    return [ratio_figure("A pass with nothing due", ours, theirs, "Wise's", 0.5)]


def seconds_of(start):
    began = time.perf_counter()
    finish(start())
    return time.perf_counter() - began
