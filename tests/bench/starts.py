"""The job that every scheduler is given in a burst, and the time until all of them have started."""

import json
import os
import sys
import time
from pathlib import Path

# The time of the file that a job makes is its start. Little else is as light on the machine.
JOB = ": >starts/%s; exec sleep 600"
PATIENCE_SECONDS = 180


def add_jobs(fleet, node, jobs, mask):
    fleet.sql(
        "INSERT INTO schedules (schedule_id, server_id, interval_mask, exec_command, parameters,"
        " is_enabled) SELECT 'job-' || n, %s, %s, '/bin/sh', format(%s, n), 1"
        " FROM generate_series(1, %s) n",
        *(node.server_id, mask, f"-c '{JOB}'", jobs),
    )


def add_due_jobs(fleet, node, jobs, minutes_since_tick=1):
    add_jobs(fleet, node, jobs, "* * * * *")
    # As on any day after the first: the tick before was the last one accounted for.
    fleet.sql(
        "UPDATE schedule_cursors SET ticks_from = now() - interval '1 day', grace_minute = NULL,"
        " last_tick = date_trunc('minute', now()) - %s * interval '1 minute'",
        minutes_since_tick,
    )


def start_floor(fleet, env, jobs, tick=None):
    script = Path(__file__).with_name("floor.py")
    command = [sys.executable, "-P", script, json.dumps(fleet.settings), str(jobs), JOB]
    return fleet.popen([*command, str(tick.timestamp())] if tick else command, env, stderr=None)


def seconds_to_last_start(fleet, jobs, begin, since=None, count_failures=lambda: 0):
    """Counted from the call of `begin`, unless `since` is another time."""
    starts = fleet.folder / "starts"
    starts.mkdir()
    os.sync()
    began = since or time.time()
    begin()
    # Seldom, so that looking takes nothing from what is measured.
    while (count := len(os.listdir(starts))) + count_failures() < jobs:
        assert time.time() < began + PATIENCE_SECONDS, f"only {count} of {jobs} jobs started"
        time.sleep(0.5)
    times = [each.stat().st_mtime for each in starts.iterdir()]
    assert min(times) > began - 0.01, "a job started before the clock did"
    return max(times) - began
