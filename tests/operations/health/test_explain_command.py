"""`explain_schedule`."""

import json
from datetime import timedelta

import pytest

from cicada.store.connection.statements import statement
from tests.support.waiting import wait_until

JOB = "--schedule_id=job"
MINUTE = timedelta(minutes=1)
POOL = {"server_id": None, "server_tags": ["gpu"]}


@pytest.fixture
def explain(cli):
    """Checks the verdict, and returns the text."""

    def explain(at, verdict, schedule_id="job"):
        command = ["explain_schedule", f"--schedule_id={schedule_id}", f"--at={at}"]
        text = cli(*command)
        assert cli.json(*command)["verdict"] == verdict, text
        return text

    return explain


def test_a_run_is_found_whatever_becomes_of_the_schedule(cli, fleet, node, explain):
    tick = node.add_due("job", "exit 3", retries=1, retry_wait="0")
    node.run_pass()
    within = tick + timedelta(seconds=42)
    text = explain(within, "failed")
    assert "on node-1, and failed with code 3 at attempt 2." in text
    assert all(run.schedule_log_id in text for run in fleet.runs())
    assert "The tick before: it ran" in explain(tick + MINUTE, "not_due")
    fleet.update("job", interval_mask="@manual")
    explain(within, "failed")
    cli("delete_schedule", JOB)
    fleet.sql("INSERT INTO schedule_log_historical TABLE schedule_log; TRUNCATE schedule_log")
    assert "has been deleted" in explain(within, "failed")
    explain(tick - MINUTE, "no_record")
    cli.error(1, "explain_schedule", "--schedule_id=nope")
    cli.error(2, "explain_schedule", JOB, "--at=nonsense")


def test_a_silent_node_is_named_before_and_after_it_returns(fleet, node, explain):
    tick = node.add_due("job", minutes_ago=30)
    assert "never made a pass" in explain(tick, "node_silent")
    fleet.sql("UPDATE agents SET last_seen = %s", tick - MINUTE)
    assert f"node-1 is silent since {tick - MINUTE}" in explain(tick, "node_silent")
    node.run_pass()
    assert "backfill_schedule" in explain(tick, "late")


def test_the_schedules_own_state(cli, fleet, node, explain):
    first, second, last = node.add_hourly("job")
    assert "today's mask" in explain(second, "not_created")
    fleet.backdate("job", first - timedelta(days=1))
    assert "first_run_date" in explain(first - MINUTE, "outside_dates")
    assert "last_run_date" in explain(last + MINUTE, "outside_dates")
    assert f"{first} and {second}" in explain(first + timedelta(seconds=1), "not_due")
    fleet.update("job", paused_at=second, paused_by="ops", pause_reason="audit")
    assert "paused by ops" in explain(last, "paused")
    cli("update_server", "--is_enabled=0")
    explain(first, "server_disabled")
    fleet.update("job", overlap="maybe")
    assert "overlap:" in explain(first, "invalid")
    fleet.update("job", overlap="skip", is_enabled=0)
    explain(first, "changed")
    assert "--is_enabled=1" in explain("now", "disabled")


def test_the_future(node, explain):
    node.add("job", is_enabled=1, timezone="Asia/Tokyo")
    assert "2100-01-01 00:00:00+09:00" in explain("2100-01-01 00:00:59", "future")
    explain("2100-01-02", "not_due")


def test_a_skipped_range_is_read_by_the_mask_that_made_it(fleet, node, explain):
    first, second, _ = node.add_hourly("job")
    fleet.backdate("job", first)
    node.run_pass()
    explain(second, "late")
    explain(second + MINUTE, "not_due")
    fleet.update("job", interval_mask="every 7m")
    assert "may not be a tick" in explain(second, "late")


def test_an_overlap_names_the_run(fleet, node, explain):
    node.hold("job")
    (run,) = fleet.runs()
    explain(run.scheduled_for, "running")
    fleet.update("job", interval_mask="every 1s")
    skip = wait_until(lambda: fleet.skips("job"))[0]
    assert f"run {run.schedule_log_id} was still going" in explain(skip.first_tick, "overlap")
    fleet.update("job", overlap="queue")
    waiting = wait_until(lambda: fleet.waiting("job"))[0]
    assert "another run of it is going" in explain(waiting.scheduled_for, "waiting")


def test_pools(fleet, node, explain):
    assert "pool gpu" in explain(node.add_due("any", **POOL), "no_live_node", "any")
    fleet.node("other")
    fleet.sql("UPDATE servers SET tags = '{gpu}'")
    tick = node.add_due("job", run_on="all", **POOL)
    fleet.sql("UPDATE schedule_cursors SET ticks_from = NULL WHERE NOT is_in_use")
    node.run_pass()
    assert len(fleet.runs("job")) == 1
    assert "on 2 nodes: succeeded on 1, node silent on 1." in explain(tick, "mixed")


def test_upstreams(cli, fleet, node, explain):
    tick = node.add_due("above", "exit 1")
    node.add("job", is_enabled=1, interval_mask=None, run_after=["above"])
    fleet.backdate("job", tick)
    explain("now", "upstream_not_run")
    node.run_pass()
    assert "upstream above failed with code 1" in explain(tick, "upstream_failed")
    fleet.update("above", exec_command="true")
    cli("retry_run", "--run_id", fleet.runs()[0].schedule_log_id)
    node.run_pass()
    explain(tick, "succeeded")
    assert "since it last started" in explain(fleet.now(), "upstream_not_run")


def test_its_queries_read_a_few_pages_of_a_long_history(fleet):
    fleet.sql(
        """
        INSERT INTO schedule_log
            (schedule_log_id, server_id, schedule_id, full_command, start_time, scheduled_for)
        SELECT n, 1, CASE WHEN n < 15000 THEN 'old' ELSE 'new' END, 'true', tick, tick
        FROM generate_series(1, 30000) n, to_timestamp(n) tick;
        INSERT INTO schedule_log_historical TABLE schedule_log;
        INSERT INTO skipped_ticks (schedule_id, first_tick, last_tick, tick_count, reason)
        SELECT schedule_id, start_time, start_time, 1, 'late' FROM schedule_log;
        ANALYZE
        """
    )
    with fleet.connect() as connection:
        cursor = connection.cursor()
        for name in ("runs_of_tick", "runs_until", "first_run_after", "last_skips"):
            for schedule_id, at in [(s, t) for s in ("old", "new") for t in ("epoch", "now")]:
                cursor.execute(
                    f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON)\n{statement(f'history.{name}')}",
                    {"schedule_id": schedule_id, "limit": 1, "tick": at, "until": at, "since": at},
                )
                plan = cursor.fetchone()[0][0]["Plan"]
                assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 50, json.dumps(plan)


@pytest.mark.parametrize("columns", [{}, {"run_after": ["up"], "interval_mask": None}])
def test_an_instant_within_a_run_that_had_no_tick(fleet, node, explain, columns):
    gate = fleet.gate()
    node.add("up", adhoc_execute=1)
    node.run_pass()
    node.add("job", gate.script, adhoc_execute=1, is_enabled=len(columns) // 2, **columns)
    node.start()
    gate.wait_for()
    fleet.wait_for_launches()
    at = fleet.now().replace(microsecond=0) + timedelta(seconds=1)
    wait_until(lambda: fleet.now() > at)
    assert explain(at, "running").startswith(f"job was running at {at} on node-1")
    gate.open()
    run = fleet.ended("job")
    assert run.schedule_log_id in explain(at, "succeeded")


def test_a_tick_skipped_behind_a_retry_names_it(fleet, node, explain):
    node.add("job", "false", interval_mask="every 1s", is_enabled=1, retries=1, retry_wait="1 h")
    node.start()
    failed = fleet.ended("job")
    (tick,) = wait_until(
        lambda: [
            s.last_tick
            for s in fleet.skips("job")[-1:]
            if s.reason == "overlap" and s.last_tick > failed.end_time
        ]
    )
    (retry,) = fleet.waiting("job")
    sentence = (
        f"run {retry.run_id}, attempt 2 at its tick of {failed.scheduled_for}, was still wait"
    )
    assert sentence in explain(tick, "overlap")
    fleet.sql("UPDATE active_runs SET not_before = now()")
    fleet.ended("job", 2)
    assert sentence in explain(tick, "overlap")
