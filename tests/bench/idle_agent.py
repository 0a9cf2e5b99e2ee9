"""The CPU that `run_agent` uses while nothing is due."""

import time
from pathlib import Path

from tests.bench.bench import Figure
from tests.support.waiting import wait_until

SCHEDULES = 20
SECONDS = 30


def measure(bench):
    with bench.fleet() as fleet:
        node = fleet.node()
        for number in range(SCHEDULES):
            node.add(f"job-{number}", interval_mask="0 0 29 2 *", is_enabled=1)
        agent = node.start_resident()
        node.settle()
        wait_until(lambda: not node.keeper(), "the node to be idle")
        before = cpu_seconds(agent.pid)
        time.sleep(SECONDS)
        share = (cpu_seconds(agent.pid) - before) / SECONDS
    return [Figure("An idle run_agent", f"{share:.2%} of a core", "", "under 0.5%", share < 0.005)]


def cpu_seconds(pid):
    """In nanoseconds there, where /proc/PID/stat counts hundredths."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
