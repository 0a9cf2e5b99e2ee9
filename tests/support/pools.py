"""Pools of nodes, and checks on what became of a schedule's ticks."""

import shlex
from datetime import timedelta

from tests.support.waiting import wait_until

IN_POOL = {"server_id": None, "server_tags": ["pool"]}
SECOND = timedelta(seconds=1)


def tag(node, *tags):
    node.fleet.sql("UPDATE servers SET tags = %s WHERE server_id = %s", list(tags), node.server_id)
    return node


def make_pool(fleet, size, **settings):
    return [tag(fleet.node(f"member{number}", **settings), "pool") for number in range(size)]


def alone(fleet, script):
    """The script, but it exits 99 if any process of another such run lives."""
    return f"exec 9>{shlex.quote(str(fleet.folder / 'alone'))}; flock -n 9 || exit 99; {script}"


def silence(node):
    """As if its last word had come over three minutes ago."""
    node.fleet.sql(
        "UPDATE agents SET heard_at = now() - interval '181 s',"
        " last_seen = now() - interval '181 s' WHERE server_id = %s",
        node.server_id,
    )


def watch(fleet, gap="0 s", saw_outage=False):
    """One turn at the fleet's watch, so long after the one before."""
    fleet.sql(
        "UPDATE fleet_watch SET watched_at = now() - %s::interval, resumed_at = '-infinity';"
        "SELECT cicada_watch(%s)",
        gap,
        saw_outage,
    )


def wait_for_skip(fleet, schedule_id, reason):
    wait_until(lambda: reason in [skip.reason for skip in fleet.skips(schedule_id)], reason)


def assert_each_second_once(fleet, schedule_id):
    """For `every 1s`: from its first tick to its last, each has one run or one skip."""
    spans = fleet.sql(
        "SELECT scheduled_for AS first, scheduled_for AS last, 1 AS ticks FROM schedule_log"
        " WHERE schedule_id = %s UNION ALL"
        " SELECT scheduled_for, scheduled_for, 1 FROM active_runs"
        " WHERE schedule_id = %s AND started_at IS NULL UNION ALL"
        " SELECT first_tick, last_tick, tick_count FROM skipped_ticks WHERE schedule_id = %s"
        " ORDER BY 1",
        *[schedule_id] * 3,
    )
    expected = spans[0][0]
    for first, last, count in spans:
        assert (first, last) == (expected, expected + (count - 1) * SECOND), spans
        expected = last + SECOND
