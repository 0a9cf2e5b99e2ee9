"""A person's open transaction holds up only what it has locked."""

from datetime import timedelta

import pytest

from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT FROM schedules WHERE schedule_id = 'locked' FOR UPDATE",
        "UPDATE schedules SET parameters = '' WHERE schedule_id = 'locked'",
        "DELETE FROM schedules WHERE schedule_id = 'locked'",
    ],
)
def test_a_locked_schedule_waits_alone(fleet, node, statement):
    node.add_due("locked")
    node.add_due("free")
    with fleet.connect() as person:
        person.cursor().execute(statement)
        node.run_pass()
        assert [(run.schedule_id, run.returncode) for run in fleet.runs()] == [("free", 0)]
    node.run_pass()
    assert [run.returncode for run in fleet.runs("locked")] == [0]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT FROM schedules FOR UPDATE",
        "UPDATE schedules SET abort_running = 1",
        "DELETE FROM schedule_log",
        "DELETE FROM run_output",
    ],
)
def test_a_result_whose_rows_are_locked_holds_up_no_other(fleet, node, statement):
    gate = fleet.gate()
    node.add_due("locked", f"echo before; {gate.script}; echo after; exit 7")
    node.start()
    wait_until(lambda: fleet.sql("SELECT 1 FROM run_output"), "the live output")
    keeper = node.keeper()
    with fleet.connect() as person:
        person.cursor().execute(statement)
        gate.open()
        wait_until(lambda: not keeper.is_running() or not keeper.children(), "the job to end")
        node.add("free", "echo free", adhoc_execute=1)
        node.run_pass()
        assert fleet.output(fleet.ended("free")) == b"free\n"
    node.run_pass()
    run = fleet.ended("locked")
    assert (run.returncode, fleet.output(run)) == (7, b"before\nafter\n")
    wait_until(lambda: fleet.schedule("locked").is_running == 0)


def test_a_locked_row_of_skipped_ticks_holds_up_nothing(fleet, node):
    first = fleet.now().replace(second=0, microsecond=0) - timedelta(hours=1)
    node.add("late", interval_mask="* * * * *", is_enabled=1, last_run_date=first)
    fleet.backdate("late", first)
    node.run_pass()
    fleet.update("late", last_run_date=first + timedelta(minutes=1))
    fleet.backdate("late", first)
    node.add_due("free")
    with fleet.connect() as person:
        person.cursor().execute("DELETE FROM skipped_ticks")
        node.run_pass()
    assert fleet.ended("free").returncode == 0
    assert sum(skip.tick_count for skip in fleet.skips("late")) == 2


def test_a_locked_server_holds_up_nothing(fleet, node):
    node.hold()
    with fleet.connect() as person:
        person.cursor().execute("SELECT FROM servers FOR UPDATE")
        fleet.update("held", abort_running=1)
        assert fleet.ended("held").status == "aborted"
        fleet.update("held", adhoc_execute=1, adhoc_parameters="-c true")
        node.run_pass()
        assert fleet.ended("held", 2).status == "succeeded"
