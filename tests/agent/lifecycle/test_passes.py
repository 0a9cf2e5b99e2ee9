"""What one pass starts, and what it logs."""

import itertools
from datetime import timedelta

from tests.support.fleet import finish
from tests.support.waiting import wait_until


def test_a_due_job_is_logged_with_its_tick_result_and_output(fleet, node):
    tick = node.add_due("report", "echo out; echo err >&2; exit 3")
    node.run_pass()
    (run,) = fleet.runs()
    assert (run.status, run.returncode, run.error_detail) == ("failed", 3, "out\nerr")
    assert (run.scheduled_for, run.attempt, run.server_id) == (tick, 1, node.server_id)
    assert tick < run.start_time <= run.end_time <= fleet.now()
    assert fleet.output(run) == b"out\nerr\n"
    assert fleet.schedule("report").is_running == 0
    wait_until(lambda: not fleet.processes(), "an idle node to hold no process")


def test_async_jobs_run_at_once(fleet, node):
    gate = fleet.gate()
    for name in "abc":
        node.add_due(name, gate.script)
    agent = node.start()
    gate.wait_for(3)
    assert [(run.status, run.end_time) for run in fleet.runs()] == [("running", None)] * 3
    assert fleet.value("SELECT sum(is_running) FROM schedules") == 3
    gate.open()
    finish(agent)
    assert [run.status for run in fleet.runs()] == ["succeeded"] * 3


def test_sync_jobs_run_by_order_then_id_and_a_failure_does_not_stop_them(fleet, node):
    for name, order in [("a", 3), ("c", 2), ("b", 2), ("d", 1)]:
        script = f"echo {name}+ >>order; sleep 0.05; echo {name}- >>order; exit 1"
        node.add_due(name, script, is_async=0, schedule_order=order)
    node.run_pass()
    assert "".join((fleet.folder / "order").read_text().split()) == "d+d-b+b-c+c-a+a-"
    runs = fleet.runs()
    assert all(one.end_time <= next_.start_time for one, next_ in itertools.pairwise(runs))


def test_twenty_passes_at_once_then_twenty_in_turn_run_each_job_once(fleet, node):
    for number in range(10):
        node.add_due(f"job-{number}", f"echo {number} >>ran", is_async=number % 2)
    for process in [node.start() for _ in range(20)]:
        result = finish(process)
        assert (result.stdout, result.stderr) == (b"", b"")
    for _ in range(20):
        node.run_pass()
    assert sorted((fleet.folder / "ran").read_text().split()) == list("0123456789")
    assert len(fleet.runs()) == 10


def test_twelve_hours_without_a_pass_are_one_row_and_one_run(fleet, node):
    minute = fleet.now().replace(second=0, microsecond=0)
    node.add("often", interval_mask="* * * * *", is_enabled=1, last_run_date=minute)
    fleet.backdate("often", minute - timedelta(hours=12))
    node.run_pass()
    (skip,) = fleet.skips("often")
    assert (skip.reason, skip.tick_count) == ("late", 720)
    assert skip.last_tick == minute - timedelta(minutes=1)
    assert [run.scheduled_for for run in fleet.runs()] == [minute]
