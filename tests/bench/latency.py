"""How soon a job starts after its tick or its request, and how soon a gap is accounted for."""

import time
from datetime import datetime, timedelta
from statistics import quantiles

from tests.bench.bench import Figure, duration
from tests.support.fleet import finish
from tests.support.waiting import wait_until

SCHEDULES = 20
SECONDS = 30
REQUESTS = 20
# The first ticks find the agent still starting.
WARM_UP_SECONDS = 2


def measure(bench):
    return [
        figure("Tick to job start, 99th percentile", tick_seconds(bench), 0.05),
        figure("Adhoc request to job start, slowest", request_seconds(bench), 0.1),
        month_figure(bench),
    ]


def figure(work, seconds, most):
    return Figure(work, duration(seconds), "", f"at most {duration(most)}", seconds <= most)


def tick_seconds(bench):
    with bench.fleet() as fleet:
        node = fleet.node()
        for number in range(SCHEDULES):
            node.add(f"job-{number}", interval_mask="every 1s", is_enabled=1)
        fleet.sql("UPDATE schedules SET exec_command = 'date', parameters = '+%s.%N'")
        agent = node.start_resident("--log_file", fleet.folder / "log")
        time.sleep(WARM_UP_SECONDS + SECONDS)
        agent.terminate()
        finish(agent)
        runs = fleet.runs()[SCHEDULES * WARM_UP_SECONDS :]
        waits = [float(fleet.output(run)) - run.scheduled_for.timestamp() for run in runs]
        return quantiles(waits, n=100)[98]


def request_seconds(bench):
    with bench.fleet() as fleet, fleet.connect() as person:
        node = fleet.node()
        node.add("job", exec_command="date", parameters="+%s.%N")
        node.start_resident()
        node.settle()
        person.autocommit = True
        waits = []
        for count in range(1, REQUESTS + 1):
            wait_until(lambda: not node.keeper(), "the node to be idle")
            asked_at = time.time()
            person.cursor().execute(
                "UPDATE schedules SET adhoc_execute = 1 WHERE schedule_id = 'job'"
            )
            time.sleep(0.3)  # Looking would take from what is measured.
            waits.append(float(fleet.output(fleet.ended("job", count))) - asked_at)
        return max(waits)


def month_figure(bench):
    with bench.fleet() as fleet:
        node = fleet.node()
        end = datetime.fromisoformat("2020-01-31T00:00Z")
        node.add("job", interval_mask="every 1s", is_enabled=1, last_run_date=end)
        fleet.backdate("job", end - timedelta(days=30))
        began = time.perf_counter()
        node.run_pass()
        seconds, rows = time.perf_counter() - began, len(fleet.skips("job"))
    return Figure(
        "A missed month of `every 1s`",
        f"{duration(seconds)}, rows: {rows}",
        "",
        "at most 1 s, one row",
        seconds <= 1 and rows == 1,
    )
