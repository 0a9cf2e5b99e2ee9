"""Timeouts, retries, overlap and a node's max_jobs."""

from datetime import timedelta

import pytest

from tests.support.fleet import finish, is_alive, kill
from tests.support.waiting import wait_until


def attempts(fleet, schedule_id):
    return [(run.attempt, run.status) for run in fleet.runs(schedule_id)]


def test_a_timeout_stops_the_run_and_is_retried(fleet, node):
    run = node.run_now("sleep 600", timeout="0.3s", retries=1, retry_wait="0")
    assert (run.returncode, run.error_detail[:9]) == (-15, "Timed out")
    assert attempts(fleet, "job") == [(1, "timed_out"), (2, "timed_out")]


def test_an_adopted_job_still_times_out(fleet, node):
    agent, gate = node.hold(timeout="1h")
    kill(agent, node.keeper())
    # As if the hour had passed meanwhile.
    with open(node.folder.record(fleet.runs()[0].schedule_log_id)) as file:
        record = file.read()
    assert "3600.0" in record
    with open(file.name, "w") as file:
        file.write(record.replace(": 3600.0", ": 0.01").replace(":3600.0", ":0.01"))
    node.run_pass()
    assert attempts(fleet, "held") == [(1, "timed_out")]
    assert not is_alive(gate.wait_for())


def test_retries_run_out_and_keep_the_adhoc_parameters(fleet, node):
    node.run_now(adhoc_parameters="-c 'exit 7'", retries=2, retry_wait="0")
    assert [(run.attempt, run.returncode) for run in fleet.runs()] == [(1, 7), (2, 7), (3, 7)]


@pytest.fixture
def pending_retry(fleet, node):
    node.add_due("job", "test $CICADA_ATTEMPT = 2", retries=3, retry_wait="1h")
    agent = node.start()
    fleet.ended("job")
    return agent


def test_a_pending_retry_survives_the_agent(fleet, node, pending_retry):
    kill(pending_retry)
    (retry,) = fleet.waiting("job")
    assert retry.not_before >= fleet.ended("job").end_time + timedelta(hours=1)
    fleet.sql("UPDATE active_runs SET not_before = now()")
    node.run_pass()
    assert attempts(fleet, "job") == [(1, "failed"), (2, "succeeded")]
    assert {run.scheduled_for for run in fleet.runs()} == {retry.scheduled_for}


def test_an_abort_cancels_a_pending_retry(fleet, pending_retry):
    fleet.update("job", abort_running=1)
    finish(pending_retry)
    assert (attempts(fleet, "job"), fleet.waiting("job")) == ([(1, "failed")], [])


def test_an_abort_is_not_retried(fleet, node):
    agent, _ = node.hold(retries=3, retry_wait="0")
    fleet.update("held", abort_running=1)
    finish(agent)
    assert attempts(fleet, "held") == [(1, "aborted")]


@pytest.mark.parametrize(
    ("overlap", "going", "statuses", "skipped"),
    [
        ("skip", 1, ["succeeded"], 2),
        ("queue", 1, ["succeeded"] * 2, 1),
        ("replace", 3, ["aborted", "aborted", "succeeded"], 0),
        ("allow", 3, ["succeeded"] * 3, 0),
    ],
)
def test_two_ticks_find_a_run_going(fleet, node, overlap, going, statuses, skipped):
    gate = fleet.gate()
    ticks = node.add_hourly("job", gate.script, overlap=overlap, catch_up="latest", is_enabled=0)
    agent = None
    for number, tick in enumerate(ticks, 1):
        with fleet.connect() as person, person:
            person.cursor().execute(
                "UPDATE schedules SET is_enabled = 1, last_run_date = %s;"
                "UPDATE schedule_cursors SET ticks_from = %s, superseded = '[]'",
                [tick, tick],
            )
        agent = agent or node.start()
        wait_until(lambda tick=tick: fleet.value("SELECT last_tick FROM schedule_cursors") == tick)
        gate.wait_for(min(number, going))
    assert sum(map(is_alive, gate.arrivals())) == (3 if overlap == "allow" else 1)
    gate.open()
    finish(agent)
    assert [run.status for run in fleet.runs()] == statuses
    assert sum(s.tick_count for s in fleet.skips("job") if s.reason == "overlap") == skipped


def test_over_max_jobs_the_rest_wait_in_order(fleet, node):
    fleet.sql("UPDATE servers SET max_jobs = 2")
    gate = fleet.gate()
    for order, name in enumerate("edcba"):
        node.add_due(name, gate.script, schedule_order=order)
    agent = node.start()
    gate.wait_for(2)
    assert {run.schedule_id for run in fleet.runs()} == {"e", "d"}
    assert all(map(fleet.waiting, "cba"))
    fleet.sql("UPDATE servers SET max_jobs = 3")
    gate.wait_for(3)
    assert fleet.runs()[-1].schedule_id == "c"
    gate.open()
    finish(agent)
    assert [run.status for run in fleet.runs()] == ["succeeded"] * 5


BAD_VALUES = [
    {"timezone": "Mars/Olympus"},
    {"delay": "-1s"},
    {"delay": "100000 years"},
    {"catch_up": "some"},
    {"overlap": "maybe"},
    {"timeout": "0"},
    {"timeout": "-1s"},
    {"retries": -1},
    {"retry_wait": "-100000 years"},
    {"env": "7"},
    {"env": '{"A=B": "c"}'},
    {"env": '{"A": 1e9999}'},
    {"env": '{"A": ' + "[" * 2000 + "]" * 2000 + "}"},
    {"working_dir": "relative"},
    {"interval_mask": "every 0s"},
]


def test_bad_values_harm_only_their_schedules(fleet, node):
    for number, columns in enumerate(BAD_VALUES):
        node.add_due(f"bad-{number}", **columns)
    node.add_due("good")
    node.run_pass()
    assert [(run.schedule_id, run.returncode) for run in fleet.runs()] == [("good", 0)]
    assert fleet.sql("SELECT schedule_id FROM schedule_cursors WHERE problem IS NULL") == [
        ("good",)
    ]
    fleet.sql("UPDATE schedules SET adhoc_execute = 1")
    node.run_pass()
    assert sum(run.end_time is not None for run in fleet.runs()) == len(BAD_VALUES) + 2
