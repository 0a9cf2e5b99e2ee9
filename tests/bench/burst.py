"""Many jobs due at once on one node: time to the last start, memory and connections."""

from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.bench import peers
from tests.bench.bench import (
    MIB,
    SCALE,
    Figure,
    race_figure,
    ratio_figure,
    scaled,
    unmeasured_figure,
)
from tests.bench.chart import OURS, bar_chart
from tests.bench.starts import add_due_jobs, seconds_to_last_start, start_floor
from tests.support.waiting import wait_until
from tests.support.wise import wise_python

JOBS = scaled(1000)
MANY_JOBS = 5 * JOBS
# Wise's Cicada keeps a Python process of about 35 MiB for each job.
FEW_JOBS = scaled(100)
REPEATS = 5
MANY_REPEATS = 3
MOST_GROWTH = 5.5
CHART = Path(__file__).parents[2] / "docs" / "peers.svg"


class Burst(NamedTuple):
    seconds: float
    mebibytes: float
    connections: int


def measure(bench):
    pairs = [(floor_seconds(bench, JOBS), burst(bench, JOBS)) for _ in range(REPEATS)]
    floor, ours = median(each for each, _ in pairs), summary(each for _, each in pairs)
    many = summary(burst(bench, MANY_JOBS) for _ in range(MANY_REPEATS))
    work, growth = f"{JOBS:,} jobs due: last start", many.mebibytes / ours.mebibytes
    return [
        *(ratio_figure(work, ours.seconds, floor, "floor", most) for most in (1.5, 1.25)),
        *(memory_figure(ours, most) for most in (70, 50)),
        connections_figure(ours),
        ratio_figure(
            f"{MANY_JOBS:,} jobs due: last start",
            *(many.seconds, ours.seconds, f"{JOBS:,} jobs", MOST_GROWTH),
        ),
        Figure(
            "  agent and keeper (PSS)",
            f"{many.mebibytes:.0f} MiB ({growth:.2f} x)",
            f"{JOBS:,} jobs: {ours.mebibytes:.0f} MiB",
            f"at most {MOST_GROWTH} x",
            growth <= MOST_GROWTH,
        ),
        connections_figure(many),
        *peer_figures(bench, ours.seconds, floor),
    ]


def summary(bursts):
    seconds, mebibytes, connections = zip(*bursts, strict=True)
    return Burst(median(seconds), max(mebibytes), max(connections))


def memory_figure(burst, most):
    size = burst.mebibytes
    return Figure(
        "  agent and keeper (PSS)", f"{size:.0f} MiB", "", f"at most {most} MiB", size <= most
    )


def connections_figure(burst):
    return Figure("  connections", str(burst.connections), "", "1", burst.connections == 1)


def peer_figures(bench, seconds, floor):
    figures, groups = [], {}

    def race(work, peer, obstacle, times, **others):
        if obstacle:
            figures.append(unmeasured_figure(work, peer, obstacle))
            return
        ours, theirs = times()
        groups[work] = others | {OURS: ours, peer: theirs}
        figures.append(race_figure(work, ours, theirs, peer))

    race(
        f"{JOBS:,} jobs, from the scheduler's start",
        "pgagent",
        peers.why_no_pgagent(),
        lambda: (seconds, peers.pgagent_seconds(JOBS)),
        **{"Spawn floor": floor},
    )
    race(
        f"{JOBS:,} jobs, from the minute mark",
        "Debian's cron",
        peers.why_no_cron(),
        lambda: (peers.ours_under_cron_seconds(bench, JOBS), peers.cron_seconds(bench, JOBS)),
    )
    race(
        f"Only {FEW_JOBS:,} jobs, as Wise's needs about 35 MiB for each",
        "Wise's Cicada",
        peers.why_not_installed(wise_python),
        lambda: (burst(bench, FEW_JOBS).seconds, peers.wise_seconds(FEW_JOBS)),
    )
    if len(groups) == len(figures) and SCALE == 1:
        CHART.write_text(bar_chart("Jobs due at once: time to the last start", groups))
    return figures


def floor_seconds(bench, jobs):
    with bench.fleet() as fleet:
        env = fleet.node().env
        return seconds_to_last_start(fleet, jobs, lambda: start_floor(fleet, env, jobs))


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
        return Burst(seconds, memory / MIB, connections)
