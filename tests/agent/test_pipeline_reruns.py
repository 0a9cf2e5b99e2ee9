"""Ticks that are run again after a change: of an outcome, a step's upstreams, or a pause."""

import pytest

from tests.agent.test_pipelines import skips, step, ticks_run


def gives(name):
    return f"echo {name}=$CICADA_ATTEMPT >$CICADA_RESULT_FILE"


def run_again(cli, node, name, tick):
    printed = cli("run_schedule", "--schedule_id", name, "--scheduled_for", tick.isoformat())
    node.run_pass()
    return printed


def add_beside(node, name, tick, script):
    """An upstream with this very tick."""
    node.add(name, script, interval_mask=f"{tick:%M %H %d %m} *", is_enabled=1)
    node.fleet.backdate(name, tick)


def test_a_failure_of_a_tick_that_had_succeeded_reaches_the_alarm(fleet, node, cli):
    tick = node.add_due("a", "test $CICADA_ATTEMPT != 2")
    step(node, "b", "a")
    step(node, "c", "b")
    step(node, "alarm", "c", run_when="failed")
    node.run_pass()
    run_again(cli, node, "a", tick)
    assert ticks_run(fleet, "alarm") == ticks_run(fleet, "b") == ticks_run(fleet, "c") == [tick]
    assert "mended" not in cli("show_pipeline", "--schedule_id=a")
    said = cli("explain_schedule", "--schedule_id=b", "--at", tick.isoformat())
    assert "but did not run it again: its upstream a failed" in said
    run_again(cli, node, "a", tick)
    assert ticks_run(fleet, "b") == ticks_run(fleet, "c") == [tick, tick]


@pytest.mark.parametrize(("asked", "value"), [("new", "2"), ("b", "1")])
def test_a_tick_that_is_run_again_reads_the_present_upstreams(fleet, node, cli, asked, value):
    tick = node.add_due("old", gives("OLD"))
    add_beside(node, "new", tick, gives("NEW"))
    step(node, "b", "old")
    node.run_pass()
    fleet.update("b", run_after=["new"])
    run_again(cli, node, asked, tick)
    inputs = [run.inputs for run in fleet.runs("b")]
    assert inputs == [{"old": {"OLD": "1"}}, {"new": {"NEW": value}}]


def test_an_added_upstream_holds_a_tick_back_and_a_removed_one_does_not(fleet, node, cli):
    tick = node.add_due("a")
    add_beside(node, "broken", tick, "false")
    step(node, "gains", "a")
    step(node, "loses", "a", "broken")
    node.run_pass()
    fleet.update("gains", run_after=["a", "broken"])
    fleet.update("loses", run_after=["a"])
    run_again(cli, node, "a", tick)
    assert ticks_run(fleet, "gains") == ticks_run(fleet, "loses") == [tick]
    assert skips(fleet, "loses") == []


def test_a_round_is_mended_once_if_an_added_upstream_has_moved_its_tick(fleet, node, cli):
    early = node.add_due("a", "test $CICADA_ATTEMPT = 2", minutes_ago=3)
    late = node.add_due("z")
    step(node, "b", "a")
    node.run_pass()
    fleet.update("b", run_after=["a", "z"])
    node.run_pass()
    run_again(cli, node, "a", early)
    assert ticks_run(fleet, "b") == [late]


def test_what_is_below_a_paused_step_is_not_said_to_follow(fleet, node, cli):
    tick = node.add_due("a")
    step(node, "paused", "a")
    step(node, "below", "paused")
    step(node, "beside", "a")
    node.run_pass()
    cli("pause_schedules", "--schedule_id=paused")
    assert "Steps that will follow: beside.\n" in run_again(cli, node, "a", tick)
    assert [len(fleet.runs(name)) for name in ("paused", "below", "beside")] == [1, 1, 2]
