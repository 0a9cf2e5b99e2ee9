"""What follows when a node comes back, or never does, after others have moved on."""

from datetime import timedelta

import psycopg2
import pytest

from tests.support.fleet import kill
from tests.support.waiting import wait_until


def test_a_success_that_comes_after_its_release_is_followed(fleet, node):
    node.add("down", interval_mask=None, run_after=None, is_enabled=0)
    node.hold("up")[0].kill()
    fleet.update("down", run_after=["up"], is_enabled=1)
    fleet.sql("SELECT cicada_close_lost(ARRAY(SELECT run_id FROM active_runs), 'Released')")
    fleet.gate("up").open()
    wait_until(lambda: not node.keeper(), "the job to end")
    node.run_pass()
    up, down = fleet.runs()
    assert (up.status, down.status, down.scheduled_for) == (
        "succeeded",
        "succeeded",
        up.scheduled_for,
    )


def test_a_run_is_not_rerun_once_its_schedule_says_report(fleet, node):
    _, gate = node.hold(on_lost="rerun")
    fleet.update("held", on_lost="report")
    kill(*fleet.processes())
    gate.open()
    node.run_pass()
    assert [run.status for run in fleet.runs()] == ["lost"]


def test_an_offline_schedule_made_again_elsewhere_waits_for_its_old_node(fleet, node):
    other = fleet.node("other")
    node.add("job", run_offline=1, is_enabled=1)
    node.run_pass()
    fleet.sql("DELETE FROM schedules")
    other.add_due("job")
    other.run_pass()
    assert fleet.runs() == []
    node.run_pass()
    other.run_pass()
    assert [run.server_id for run in fleet.runs()] == [other.server_id]


def test_a_deleted_nodes_overdue_ticks_are_accounted_for_by_its_pool(fleet, node):
    gone = fleet.node("gone")
    fleet.sql("UPDATE servers SET tags = '{all}'")
    minute = fleet.now().replace(second=0, microsecond=0) - timedelta(minutes=10)
    targets = {"server_id": None, "server_tags": ["all"], "run_on": "all"}
    node.add("job", interval_mask="* * * * *", is_enabled=1, last_run_date=minute, **targets)
    fleet.backdate("job", minute - timedelta(minutes=29))
    fleet.sql("DELETE FROM servers WHERE server_id = %s", gone.server_id)
    node.run_pass()
    counts = {skip.slot: skip.tick_count for skip in fleet.skips("job")}
    assert counts == {node.server_id: 30, gone.server_id: 30}


def test_a_node_cannot_name_a_file_elsewhere_or_send_a_cursor_into_the_future(fleet, node):
    node.add("job", is_enabled=1)
    with pytest.raises(psycopg2.errors.CheckViolation):
        fleet.sql("SELECT cicada_request_exec('../x', 'job', %s)", node.server_id)
    fleet.sql(
        "SELECT cicada_claim_ticks(1, json_agg(json_build_object('schedule_id', schedule_id,"
        " 'slot', 0, 'revision', revision, 'last_tick', '9000-01-01', 'stay_seconds', 0,"
        " 'holds_back', false)), NULL) FROM schedule_cursors"
    )
    assert fleet.value("SELECT last_tick FROM schedule_cursors") is None
