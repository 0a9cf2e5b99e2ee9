"""How long after its lease a dead node's run starts again on another."""

import time

from tests.bench.bench import Figure, duration
from tests.support.fleet import kill
from tests.support.pools import IN_POOL, make_pool
from tests.support.waiting import wait_until

LEASE_SECONDS = 6
MOST_SECONDS = 5
ROUNDS = 3


def measure(bench):
    figures = []
    for poll_interval in ("1s", "10s"):
        seconds = max(seconds_past_lease(bench, poll_interval) for _ in range(ROUNDS))
        work = f"Rerun past the lease's length, with a poll_interval of {poll_interval}"
        target = f"at most {MOST_SECONDS} s"
        figures.append(Figure(work, duration(seconds), "", target, seconds <= MOST_SECONDS))
    return figures


def seconds_past_lease(bench, poll_interval):
    with bench.fleet() as fleet:
        holder, heir = make_pool(fleet, 2, lease=f"{LEASE_SECONDS}s", poll_interval=poll_interval)
        heir.start_resident()
        heir.settle()
        gate = fleet.gate()
        fleet.sql("UPDATE servers SET max_jobs = 1")
        _, blocker = heir.hold("blocker")  # So that the job goes to the holder.
        holder.start_resident()
        holder.add_due("job", gate.script, on_lost="rerun", **IN_POOL)
        gate.wait_for()
        blocker.open()
        lease = "SELECT lease_until FROM active_runs WHERE schedule_id = 'job'"
        before = fleet.value(lease)
        wait_until(lambda: fleet.value(lease) != before, "a renewal")
        died_at = time.monotonic()
        kill(holder.agent(), holder.keeper())
        gate.wait_for(2)
        return time.monotonic() - died_at - LEASE_SECONDS
