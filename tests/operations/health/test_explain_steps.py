"""`explain_schedule` and `status` for steps."""

import shlex
from datetime import timedelta

import pytest

from tests.operations.runs.test_asking_for_steps import DAY, HOUR, daily, step


@pytest.fixture
def explain(cli):
    """Checks the verdict, and returns the answer."""

    def explain(schedule_id, at, verdict):
        answer = cli.json("explain_schedule", f"--schedule_id={schedule_id}", f"--at={at}")
        assert answer["verdict"] == verdict, answer
        return answer

    return explain


def follow_advice(cli, node, answer):
    cli(*shlex.split(answer["advice"][0].partition(": cicada ")[2]))
    node.run_pass()


def test_it_names_the_tick_that_is_awaited_further_up(fleet, node, explain):
    other, gate = fleet.node("node-2"), fleet.gate()
    early = other.add_due("slow", gate.script, minutes_ago=3)
    tick = node.add_due("quick")
    step(node, "join", "quick", "slow")
    step(node, "last", "join")
    node.run_pass()
    awaited = f"by way of join, slow has not begun its tick of {early}"
    assert awaited in explain("last", tick, "upstream_not_run")["sentence"]
    other.start()
    gate.wait_for()
    for at in (tick, early, "now"):
        sentence = explain("join", at, "waiting")["sentence"]
        assert f"{tick}: its upstream slow is running its tick of {early}" in sentence
    gate.open()


@pytest.mark.parametrize("by_retry", [True, False])
def test_a_failure_further_up_and_the_run_that_mends_it(cli, fleet, node, explain, by_retry):
    tick = node.add_due("a", "exit 3")
    step(node, "b", "a")
    step(node, "c", "b")
    node.run_pass()
    answer = explain("c", tick, "upstream_failed")
    assert f"by way of b, a failed with code 3 at its tick of {tick}" in answer["sentence"]
    explain("c", "now", "upstream_failed")
    fleet.update("a", parameters="-c true")
    if by_retry:
        follow_advice(cli, node, answer)
    else:
        cli("run_schedule", "--schedule_id=a")
        node.run_pass()
    mend = fleet.runs("a")[1].schedule_log_id
    assert f"taken up once run {mend} of a" in explain("c", tick, "succeeded")["sentence"]


def test_an_automatic_retry_takes_nothing_up(node, explain):
    tick = node.add_due("a", "test $CICADA_ATTEMPT = 2", retries=1, retry_wait="0")
    step(node, "b", "a")
    node.run_pass()
    assert "taken up" not in explain("b", tick, "succeeded")["sentence"]


def test_a_skipped_upstream_is_mended_by_the_command_given(cli, fleet, node, explain):
    tick = node.add_due("a", minutes_ago=30)
    step(node, "b", "a")
    node.run_pass()
    answer = explain("b", tick, "upstream_skipped")
    assert f"its upstream a skipped {tick} as late" in answer["sentence"]
    follow_advice(cli, node, answer)
    explain("b", tick, "succeeded")


def test_a_step_that_was_not_needed(node, explain):
    tick = node.add_due("a")
    step(node, "alarm", "a", run_when="failed")
    step(node, "page", "alarm")
    node.run_pass()
    assert ": it runs only after a failure" in explain("alarm", tick, "not_needed")["sentence"]
    assert "upstream alarm runs only after" in explain("page", tick, "not_needed")["sentence"]


@pytest.mark.parametrize("flags", [[], ["--alone"]])
def test_a_backfilled_day_whose_upstream_failed(cli, node, explain, flags):
    daily(node, "a", 2, "false", timezone="UTC")
    step(node, "b", "a")
    node.run_pass()
    cli("backfill_schedule", "--schedule_id=a", "--from=2024-03-05", "--to=2024-03-05", *flags)
    node.run_pass()
    assert "upstream a failed" in explain("b", DAY + 2 * HOUR, "upstream_failed")["sentence"]
    explain("b", DAY - 22 * HOUR, "not_created")


def test_a_step_with_a_mask_is_not_due_between_its_ticks(fleet, node, explain):
    node.add_due("a", "false", minutes_ago=3)
    tick = node.add_due("b", run_after=["a"], minutes_ago=2)
    node.run_pass()
    explain("b", tick, "upstream_failed")
    answer = explain("b", tick + timedelta(minutes=1), "not_due")
    assert any("its upstream a failed" in line for line in answer["evidence"])


def test_steps_with_no_ticks(cli, fleet, node, explain):
    node.add("a", "false", interval_mask="@manual", is_enabled=1)
    step(node, "b", "a")
    step(node, "c", "b")
    node.run_pass()
    explain("c", "now", "upstream_not_run")
    cli("run_schedule", "--schedule_id=a")
    node.run_pass()
    answer = explain("c", fleet.now(), "upstream_failed")
    assert "by way of b, a failed with code 1" in answer["sentence"]
    fleet.update("a", parameters="-c true")
    follow_advice(cli, node, answer)
    assert "since it last started" in explain("c", fleet.now(), "upstream_not_run")["sentence"]


def test_status_lists_a_stored_guess_and_no_other_step(cli, fleet, node):
    daily(node, "a", 2)
    daily(node, "b", 14)
    daily(node, "near", 3)
    node.add("manual", interval_mask="@manual", is_enabled=1)
    step(node, "guess", "a", "b")
    step(node, "below", "guess", "a")
    step(node, "fine", "a", "near")
    step(node, "tickless", "a", "manual")
    for _ in ("before its agent has looked", "and after"):
        assert [each["schedule_id"] for each in cli.json("status")["needs_mask"]] == ["guess"]
        node.run_pass()
    assert "1 in need of a mask" in cli("status")
    assert "12h apart" in cli("show_schedule", "--schedule_id=guess")
    assert "12h apart" in cli("explain_schedule", "--schedule_id=guess")
