"""Many jobs due at one tick, under schedulers that are already running: time to the last start."""

import subprocess
import time
from statistics import median

import yaml

from tests.bench.bench import (
    allow_many_files,
    race_figure,
    ratio_figure,
    scaled,
    unmeasured_figure,
)
from tests.bench.peers import why_not_installed
from tests.bench.starts import JOB, add_jobs, seconds_to_last_start, start_floor
from tests.bench.ticks import check_ready, coming_tick, start_agent_for_tick
from tests.support.waiting import wait_until
from tests.support.wise import peer_python

JOBS = scaled(1000)
REPEATS = 5
MOST = 1.2
CRONSTABLE = ("cronstable==1.2.72", "uvloop")


def measure(bench):
    obstacle = why_not_installed(cronstable_python)
    sides = [floor_seconds, our_seconds, *([] if obstacle else [cronstable_seconds])]
    repeats = [[seconds_of(bench) for seconds_of in sides] for _ in range(REPEATS)]
    floor, ours, *theirs = map(median, zip(*repeats, strict=True))
    work, beside = f"{JOBS:,} jobs under run_agent: tick to last start", "  the same"
    return [
        ratio_figure(work, ours, floor, "waiting floor", MOST),
        unmeasured_figure(beside, "cronstable", obstacle)
        if obstacle
        else race_figure(beside, ours, *theirs, "cronstable"),
    ]


def floor_seconds(bench):
    with bench.fleet() as fleet:
        env, tick = fleet.node().env, coming_tick(setup_seconds=1)
        return seconds_to_last_start(
            fleet, JOBS, lambda: start_floor(fleet, env, JOBS, tick), since=tick.timestamp()
        )


def our_seconds(bench):
    with bench.fleet() as fleet:
        node = fleet.node()
        add_jobs(fleet, node, JOBS, "@manual")
        tick = start_agent_for_tick(fleet, node)
        seconds = seconds_to_last_start(
            fleet, JOBS, lambda: check_ready(tick), since=tick.timestamp()
        )
        on_time = "SELECT count(*) FROM schedule_log WHERE scheduled_for = %s AND start_time >= %s"
        assert fleet.value(on_time, tick, tick) == JOBS
        return seconds


def cronstable_python():
    return peer_python("cronstable", *CRONSTABLE)


def cronstable_seconds(bench):
    """With its defaults, under which it keeps no state and listens on no port."""
    allow_many_files()  # It keeps a pipe for each job.
    with bench.fleet() as fleet:
        env, config, log = fleet.node().env, fleet.folder / "jobs.yaml", fleet.folder / "log"
        command = [cronstable_python(), "-m", "cronstable", "--config", config]

        # Reading so many jobs takes it a while, so a trial says how far off the tick must be.
        config.write_text(cronstable_config(coming_tick()))
        began = time.monotonic()
        subprocess.run([*command, "--validate-config"], env=env, capture_output=True, check=True)
        tick = coming_tick(setup_seconds=1 + 2 * (time.monotonic() - began))
        config.write_text(cronstable_config(tick))

        def start():
            with open(log, "w") as file:
                fleet.popen(command, env, stdout=file, stderr=file)
            wait_until(lambda: f"({JOBS} jobs)" in log.read_text(), "cronstable to read its jobs")
            check_ready(tick)

        return seconds_to_last_start(fleet, JOBS, start, since=tick.timestamp())


def cronstable_config(tick):
    schedule = f"{tick.second} {tick.minute} {tick.hour} * * * *"
    jobs = [
        {"name": f"job-{number}", "schedule": schedule, "command": ["/bin/sh", "-c", JOB % number]}
        for number in range(JOBS)
    ]
    return yaml.safe_dump({"jobs": jobs})
