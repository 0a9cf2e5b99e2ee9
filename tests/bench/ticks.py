"""A real tick a few seconds from now, for schedulers that are already running and wait for it."""

import math
import os
import time
from datetime import UTC, datetime

from tests.support.waiting import wait_until

SETUP_SECONDS = 4
# A scheduler must have been at rest for this long when the tick comes.
REST_SECONDS = 1


def coming_tick(setup_seconds=SETUP_SECONDS):
    """The first whole second that leaves time to set up, and then to rest."""
    os.sync()
    return datetime.fromtimestamp(math.ceil(time.time() + setup_seconds + REST_SECONDS), UTC)


def check_ready(tick):
    assert time.time() < tick.timestamp() - REST_SECONDS, "setting up took until the tick"


def start_agent_for_tick(fleet, node):
    """Starts `run_agent`, and gives each schedule that is not a step its first tick a few
    seconds from now. Returns that tick, once the agent knows of it."""
    node.start_resident("--log_file", fleet.folder / "log")
    tick = coming_tick()
    fleet.sql(
        "UPDATE schedules SET first_run_date = %s, interval_mask = 'every 1d'"
        " WHERE run_after IS NULL",
        tick,
    )
    is_known = "SELECT every(next_tick IS NOT DISTINCT FROM %s) FROM schedule_cursors"
    wait_until(lambda: fleet.value(is_known, tick), "the agent to read the schedules")
    assert not fleet.sql("SELECT 1 FROM active_runs"), "a run was claimed before its tick"
    check_ready(tick)
    return tick
