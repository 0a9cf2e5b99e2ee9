"""A chain of steps that do nothing, below a real tick: the time from each start to the next."""

import time
from itertools import pairwise
from statistics import median

from tests.bench import airflow
from tests.bench.bench import Figure, scaled, unmeasured_figure
from tests.bench.peers import why_not_installed
from tests.bench.ticks import start_agent_for_tick
from tests.support.waiting import PATIENCE_SECONDS

STEPS = scaled(100)
# Airflow takes about a second a step.
AIRFLOW_STEPS = scaled(30)
REPEATS = 5
MOST_SECONDS = 0.008


def measure(bench):
    ours = median(seconds_a_step(bench) for _ in range(REPEATS))
    work = f"A chain of {STEPS} steps under run_agent: each step"
    target = f"at most {MOST_SECONDS * 1000:g} ms"
    return [
        Figure(work, f"{ours * 1000:.1f} ms", "", target, ours <= MOST_SECONDS),
        airflow_figure(bench, ours),
    ]


def airflow_figure(bench, ours):
    work, peer = "  the same", f"Airflow, on {AIRFLOW_STEPS} steps"
    if obstacle := why_not_installed(airflow.python):
        return unmeasured_figure(work, peer, obstacle)
    theirs = airflow.seconds_a_step(bench, AIRFLOW_STEPS)
    result = f"{ours * 1000:.1f} ms ({ours / theirs:.3f} x)"
    return Figure(work, result, f"{peer}: {theirs * 1000:,.0f} ms", "ahead", ours < theirs)


def seconds_a_step(bench):
    with bench.fleet() as fleet:
        node = fleet.node()
        names = ["head", *(f"step-{number}" for number in range(1, STEPS + 1))]
        job = {"server_id": node.server_id, "exec_command": "true", "is_enabled": 1}
        fleet.insert("head", interval_mask="@manual", **job)
        for upstream, step in pairwise(names):
            fleet.insert(step, run_after=[upstream], **job)
        tick = start_agent_for_tick(fleet, node)
        # Late and seldom, so that looking takes nothing from what is measured.
        time.sleep(tick.timestamp() + 2 * STEPS * MOST_SECONDS - time.time())
        while not any(run.end_time for run in fleet.runs(names[-1])):
            assert time.time() < tick.timestamp() + PATIENCE_SECONDS, "the chain did not end"
            time.sleep(1)
        runs = fleet.runs()
        assert [run.schedule_id for run in runs] == names
        assert {(run.status, run.scheduled_for) for run in runs} == {("succeeded", tick)}
        return (runs[-1].start_time - runs[0].start_time).total_seconds() / STEPS
