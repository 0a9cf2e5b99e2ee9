"""Asking for runs in a pipeline: which steps follow, at which ticks, and what is said."""

import json
from datetime import UTC, datetime, timedelta

import pytest

HOUR = timedelta(hours=1)
DAY = datetime(2024, 3, 5, tzinfo=UTC)


def step(node, name, *upstreams, script="true", **columns):
    columns = {"interval_mask": None, "is_enabled": 1, **columns}
    node.add(name, script, run_after=list(upstreams), **columns)


def daily(node, name, hour, script="true", **columns):
    """Its dates are over, so that no tick comes due during a test."""
    mask, end = f"0 {hour} * * *", DAY + 240 * HOUR
    node.add(name, script, interval_mask=mask, is_enabled=1, last_run_date=end, **columns)


def ticks_run(fleet, name):
    return [run.scheduled_for for run in fleet.runs(name)]


def run(node, name, *flags, status=0):
    return node.cicada("run_schedule", f"--schedule_id={name}", *flags, status=status)


def test_a_past_tick_runs_with_every_step_below_at_its_own_tick(fleet, node):
    daily(node, "a", 2)
    step(node, "b", "a")
    masked = {"interval_mask": "0 */12 * * *", "last_run_date": DAY + 240 * HOUR}
    step(node, "twice", "b", **masked)
    step(node, "last", "twice")
    step(node, "off", "a", is_enabled=0)
    step(node, "below_off", "off")
    said = run(node, "a", "--scheduled_for=2024-03-05 02:00Z").stdout
    assert "Steps that will follow: b, twice, last." in said
    node.run_pass()
    assert ticks_run(fleet, "a") == ticks_run(fleet, "b") == [DAY + 2 * HOUR]
    assert ticks_run(fleet, "twice") == [DAY + 12 * HOUR, DAY + 24 * HOUR]
    assert ticks_run(fleet, "last") == ticks_run(fleet, "twice")
    assert ticks_run(fleet, "off") == ticks_run(fleet, "below_off") == []


def test_a_backfill_from_a_step_says_which_upstreams_had_not_succeeded(fleet, node):
    daily(node, "a", 2, "echo $CICADA_SCHEDULED_FOR | grep 03-0[56]T17", timezone="Asia/Tokyo")
    step(node, "b", "a")
    step(node, "c", "b")
    period = ["--from=2024-03-05", "--to=2024-03-06"]
    node.cicada("backfill_schedule", "--schedule_id=a", *period, "--alone")
    node.run_pass()
    assert fleet.runs("b") == fleet.skips("b") == []

    said = node.cicada("backfill_schedule", "--schedule_id=b", *period).stdout
    assert said.count("(failed)") == 1
    assert "had not succeeded: a at " in said
    assert "Steps that will follow: c." in said
    node.run_pass()
    assert ticks_run(fleet, "b") == ticks_run(fleet, "c") == [DAY - 7 * HOUR, DAY + 17 * HOUR]
    zones = fleet.sql("SELECT DISTINCT date_zone FROM step_ticks")
    assert [row.date_zone for row in zones] == ["Asia/Tokyo"]


def test_a_retry_from_the_middle_is_followed_unless_alone(fleet, node):
    tick = node.add_due("a")
    step(node, "b", "a")
    step(node, "c", "b")
    node.run_pass()
    retry = ["retry_run", f"--run_id={fleet.runs('b')[0].schedule_log_id}"]
    assert "follow:" not in node.cicada(*retry, "--alone").stdout
    node.run_pass()
    said = node.cicada(*retry).stdout
    assert "Steps that will follow: c." in said
    assert "although" not in said
    node.run_pass()
    assert [ticks_run(fleet, name) for name in "abc"] == [[tick], [tick] * 3, [tick] * 2]


def test_run_now_names_just_the_steps_that_then_run(fleet, node):
    daily(node, "a", 2)
    daily(node, "other", 2)
    step(node, "b", "a")
    step(node, "c", "b")
    step(node, "join", "a", "other")
    step(node, "masked", "a", interval_mask="0 9 * * *", last_run_date=DAY)
    node.run_pass()
    assert "follow:" not in run(node, "a", "--alone").stdout
    node.run_pass()
    assert fleet.runs("b") == []
    assert "Steps that will follow: b, c.\n" in run(node, "a").stdout
    node.run_pass()
    assert [len(fleet.runs(name)) for name in ("b", "c", "join", "masked")] == [1, 1, 0, 0]
    assert "Steps that will follow: join.\n" in run(node, "other").stdout
    node.run_pass()
    assert ticks_run(fleet, "join") == [None]


def test_run_now_names_a_join_whose_skipped_tick_it_mends(fleet, node):
    tick = node.add_due("a", "false")
    node.add_due("other", minutes_ago=3)
    step(node, "join", "a", "other")
    step(node, "last", "join")
    node.run_pass()
    assert "Steps that will follow: join, last.\n" in run(node, "a", "--parameters=-c true").stdout
    node.run_pass()
    assert ticks_run(fleet, "join") == ticks_run(fleet, "last") == [tick]


def test_a_retry_with_no_tick_keeps_its_inputs(fleet, node):
    node.add("a", interval_mask="@manual", is_enabled=1)
    step(node, "b", "a")
    run(node, "a")
    node.run_pass()
    [first] = fleet.runs("b")
    fleet.sql("UPDATE schedule_log SET inputs = %s WHERE schedule_id = 'b'", '{"a": {"N": "1"}}')
    node.cicada("retry_run", f"--run_id={first.schedule_log_id}")
    node.run_pass()
    assert json.dumps(fleet.runs("b")[1].inputs) == '{"a": {"N": "1"}}'
    assert "It has no ticks" in run(node, "b", "--scheduled_for=2024-03-05", status=1).stderr


@pytest.mark.parametrize(
    ("asked", "fault", "nearest"),
    [
        ("2024-03-05 23:00", "is not one of its ticks", "2024-03-06 02:00:00+00:00"),
        ("2999-01-01 02:00", "is in the future", "2024-03-14 02:00:00+00:00"),
    ],
)
def test_another_time_is_refused_with_the_nearest_tick(fleet, node, asked, fault, nearest):
    daily(node, "a", 2, timezone="UTC")
    step(node, "b", "a")
    refusal = run(node, "b", f"--scheduled_for={asked}", status=2).stderr
    assert f"{fault}. The nearest past tick is {nearest}." in refusal
    assert fleet.value("SELECT count(*) FROM active_runs") == 0


def test_a_tick_is_not_forced_while_it_is_unclaimed_or_waits_for_its_upstream(fleet, node):
    other = fleet.node("node-2")
    tick = other.add_due("a")
    step(node, "b", "a")
    at = f"--scheduled_for={tick.isoformat()}"
    assert "could run twice" in run(node, "b", at, status=1).stderr
    node.run_pass()
    assert "still waits for a at" in run(node, "b", at, status=1).stderr


def test_a_tick_that_a_step_has_yet_to_reach_is_left_to_its_cursor(fleet, node):
    other = fleet.node("node-2")
    tick = node.add_due("a")
    step(other, "b", "a")
    node.run_pass()
    run(node, "a", f"--scheduled_for={tick.isoformat()}")
    assert fleet.value("SELECT count(*) FROM step_ticks") == 0
    node.run_pass()
    other.run_pass()
    assert ticks_run(fleet, "b") == [tick]


def test_a_step_on_every_node_follows_on_each(fleet, node):
    other = fleet.node("node-2")
    fleet.sql("UPDATE servers SET tags = '{web}'")
    daily(node, "a", 2)
    step(node, "b", "a", server_id=None, server_tags=["web"], run_on="all")
    run(node, "a", "--scheduled_for=2024-03-05 02:00Z")
    node.run_pass()
    other.run_pass()
    assert ticks_run(fleet, "b") == [DAY + 2 * HOUR] * 2


def test_too_many_ticks_below_are_refused_and_nothing_is_entered(fleet, node):
    daily(node, "a", 2)
    step(node, "b", "a", interval_mask="every 1s")
    asked = ["backfill_schedule", "--schedule_id=a", "--from=2024-01-01", "--to=2024-03-01"]
    assert "add --alone" in node.cicada(*asked, status=2).stderr
    assert fleet.value("SELECT count(*) FROM active_runs") == 0
