"""With `retry_for`, a failure means "not yet"."""

from datetime import timedelta
from itertools import pairwise

import pytest

import cicada
from tests.agent.test_pipelines import skips, step
from tests.agent.test_results import FILE, NO_COMMAND
from tests.support.fleet import finish
from tests.support.waiting import wait_until


def statuses(fleet, name="job"):
    return [run.status for run in fleet.runs(name)]


def failures_told(fleet):
    return fleet.value(
        "SELECT (SELECT count(*) FROM alert_signals WHERE event = 'failed')"
        " + (SELECT coalesce(sum(times), 0) FROM alert_states WHERE event = 'failed')"
    )


def test_it_waits_until_it_succeeds_and_so_do_its_steps(fleet, node):
    node.add_due("job", "[ $CICADA_ATTEMPT = 3 ]", retry_for="1h", retry_wait="0s")
    step(node, "below", "job")
    node.start_resident()
    assert fleet.ended("below").status == "succeeded"
    assert statuses(fleet) == ["waiting", "waiting", "succeeded"]
    for before, after in pairwise(fleet.runs("job")):
        assert after.start_time - before.start_time >= timedelta(seconds=1)
    assert (failures_told(fleet), skips(fleet, "below")) == (0, [])


@pytest.mark.parametrize("retries", [0, 1])
def test_the_last_try_is_when_the_time_is_up_and_retries_come_after(fleet, node, retries):
    node.add_due("job", "false", retry_for="1h", retry_wait="2h", retries=retries)
    node.start_resident()
    first = fleet.ended("job")
    wait = fleet.value("SELECT not_before FROM active_runs") - first.start_time
    assert timedelta(minutes=59) < wait <= timedelta(hours=1)
    fleet.update("job", retry_wait="0s")
    fleet.sql("UPDATE active_runs SET not_before = now(), first_started_at = now() - interval '1h'")
    fleet.ended("job", 2 + retries)
    assert statuses(fleet) == ["waiting", *["failed"] * (1 + retries)]
    assert (fleet.value("SELECT count(*) FROM active_runs"), failures_told(fleet)) == (0, 1)


@pytest.mark.parametrize("change", [{"abort_running": 1}, {"is_enabled": 0}])
def test_it_shows_as_waiting_and_fails_once_its_retry_is_withdrawn(fleet, node, change):
    tick = node.add_due("job", "exit 3", retry_for="2h", retry_wait="1h")
    step(node, "below", "job")
    node.start_resident()
    fleet.ended("job")
    assert [run["returncode"] for run in node.json("list_runs", "--status=waiting")] == [3]
    for command in ("show_schedule", "explain_schedule"):
        said = finish(node.start(command, "--schedule_id=job", text=True), 0).stdout
        assert "said not yet, and attempt 2 is at" in " ".join(said.split())
    status = node.json("status")
    assert [each["schedule_id"] for each in status["waiting"]] == ["job"]
    assert (status["failing"], failures_told(fleet), skips(fleet, "below")) == ([], 0, [])

    fleet.update("job", **change)
    assert (statuses(fleet), failures_told(fleet)) == (["failed"], 1)
    assert wait_until(lambda: skips(fleet, "below")) == [(tick, "upstream_failed")]


def test_follow_says_that_it_waits_and_ends_as_the_last_attempt(fleet, node):
    node.add("job", "exit 3", retry_for="2h", retry_wait="1h")
    node.start_resident()
    follower = node.start("run_schedule", "--schedule_id=job", "--follow", text=True)
    assert "waiting, as attempt 1 said not yet" in follower.stderr.readline()
    fleet.update("job", abort_running=1)
    finish(follower, 3)


def test_a_timeout_a_refusal_and_exec_schedule_do_not_wait(fleet, node):
    node.add_due("slow", "sleep 600", timeout="1s", retry_for="1h")
    for name in "ab":
        node.add_due(name, f"echo N={name} >{FILE}")
    step(node, "join", "a", "b", retry_for="1h")
    node.add("job", "false", retry_for="1h")
    node.run_pass()
    node.cicada("exec_schedule", "--schedule_id=job", status=1)
    seen = [statuses(fleet, name) for name in ("slow", "join", "job")]
    assert seen == [["timed_out"], ["failed"], ["failed"]]


def test_a_task_waits_too(fleet, node):
    router = cicada.Router()
    router.task("t")(lambda task: task.attempt > 1 or task.fail("no file"))
    node.add_due("job", task_type="t", retry_for="1h", retry_wait="0s", **NO_COMMAND)
    with cicada.Worker(router, str(node.config_path)):
        wait_until(lambda: statuses(fleet) == ["waiting", "succeeded"])
