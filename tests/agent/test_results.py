"""What runs hand on to their steps, and the date that each is given."""

import json
import os
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import cicada
from tests.agent.test_pipelines import step
from tests.support.fleet import kill
from tests.support.waiting import wait_until

FILE = '"$CICADA_RESULT_FILE"'
SHOW = "env | grep ^CICADA_INPUT_ | sort"
NO_COMMAND = {"server_id": None, "exec_command": None, "parameters": None}


@pytest.fixture
def client(node):
    with cicada.connect(str(node.config_path)) as client:
        yield client


def result_files(node):
    return list(Path(node.folder.runs).glob("*.result"))


def test_a_step_gets_its_upstreams_results_on_each_attempt(fleet, node):
    secret = json.dumps({"TOKEN": "hunter2hunter2"})
    node.add_due("a", f"printf 'ROWS=3\\nurl=x?%s' $TOKEN >{FILE}", env=secret)
    node.add_due("b", f"echo ROWS=3 >{FILE}")
    node.add_due("c")
    script = f"{SHOW}; [ $CICADA_ATTEMPT = 2 ]"
    step(node, "join", "a", "b", "c", script=script, retries=1, retry_wait="0s")
    node.run_pass()
    assert fleet.ended("a").result == {"ROWS": "3", "url": "x?${TOKEN}"}
    assert fleet.ended("c").result is None
    seen = b"CICADA_INPUT_ROWS=3\nCICADA_INPUT_URL=x?${TOKEN}\nCICADA_INPUT_url=x?${TOKEN}\n"
    assert [fleet.output(run) for run in fleet.runs("join")] == [seen, seen]
    assert node.cicada("exec_schedule", "--schedule_id=join", status=1).stdout == seen.decode()
    assert result_files(node) == []


def test_upstreams_that_disagree_fail_the_step_before_it_starts(fleet, node, client):
    node.add_due("a", f"echo ROWS=3 >{FILE}")
    node.add_due("b", f"echo rows=4 >{FILE}")
    step(node, "command", "a", "b", script="echo ran")
    for name in ("polled", "handled"):
        step(node, name, "a", "b", task_type=name, **NO_COMMAND)
    node.run_pass()
    router = cicada.Router()
    router.task("handled")(lambda task: task.log.info("ran"))
    with cicada.Worker(router, client):
        fleet.ended("handled")
    assert client.poll("polled") is None
    for run in map(fleet.ended, ("command", "polled", "handled")):
        assert (run.status, run.returncode, run.output_bytes) == ("failed", 2, 0)
        assert run.error_detail == "Not started: a and b give different values for ROWS"


@pytest.mark.parametrize("user", [None, pytest.param("nobody", marks=pytest.mark.root)])
def test_what_is_no_result_fails_the_run_and_is_removed(fleet, node, user):
    (fleet.folder / "other").write_text("A=1")
    cases = {
        f"mkfifo {FILE}": "It is not a plain file",
        f"ln -s {fleet.folder}/other {FILE}": "It is not a plain file",
        f"mkdir -p {FILE}/a/b": "It is not a plain file",
        f"yes A=1 | head -n 20000 >{FILE}": "It is over 64 KiB",
        f"printf 'A=1\\noops' >{FILE}": "Line 2 is not NAME=VALUE",
    }
    for number, script in enumerate(cases):
        node.add(f"job-{number}", f"printf %s {FILE}; {script}", adhoc_execute=1, run_as=user)
    node.run_pass()
    for number, cause in enumerate(cases.values()):
        run = fleet.ended(f"job-{number}")
        assert (run.status, run.returncode, run.result) == ("failed", 65, None)
        assert run.error_detail.startswith(f"CICADA_RESULT_FILE: {cause}")
        wait_until(lambda run=run: not os.path.lexists(fleet.output(run)))
    assert (fleet.folder / "other").exists()


@pytest.mark.root
def test_another_users_job_has_a_folder_of_its_own(fleet, node):
    script = f"cd $(dirname {FILE}); stat -c '%a %U' .; pwd; echo A=1 >draft; mv draft {FILE}"
    run = node.run_now(script, run_as="nobody")
    rights, folder = fleet.output(run).decode().splitlines()
    assert (run.result, rights, os.path.exists(folder)) == ({"A": "1"}, "700 nobody", False)


@pytest.mark.parametrize("victim", ["agent", "keeper"])
def test_a_result_outlives_a_kill(fleet, node, victim):
    env = json.dumps({"TOKEN": "hunter2hunter2"})
    _, gate = node.hold(then=f"echo A=$TOKEN >{FILE}", env=env)
    killed = getattr(node, victim)()
    kill(killed)
    if victim == "keeper":
        wait_until(lambda: (keeper := node.keeper()) and keeper.pid != killed.pid)
        node.settle()
    gate.open()
    node.run_pass()
    assert fleet.ended("held").result == {"A": "${TOKEN}"}


def test_values_go_from_a_task_to_a_command_and_back(fleet, node, client, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2hunter2")
    values = {"N": 3, "OK": True, "NONE": None, "DEEP": {"a": [None], "b": None}}
    router, seen = cicada.Router(), []
    router.task("first")(lambda task: task.set_result(values | {"T": ["hunter2hunter2"]}))
    router.task("last")(lambda task: seen.append((task.inputs, task.date)))
    zone = "Pacific/Kiritimati"
    columns = {"task_type": "first", "timezone": zone, "catch_up": "all", **NO_COMMAND}
    (tick,) = node.add_hourly("first", count=1, **columns)
    step(node, "middle", "first", script=f"{SHOW}; echo N=$CICADA_INPUT_N >{FILE}")
    step(node, "last", "first", "middle", task_type="last", **NO_COMMAND)
    with cicada.Worker(router, client):
        fleet.ended("first")  # An agent would skip the tick of a task that has no worker yet.
        node.start_resident()
        fleet.ended("last")
    assert fleet.output(fleet.ended("middle")).decode().replace("CICADA_INPUT_", "") == (
        'DEEP={"a": [null], "b": null}\nN=3\nNONE=\nOK=true\nT=["${API_TOKEN}"]\n'
    )
    assert seen == [(values | {"T": ["${API_TOKEN}"]}, tick.astimezone(ZoneInfo(zone)).date())]


def test_a_polled_task_hands_on_its_result(fleet, node, client):
    node.add("a", adhoc_execute=1, task_type="t", **NO_COMMAND)
    task = wait_until(lambda: client.poll("t"))
    task.set_result({"rows": 3})
    task.finish()
    run = fleet.ended("a")
    assert (run.result, task.date) == ({"rows": 3}, run.dated_at.astimezone(UTC).date())


def test_call_task_gives_inputs_and_a_date_and_checks_the_result():
    def handler(task):
        task.set_result({"rows": task.inputs["rows"] + 1, "day": str(task.date)})

    called = cicada.call_task(handler, inputs={"rows": 1}, date=date(2027, 1, 31))
    assert called.result == {"rows": 2, "day": "2027-01-31"}
    for bad in ("A=1", {"a-b": 1}, {1: 1}, {"a": "\0"}, {"a": object()}, {"a": "x" * 65535}):
        with pytest.raises(cicada.BadInputError, match="Can't set the result"):
            cicada.call_task(lambda task, bad=bad: task.set_result(bad))


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_the_date_is_in_the_schedules_zone_and_steps_share_it(fleet, node, zone):
    script = "printf %s $CICADA_DATE"
    tick = datetime(2020, 5, 5, 10, 30, tzinfo=UTC)
    dates = {"first_run_date": tick, "last_run_date": tick, "catch_up": "all"}
    node.add("a", script, interval_mask="every 1h", is_enabled=1, timezone=zone, **dates)
    step(node, "b", "a", script=script)
    node.add("asked", script, adhoc_execute=1, timezone=zone)
    node.run_pass()
    day = {"Pacific/Kiritimati": b"2020-05-06", "Pacific/Pago_Pago": b"2020-05-04"}[zone]
    assert [fleet.output(fleet.ended(name)) for name in "ab"] == [day, day]
    asked = fleet.ended("asked")
    assert fleet.output(asked).decode() == str(asked.dated_at.astimezone(ZoneInfo(zone)).date())
