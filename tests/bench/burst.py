"""Many jobs due at once on one node: time to the last start, memory and connections."""

import json
import os
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.bench.bench import Figure, ratio_figure
from tests.support.waiting import wait_until

JOBS = 1000
REPEATS = 5
# The time of the file that a job makes is its start. Little else is as light on the machine.
JOB = ": >starts/%s; exec sleep 600"


class Burst(NamedTuple):
    seconds: float
    memory: int
    connections: int


def measure(bench):
    floors, bursts = [], []
    for _ in range(REPEATS):
        floors.append(floor_seconds(bench, JOBS))
        bursts.append(burst(bench, JOBS))
    seconds = median(each.seconds for each in bursts)
    memory = max(each.memory for each in bursts) / 2**20
    connections = max(each.connections for each in bursts)
    return [
        ratio_figure(f"{JOBS:,} jobs due: last start", seconds, median(floors), "floor", 1.5),
        Figure("  agent and keeper (PSS)", f"{memory:.0f} MiB", "", "at most 70 MiB", memory <= 70),
        Figure("  connections", str(connections), "", "1", connections == 1),
    ]


def floor_seconds(bench, jobs):
    with bench.fleet() as fleet:
        script = Path(__file__).with_name("floor.py")
        command = [sys.executable, "-P", script, json.dumps(fleet.settings), str(jobs), JOB]
        env = fleet.node().env
        return seconds_to_last_start(fleet, jobs, lambda: fleet.popen(command, env))


def burst(bench, jobs):
    with bench.fleet() as fleet:
        node = fleet.node()
        add_due_jobs(fleet, node, jobs)
        seconds = seconds_to_last_start(fleet, jobs, node.start)
        wait_until(lambda: fleet.value("SELECT bool_and(is_launched) FROM active_runs"))
        assert fleet.value("SELECT count(*) FROM schedule_log WHERE status = 'running'") == jobs
        connections = fleet.value(
            "SELECT count(*) FROM pg_stat_activity"
            " WHERE datname = current_database() AND application_name = 'cicada'"
        )
        memory = sum(each.memory_full_info().pss for each in (node.agent(), node.keeper()))
        return Burst(seconds, memory, connections)


def add_due_jobs(fleet, node, jobs):
    fleet.sql(
        "INSERT INTO schedules (schedule_id, server_id, interval_mask, exec_command, parameters,"
        " is_enabled) SELECT 'job-' || n, %s, '* * * * *', '/bin/sh', format(%s, n), 1"
        " FROM generate_series(1, %s) n",
        node.server_id,
        f"-c '{JOB}'",
        jobs,
    )
    # As on any day after the first: the tick before was the last one accounted for.
    fleet.sql(
        "UPDATE schedule_cursors SET ticks_from = now() - interval '1 day', grace_minute = NULL,"
        " last_tick = date_trunc('minute', now()) - interval '1 minute'"
    )


def seconds_to_last_start(fleet, jobs, begin):
    starts = fleet.folder / "starts"
    starts.mkdir()
    os.sync()
    began = time.time()
    begin()
    # Seldom, so that looking takes nothing from what is measured.
    while len(os.listdir(starts)) < jobs:
        assert time.time() < began + 120, "the jobs did not all start"
        time.sleep(0.5)
    return max(each.stat().st_mtime for each in starts.iterdir()) - began
