"""Steps on real nodes: which runs they read, and what becomes of each of their ticks."""

import json
from datetime import timedelta

import psycopg2
import pytest

from tests.support.fleet import finish
from tests.support.waiting import wait_until

HOUR = timedelta(hours=1)


@pytest.fixture
def other(fleet):
    return fleet.node("node-2")


def step(node, name, *upstreams, script="true", **columns):
    columns = {"interval_mask": None, "is_enabled": 1, **columns}
    node.add(name, script, run_after=list(upstreams), **columns)


def ticks_run(fleet, name):
    return [run.scheduled_for for run in fleet.runs(name)]


def skips(fleet, name):
    return [(skip.first_tick, skip.reason) for skip in fleet.skips(name)]


def run_now(fleet, node, name, script="true"):
    fleet.sql("SELECT cicada_request(%s, %s)", name, f"-c '{script}'")
    node.run_pass()


def redo(fleet, name, *ticks, script="true"):
    fleet.sql("SELECT cicada_redo(%s, %s, %s)", name, list(ticks), f"-c '{script}'")


def fails_at(tick):
    return f"[ $CICADA_SCHEDULED_FOR != {tick.isoformat()} ]"


def test_a_join_runs_once_with_the_newest_of_its_paired_ticks(fleet, node, other):
    newest = node.add_due("a", minutes_ago=1)
    other.add_due("b", minutes_ago=3)
    step(other, "join", "a", "b")
    other.run_pass()
    assert ticks_run(fleet, "join") == []
    node.run_pass()
    other.run_pass()
    run_now(fleet, node, "a")
    other.run_pass()
    assert ticks_run(fleet, "join") == [newest]


def test_one_failure_does_not_put_a_join_out_of_phase(fleet, node):
    ticks = node.add_hourly("a", catch_up="all")
    fleet.update("a", parameters=f"-c '{fails_at(ticks[0])}'")
    node.add_hourly("b", catch_up="all", first_run_date=ticks[0])
    fleet.update("b", last_run_date=ticks[-1])
    step(node, "join", "a", "b", catch_up="all")
    node.run_pass()
    assert ticks_run(fleet, "join") == ticks[1:]
    assert skips(fleet, "join") == [(ticks[0], "upstream_failed")]

    # With catch_up=all, only that very tick mends it.
    run_now(fleet, node, "a")
    assert ticks_run(fleet, "join") == ticks[1:]
    redo(fleet, "a", ticks[0])
    node.run_pass()
    assert ticks_run(fleet, "join") == [*ticks[1:], ticks[0]]
    assert skips(fleet, "join") == []


def test_run_now_mends_a_skipped_tick_once_all_the_way_down(fleet, node):
    tick = node.add_due("a", "false")
    step(node, "b", "a")
    step(node, "c", "b")
    node.run_pass()
    assert skips(fleet, "b") == skips(fleet, "c") == [(tick, "upstream_failed")]
    run_now(fleet, node, "a")
    assert ticks_run(fleet, "b") == ticks_run(fleet, "c") == [tick]
    assert skips(fleet, "b") == skips(fleet, "c") == []
    run_now(fleet, node, "a")
    assert ticks_run(fleet, "b") == ticks_run(fleet, "c") == [tick, None]


def test_a_run_from_before_the_failure_does_not_stand_in(fleet, node):
    tick = node.add_due("a", "false", delay="1 hour")
    step(node, "b", "a")
    run_now(fleet, node, "a")
    fleet.update("a", delay="0")
    node.run_pass()
    assert ticks_run(fleet, "b") == [None]
    assert skips(fleet, "b") == [(tick, "upstream_failed")]


def test_a_step_waits_for_a_pending_retry(fleet, node, other):
    tick = node.add_due("a", "test $CICADA_ATTEMPT = 2", retries=1, retry_wait="1h")
    step(other, "b", "a")
    agent = node.start()
    fleet.ended("a")
    other.run_pass()
    assert fleet.runs("b") == fleet.skips("b") == []
    fleet.sql("UPDATE active_runs SET not_before = now()")
    finish(agent)
    other.run_pass()
    assert ticks_run(fleet, "b") == [tick]


def test_a_step_starts_while_its_upstreams_later_tick_is_running(fleet, node, other):
    gate = fleet.gate()
    first, second = node.add_hourly("a", count=2, catch_up="all")
    fleet.update("a", shell="sh", exec_command=f"{fails_at(second)} || {{ {gate.script}; }}")
    fleet.update("a", parameters=None)
    step(other, "b", "a")
    agent = node.start()
    gate.wait_for()
    other.run_pass()
    assert ticks_run(fleet, "b") == [first]
    gate.open()
    finish(agent)
    other.run_pass()
    assert ticks_run(fleet, "b") == [first, second]


@pytest.mark.parametrize(("catch_up", "count"), [("skip", 1), ("all", 4)])
@pytest.mark.parametrize("on_all", [False, True])
def test_after_an_absence_each_tick_is_accounted_for(fleet, node, other, catch_up, count, on_all):
    fleet.sql("UPDATE servers SET tags = '{far}' WHERE server_id = %s", other.server_id)
    target = {"server_id": None, "server_tags": ["far"], "run_on": "all"} if on_all else {}
    ticks = node.add_hourly("a", count=4, catch_up="all")
    step(other, "b", "a", catch_up=catch_up, **target)
    node.run_pass()
    other.run_pass()
    assert ticks_run(fleet, "b") == ticks[-count:]
    assert sum(skip.tick_count for skip in fleet.skips("b")) == 4 - count


def test_thousands_of_successes_to_follow_are_taken_in_batches(fleet, node):
    first = fleet.now().replace(microsecond=0) - 3000 * HOUR
    last = first + 1499 * HOUR
    node.add("a", interval_mask="every 1h", first_run_date=first, last_run_date=last)
    step(node, "b", "a")
    fleet.backdate("b", first)
    fleet.sql(
        "INSERT INTO schedule_log (server_id, schedule_id, full_command, scheduled_for, start_time,"
        " end_time, returncode) SELECT 1, 'a', 'true', t, t, t, 0"
        " FROM generate_series(%s, %s, '1 hour') t",
        first,
        last,
    )
    fleet.sql(
        "INSERT INTO step_signals (schedule_id, upstream_id, first_tick, last_tick, outcome)"
        " SELECT 'b', 'a', scheduled_for, scheduled_for, 'succeeded' FROM schedule_log"
    )
    node.run_pass()
    assert ticks_run(fleet, "b") == [last]
    fleet.sql("UPDATE step_ticks SET look_at = now() WHERE look_at IS NOT NULL")
    node.run_pass()
    assert ticks_run(fleet, "b") == [last]
    assert sum(skip.tick_count for skip in fleet.skips("b")) == 1499


def test_a_step_whose_pool_has_no_node_keeps_its_newest_tick(fleet, node):
    ticks = node.add_hourly("a", catch_up="all")
    step(node, "b", "a", server_id=None, server_tags=["later"])
    node.run_pass()
    fleet.sql("UPDATE fleet_watch SET chores_done_at = '-infinity'")
    node.run_pass()
    fleet.sql("UPDATE servers SET tags = '{later}'")
    node.run_pass()
    assert ticks_run(fleet, "b") == ticks[-1:]


@pytest.mark.parametrize("edit", [{"last_run_date": "2099-01-01"}, {"interval_mask": "5 0 1 1 *"}])
@pytest.mark.parametrize("has_looked", [False, True])
def test_an_edit_upstream_costs_an_absent_step_no_tick(fleet, node, other, edit, has_looked):
    ticks = node.add_hourly("a", count=4, catch_up="all")
    step(other, "b", "a", catch_up="all")
    step(other, "c", "b", catch_up="all")
    if has_looked:
        fleet.sql("UPDATE schedule_cursors SET next_tick = ticks_from WHERE schedule_id <> 'a'")
    node.run_pass()
    fleet.update("a", **edit)
    other.run_pass()
    assert ticks_run(fleet, "b") == ticks_run(fleet, "c") == ticks
    assert skips(fleet, "b") == skips(fleet, "c") == []


def test_a_step_follows_a_backlog_that_was_redefined_before_it_began(fleet, node):
    ticks = node.add_hourly("a", count=4, catch_up="all")
    step(node, "b", "a", catch_up="all")
    step(node, "c", "b", catch_up="all")
    fleet.update("a", interval_mask="every 2h")
    node.run_pass()
    assert ticks_run(fleet, "b") == ticks_run(fleet, "c") == ticks[::2]
    assert skips(fleet, "b") == skips(fleet, "c") == []


def test_a_tick_that_is_mended_during_a_pause_is_taken_up_after_it(fleet, node):
    tick = node.add_due("a", "false")
    step(node, "b", "a")
    node.run_pass()
    fleet.update("b", paused_at=fleet.now())
    run_now(fleet, node, "a")
    assert ticks_run(fleet, "b") == []
    fleet.update("b", paused_at=None)
    node.run_pass()
    assert (ticks_run(fleet, "b"), skips(fleet, "b")) == ([tick], [])


def test_a_masked_step_reads_the_latest_tick_at_or_before_its_own(fleet, node):
    ticks = node.add_hourly("a", catch_up="all")
    fleet.update("a", parameters=f"-c '{fails_at(ticks[1])}'")
    own = [tick + HOUR / 2 for tick in ticks]
    timing = {"interval_mask": "every 1h", "first_run_date": own[0], "catch_up": "all"}
    step(node, "b", "a", **timing, last_run_date=own[-1] + HOUR)
    node.run_pass()
    assert ticks_run(fleet, "b") == [own[0], own[2]]
    # Its upstream's dates had run out by the last one.
    expected = [(own[1], "upstream_failed"), (own[2] + HOUR, "upstream_skipped")]
    assert skips(fleet, "b") == expected


def test_a_tick_that_a_disabled_upstream_never_had_is_skipped(fleet, node):
    tick = node.add_due("a")
    step(node, "b", "a")
    fleet.update("a", is_enabled=0)
    node.run_pass()
    assert skips(fleet, "b") == [(tick, "upstream_skipped")]


@pytest.mark.parametrize("code", [0, 1])
def test_run_when_counts_a_failure_further_up(fleet, node, code):
    tick = node.add_due("a", f"exit {code}")
    step(node, "b", "a")
    step(node, "clean_up", "b", run_when="ended")
    step(node, "alarm", "clean_up", run_when="failed")
    node.run_pass()
    assert ticks_run(fleet, "clean_up") == [tick]
    assert ticks_run(fleet, "alarm") == [tick] * code
    assert skips(fleet, "alarm") == [(tick, "not_needed")] * (1 - code)


def test_a_diamond_that_is_done_again_joins_once_after_both_sides(fleet, node, other):
    tick = node.add_due("top")
    step(node, "left", "top")
    step(other, "right_1", "top")
    step(other, "right_2", "right_1")
    step(node, "join", "left", "right_2")
    for each in (node, other, node):
        each.run_pass()
    redo(fleet, "top", tick)
    node.run_pass()
    assert len(fleet.runs("join")) == 1
    other.run_pass()
    node.run_pass()
    assert [(run.scheduled_for, run.attempt) for run in fleet.runs("join")] == [
        (tick, 1),
        (tick, 2),
    ]


def test_nothing_follows_a_redo_that_was_called_off(fleet, node):
    tick = node.add_due("a")
    step(node, "b", "a")
    step(node, "c", "b")
    node.run_pass()
    redo(fleet, "a", tick)
    fleet.update("a", abort_running=1)
    node.run_pass()
    assert len(fleet.runs()) == 3
    assert fleet.sql("SELECT tick FROM step_ticks WHERE look_at IS NOT NULL") == []


def test_below_a_manual_upstream_each_success_counts_once(fleet, node):
    for name in "ab":
        node.add(name, interval_mask="@manual")
    step(node, "join", "a", "b")
    step(node, "clean_up", "join", run_when="ended")
    counts = []
    for name, code in zip("aabbaa", [0, 0, 0, 0, 1, 0], strict=True):
        run_now(fleet, node, name, f"exit {code}")
        counts.append((len(fleet.runs("join")), len(fleet.runs("clean_up"))))
    assert counts == [(0, 0), (0, 0), (1, 1), (1, 1), (1, 2), (2, 3)]


def test_a_guess_that_sql_stored_follows_each_round_of_successes(fleet, node):
    node.add("a", interval_mask="0 0 * * *")
    node.add("b", interval_mask="0 12 * * *")
    step(node, "join", "a", "b")
    for name in "ab":
        redo(fleet, name, fleet.now().replace(microsecond=0))
        node.run_pass()
    assert len(fleet.runs("join")) == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("UPDATE schedules SET is_enabled = 0", "changed"),
        ("DELETE FROM schedules", "changed"),
        ("UPDATE schedules SET paused_at = now()", "paused"),
    ],
)
def test_an_open_tick_is_accounted_for_whatever_happens_to_its_step(
    fleet, node, other, change, reason
):
    tick = other.add_due("a")
    step(node, "b", "a")
    node.run_pass()
    fleet.sql(f"{change} WHERE schedule_id = 'b'")
    other.run_pass()
    node.run_pass()
    assert (fleet.runs("b"), skips(fleet, "b")) == ([], [(tick, reason)])


def test_a_step_made_in_its_upstreams_first_minute_follows_that_tick(fleet, node):
    def try_it_out():
        fleet.sql("DELETE FROM schedules; DELETE FROM retired_cursors; DELETE FROM schedule_log")
        minute = fleet.now().minute
        node.add("a", interval_mask="* * * * *", is_enabled=1)
        step(node, "b", "a")
        node.run_pass()
        return fleet.now().minute == minute

    wait_until(try_it_out, "a try within one minute", seconds=170)
    assert ticks_run(fleet, "b") == ticks_run(fleet, "a") != []


def test_a_step_gets_the_results_of_its_paired_runs(fleet, node, other):
    ticks = node.add_hourly("a", count=2, catch_up="all")
    step(other, "b", "a", catch_up="all")
    node.run_pass()
    fleet.sql("UPDATE schedule_log SET result = jsonb_build_object('at', scheduled_for)")
    other.run_pass()
    assert [json.dumps(run.inputs) for run in fleet.runs("b")] == [
        json.dumps({"a": {"at": tick.isoformat()}}) for tick in ticks
    ]


def test_a_broken_graph_is_refused(fleet, node):
    node.add("a", interval_mask=None)
    step(node, "b", "a")
    step(node, "c", "b")
    for upstream in "ac":
        with pytest.raises(psycopg2.errors.CheckViolation, match="cycle"):
            fleet.update("a", run_after=[upstream])
    with pytest.raises(psycopg2.errors.ForeignKeyViolation):
        step(node, "d", "unknown")
    with pytest.raises(psycopg2.errors.ForeignKeyViolation):
        fleet.sql("DELETE FROM schedules WHERE schedule_id = 'b'")
    fleet.sql("DELETE FROM schedules")
