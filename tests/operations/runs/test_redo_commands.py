"""Retries, backfills, and runs on request that follow the schedule's settings."""

import signal
from datetime import datetime

import pytest

from tests.support.fleet import finish
from tests.support.waiting import wait_until

JOB = "--schedule_id=job"
BACKFILL = ["backfill_schedule", JOB]


def test_retry_run_keeps_the_tick_and_the_parameters(cli, fleet, node):
    tick = node.add_due("job", "exit 1", adhoc_parameters="-c 'exit 7'")
    node.run_pass()
    retry = ["retry_run", "--run_id", fleet.runs()[0].schedule_log_id]
    cli(*retry)
    assert "already waiting" in cli.error(1, *retry)
    waiting = fleet.value("SELECT run_id FROM active_runs")
    assert "has not ended" in cli.error(1, "retry_run", "--run_id", waiting)
    node.run_pass()
    runs = [(run.scheduled_for, run.attempt, run.returncode) for run in fleet.runs()]
    assert runs == [(tick, 1, 7), (tick, 2, 7)]
    assert "No run" in cli.error(1, "retry_run", "--run_id=nope")


def test_retry_run_follows_an_adhoc_run(fleet, node):
    node.add("job", "echo again; exit 3", adhoc_execute=1)
    node.start("run_agent")
    run_id = fleet.ended("job").schedule_log_id
    assert node.cicada("retry_run", "--run_id", run_id, "--follow", status=3).stdout == "again\n"
    assert [run.scheduled_for for run in fleet.runs()] == [None, None]


def test_a_backfill_runs_each_tick_in_the_schedules_zone(cli, fleet, node):
    node.add("job", interval_mask="30 23 * * *", timezone="Asia/Tokyo")
    period = ["--from=2020-03-01", "--to=2020-03-03"]
    assert "3 ticks" in cli.run(*BACKFILL, *period).stdout
    assert "Left out 3 ticks" in cli(*BACKFILL, *period)
    assert cli("show_schedule", JOB).count("another run of it goes first") == 2
    node.run_pass()
    assert [run.scheduled_for for run in fleet.runs()] == [
        datetime.fromisoformat(f"2020-03-0{day}T23:30+09:00") for day in (1, 2, 3)
    ]


def test_a_backfill_is_bounded(cli, fleet, node):
    node.add("job", interval_mask="every 1s")
    start = [*BACKFILL, "--from=2020-01-01"]
    assert "1,001 ticks" in cli.error(2, *start, "--to=2020-01-01 00:16:40")
    assert "limit is 10,000" in cli.error(2, *start, "--to=2020-01-01", "--commit")
    assert "before --from" in cli.error(2, *start, "--to=2019-01-01")
    assert "future" in cli.error(2, *BACKFILL, "--from=2120-01-01", "--to=2120-01-02")
    assert "no past tick" in cli.error(
        1, *BACKFILL, *(f"--{e}=2020-01-01 00:00:00.5" for e in ("from", "to"))
    )
    cli.run(*start, "--to=2020-01-01 00:16:40", "--commit")
    assert "Cancelled 1,001 " in cli("abort_schedules", JOB)
    fleet.update("job", interval_mask="@yearly")
    cli.run(*start, "--to=2120-01-01")
    assert fleet.value("SELECT max(scheduled_for) <= now() FROM active_runs")


def test_follow_ends_with_the_last_attempt(node):
    node.add("job", "echo $CICADA_ATTEMPT; [ $CICADA_ATTEMPT = 3 ]", retries=5, retry_wait="0")
    node.start("run_agent")
    result = node.cicada("run_schedule", JOB, "--follow")
    assert result.stdout == "1\n2\n3\n"
    assert "attempt 2 failed" in result.stderr


def test_follow_ends_when_the_retry_is_cancelled(cli, fleet, node):
    node.add("job", "exit 4", retries=1, retry_wait="1 hour")
    node.start("run_agent")
    follower = node.start("run_schedule", JOB, "--follow")
    fleet.ended("job")
    assert "attempt 2 is a retry at" in cli("show_schedule", JOB)
    cli("abort_schedules", JOB)
    finish(follower, 4)


def test_parameters_for_a_shell_are_not_split(cli, fleet, node):
    node.add("job")
    request = ["run_schedule", JOB, "--parameters=# it's"]
    assert "unbalanced" in cli.error(2, *request)
    fleet.update("job", shell="/bin/sh")
    assert cli.run(*request).returncode == 0


def test_exec_starts_beside_a_run_only_with_overlap_allow(fleet, node):
    gate = fleet.gate()
    node.add("job", gate.script, overlap="allow")
    both = [node.start("exec_schedule", JOB) for _ in range(2)]
    gate.wait_for(2)
    fleet.update("job", overlap="queue")
    assert "already running" in node.cicada("exec_schedule", JOB, status=1).stderr
    gate.open()
    for each in both:
        finish(each)


@pytest.mark.parametrize(("handling", "status"), [(signal.SIG_DFL, 143), (signal.SIG_IGN, 0)])
def test_a_hangup_aborts_exec_unless_it_is_ignored(fleet, node, handling, status):
    first, second = fleet.gate("first"), fleet.gate("second")
    node.add("job", f"{first.script}; echo later; {second.script}")
    caller = node.start(
        "exec_schedule", JOB, preexec_fn=lambda: signal.signal(signal.SIGHUP, handling)
    )
    first.wait_for()
    caller.send_signal(signal.SIGHUP)
    if handling == signal.SIG_IGN:
        first.open()
        assert caller.stdout.readline() == b"later\n"
        second.open()
    finish(caller, status)


def test_a_waiting_run_says_why(cli, fleet, node):
    def reason():
        runs = cli.json("show_schedule", JOB)["active_runs"]
        return runs and runs[0]["waits_for"]

    node.add_due("job", is_async=0, schedule_order=2, catch_up="latest")
    node.hold(is_async=0)
    wait_until(lambda: reason() == "chain")
    cli("pause_schedules", JOB)
    assert reason() == "pause"
    cli("update_server", "--max_jobs=1")
    node.add("more")
    cli("run_schedule", "--schedule_id=more")
    assert "its node is at max_jobs" in cli("status")
