"""Dependants, on another node than their upstreams."""

import json
from datetime import timedelta

import psycopg2
import pytest

from tests.support.fleet import finish


@pytest.fixture
def other(fleet):
    return fleet.node("node-2")


def follow(node, *upstreams, name="after"):
    node.add(name, interval_mask=None, run_after=list(upstreams), is_enabled=1)


def followed(fleet, node):
    node.run_pass()
    return [run.scheduled_for for run in fleet.runs("after")]


def run_again(fleet, node, name, script):
    fleet.update(name, adhoc_execute=1, adhoc_parameters=f"-c {script}")
    node.run_pass()


def test_a_join_runs_once_with_the_newest_tick(fleet, node, other):
    newest = node.add_due("a", minutes_ago=1)
    other.add_due("b", minutes_ago=3)
    follow(other, "a", "b")
    node.run_pass()
    assert followed(fleet, other) == [newest]
    run_again(fleet, node, "a", "true")
    assert followed(fleet, other) == [newest]


def test_a_failure_starts_nothing_and_undoes_a_success(fleet, node, other):
    node.add_due("a")
    tick = node.add_due("b", "false")
    follow(other, "a", "b")
    node.run_pass()
    assert followed(fleet, other) == []
    run_again(fleet, node, "a", "false")
    fleet.sql("SELECT cicada_redo('b', %s, '-c true')", [tick])
    node.run_pass()
    assert followed(fleet, other) == []
    run_again(fleet, node, "a", "true")
    assert followed(fleet, other) == [tick]


def test_it_waits_for_a_pending_retry(fleet, node, other):
    tick = node.add_due("a", "test $CICADA_ATTEMPT = 2", retries=1, retry_wait="1h")
    follow(other, "a")
    agent = node.start()
    fleet.ended("a")
    assert followed(fleet, other) == []
    fleet.sql("UPDATE active_runs SET not_before = now()")
    finish(agent)
    assert followed(fleet, other) == [tick]


def test_it_waits_for_an_upstream_that_is_running_again(fleet, node, other):
    node.add_due("a")
    follow(other, "a")
    node.run_pass()
    gate = fleet.gate()
    fleet.update("a", adhoc_execute=1, shell="sh", exec_command=gate.script, parameters=None)
    agent = node.start()
    gate.wait_for()
    assert followed(fleet, other) == []
    gate.open()
    finish(agent)
    assert len(followed(fleet, other)) == 1


def test_redone_ticks_are_followed_one_by_one(fleet, node, other):
    ticks = node.add_hourly("a")
    follow(other, "a")
    fleet.sql("SELECT cicada_redo('a', %s, NULL)", ticks)
    node.run_pass()
    assert followed(fleet, other) == ticks


def test_a_paused_dependant_records_what_it_missed(fleet, node):
    tick = node.add_due("a")
    follow(node, "a")
    fleet.update("after", paused_at=fleet.now())
    assert followed(fleet, node) == []
    assert [(skip.first_tick, skip.reason) for skip in fleet.skips("after")] == [(tick, "paused")]


def test_a_broken_graph_is_refused(fleet, node):
    node.add("a", interval_mask=None)
    follow(node, "a", name="b")
    follow(node, "b", name="c")
    for upstream in "ac":
        with pytest.raises(psycopg2.errors.CheckViolation, match="cycle"):
            fleet.update("a", run_after=[upstream])
    with pytest.raises(psycopg2.errors.ForeignKeyViolation):
        follow(node, "unknown")
    with pytest.raises(psycopg2.errors.ForeignKeyViolation):
        fleet.sql("DELETE FROM schedules WHERE schedule_id = 'b'")
    fleet.sql("DELETE FROM schedules")


def redo(fleet, schedule_id, *ticks):
    fleet.sql("SELECT cicada_redo(%s, %s, NULL)", schedule_id, list(ticks))


def test_a_backfill_and_a_usual_tick_do_not_erase_each_other(fleet, node):
    other = fleet.node("other")
    tick = node.add_due("up")
    other.add("down", is_enabled=1, interval_mask=None, run_after=["up"])
    old = [tick - timedelta(days=days) for days in (3, 2, 1)]
    redo(fleet, "up", *old[:2])
    node.run_pass()
    redo(fleet, "up", old[2])
    node.run_pass()
    other.run_pass()
    assert sorted(run.scheduled_for for run in fleet.runs("down")) == [*old, tick]


def test_doing_one_upstream_again_leaves_a_join_in_phase(fleet, node):
    tick = node.add_due("a")
    node.add("b", is_enabled=1, interval_mask=fleet.schedule("a").interval_mask)
    fleet.backdate("b", tick)
    node.add("join", is_enabled=1, interval_mask=None, run_after=["a", "b"])
    node.run_pass()
    redo(fleet, "b", tick, tick - timedelta(days=1))
    node.run_pass()
    fleet.update("a", adhoc_execute=1)
    node.run_pass()
    assert [(run.scheduled_for, run.attempt) for run in fleet.runs("join")] == [
        (tick, 1),
        (tick, 2),
    ]


@pytest.mark.parametrize(("catch_up", "runs", "skipped"), [("skip", 1, [3]), ("all", 4, [])])
def test_a_dependant_accounts_for_each_tick_of_a_backlog(fleet, node, catch_up, runs, skipped):
    other = fleet.node("other")
    dates = {"first_run_date": "2020-01-01Z", "last_run_date": "2020-01-04Z"}
    node.add("up", is_enabled=1, interval_mask="@daily", catch_up="all", **dates)
    other.add("down", is_enabled=1, interval_mask=None, run_after=["up"], catch_up=catch_up)
    node.run_pass()
    other.run_pass()
    assert [run.scheduled_for.day for run in fleet.runs("down")] == [1, 2, 3, 4][-runs:]
    assert [skip.tick_count for skip in fleet.skips("down")] == skipped


@pytest.mark.parametrize("code", [0, 1])
def test_a_success_that_a_newer_ticks_result_has_overtaken_is_passed_over(fleet, node, code):
    gate = fleet.gate()
    script = f"[ $CICADA_SCHEDULED_FOR = $FIRST ] || exit {code}; {gate.script}"
    first, last = node.add_hourly("up", script, 2, catch_up="all", overlap="allow")
    fleet.update("up", env=json.dumps({"FIRST": first.isoformat()}))
    node.add("down", interval_mask=None, run_after=["up"], is_enabled=1)
    agent = node.start()
    gate.wait_for()
    fleet.ended("up")
    gate.open()
    finish(agent)
    assert [run.scheduled_for for run in fleet.runs("down")] == ([] if code else [last])
    assert [skip.first_tick for skip in fleet.skips("down")] == [first]
