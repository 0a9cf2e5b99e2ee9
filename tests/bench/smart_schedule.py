"""`smart_schedule` beside the genetic algorithm of Wise's Cicada, and the cost of a plan's load."""

import json
import subprocess
import time
from random import Random

from cicada.operations.load.load_change import load_change
from cicada.store.connection.database import Database
from cicada.store.queries import load
from tests.bench.bench import Figure, duration
from tests.support.wise import REQUIREMENT, peer_python, wise_command

SIZES = [5, 20, 60, 200]
SEEDS = [1, 2, 3]
STEPS = [5, 10, 15, 20, 30]
# Both results are scored by Wise's own function, from the masks that each left in the database.
SCORE = """
import json, sys
from types import SimpleNamespace
from cicada.lib.smart_scheduling.evaluation import evaluate_usage_and_peak
rows = json.load(sys.stdin)
schedules = [
    SimpleNamespace(
        frequency_is_supported=lambda: True,
        frequency_minutes=period,
        median_runtime_minutes=minutes,
    )
    for _, period, minutes in rows
]
print(int(evaluate_usage_and_peak([row[0] for row in rows], schedules)[1]))
"""


def measure(bench):
    return [*(compare(bench, size) for size in SIZES), large_change(bench)]


def compare(bench, size):
    results = [contest(bench, drawn_jobs(size, Random(seed)), seed) for seed in SEEDS]
    before, ours, our_times, theirs, their_times = zip(*results, strict=True)

    def summary(peaks, times):
        return f"peaks {', '.join(map(str, peaks))} in {duration(sum(times) / len(times))}"

    return Figure(
        f"smart_schedule, {size} schedules (from {', '.join(map(str, before))})",
        summary(ours, our_times),
        f"Wise's: {summary(theirs, their_times)}",
        "never higher, and faster",
        all(a <= b for a, b in zip(ours + our_times, theirs + their_times, strict=True)),
    )


def drawn_jobs(size, random):
    """Each is a mask, its period, and its minutes. As in life, most start on the hour."""
    jobs = []  # None is due after 23:00, as such a mask can crash the genetic algorithm.
    for _ in range(size):
        step, minute = random.choice(STEPS), random.choice([0, 0, 0, 15, 30])
        mask, period = random.choice(
            [
                (f"*/{step} * * * *", step),
                (f"{minute} * * * *", 60),
                (f"{minute} {random.choice([0, 1, 2, 2, 6, 22])} * * *", 1440),
            ]
        )
        jobs.append((mask, period, random.randint(1, min(period // 3, 90))))
    return jobs


def contest(bench, jobs, seed):
    with bench.fleet() as fleet:
        node = fleet.node()
        fill(fleet, [mask for mask, _, _ in jobs], [minutes for _, _, minutes in jobs])
        result = [score(fleet, jobs)]
        flags = ["smart_schedule", "optimise", "--server_id=1", f"--random_seed={seed}"]
        wise = wise_command(fleet.folder, fleet.settings)
        for start in (lambda: node.start(*flags), lambda: fleet.popen([*wise, *flags], node.env)):
            fleet.sql("UPDATE schedules SET smart_interval_mask = NULL")
            began = time.perf_counter()
            process = start()
            _, errors = process.communicate()
            seconds = time.perf_counter() - began
            assert process.returncode == 0, errors
            result += [score(fleet, jobs), seconds]
    return result


def fill(fleet, masks, minutes, nodes=1, runs=3):
    fleet.sql(
        "INSERT INTO schedules (schedule_id, server_id, is_enabled, interval_mask, exec_command)"
        " SELECT n, 1 + n %% %s, 1, mask, 'true' FROM unnest(%s) WITH ORDINALITY AS job (mask, n);"
        "INSERT INTO schedule_log (server_id, schedule_id, full_command, start_time, end_time,"
        " returncode, max_rss_bytes)"
        " SELECT 1, n, 'true', began, began + minutes * interval '1 min', 0, n * 1000"
        " FROM unnest(%s) WITH ORDINALITY AS job (minutes, n),"
        " (SELECT now() - generate_series(1, %s) * interval '1 day') AS runs (began); ANALYZE",
        *(nodes, masks, minutes, runs),
    )


def score(fleet, jobs):
    masks = fleet.sql(
        "SELECT coalesce(smart_interval_mask, interval_mask) FROM schedules"
        " ORDER BY schedule_id::integer"
    )
    rows = []
    for (mask,), (_, period, minutes) in zip(masks, jobs, strict=True):
        minute, hour = (
            int(f.replace("*", "0").split("/")[0].split("-")[0]) for f in mask.split()[:2]
        )
        rows.append((hour * 60 + minute, period, minutes))
    command = [peer_python("wise", REQUIREMENT), "-I", "-c", SCORE]
    return int(subprocess.check_output(command, input=json.dumps(rows), text=True))


def large_change(bench):
    random = Random(0)
    masks = [
        random.choice(
            [
                f"{random.randrange(60)} {random.randrange(24)} * * *",
                f"{random.randrange(60)} * * * *",
                f"*/{random.choice(STEPS)} * * * *",
                f"every {random.choice([1, 10, 90, 3600])}s",
            ]
        )
        for _ in range(10_000)
    ]
    with bench.fleet() as fleet, Database(fleet.settings) as database:
        for number in range(20):
            fleet.node(f"node-{number}")
        fill(fleet, masks, [random.randint(1, 20) for _ in masks], nodes=20, runs=20)
        before = load.timings(database)
        after = [each._replace(interval_mask=random.choice(masks)) for each in before]
        began = time.perf_counter()
        assert len(load_change(database, before, after)) == 20
        seconds = time.perf_counter() - began
    work = "Peak load before and after 10,000 changes"
    return Figure(work, duration(seconds), target="under 2 s", is_met=seconds < 2)
