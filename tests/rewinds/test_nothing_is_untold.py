"""A rewind costs no request or tick in silence, and people hear of each that may have lost any."""

import json
import shutil
from datetime import timedelta

import pytest

import cicada
from tests.support.fleet import finish
from tests.support.rewinds import (
    Witness,
    back_up,
    end_hold,
    needs_local_server,
    point_at,
    recover,
    restore,
    wait_for_reports,
)

pytestmark = needs_local_server

ALERTS = "SELECT detail FROM alerts WHERE event = 'database_went_back' ORDER BY alert_id"


def alerts_after_a_watch(fleet):
    """As if the 75 s that the watch waits after an outage were over."""
    fleet.sql("UPDATE fleet_watch SET outage_ended_at = '-infinity', chores_done_at = '-infinity'")
    fleet.sql("UPDATE fleet_watch SET chores_done_at = now()")
    fleet.sql("UPDATE fleet_watch SET watched_at = now()")
    return [row.detail for row in fleet.sql(ALERTS)]


def test_a_new_flag_is_served_and_a_lost_freeze_is_kept(fleet, node, empty_database):
    witness = Witness(fleet)
    node.add_due("asked-again", witness.script)
    node.add("asked-once", witness.script, adhoc_execute=1)
    ticks = node.add_hourly("frozen", witness.script, catch_up="all")
    dump = back_up(fleet)
    freeze = [[ticks[0].isoformat(), fleet.now().isoformat(), "frozen"]]
    fleet.sql(
        "UPDATE schedule_cursors SET pauses = %s WHERE schedule_id = 'frozen'", json.dumps(freeze)
    )
    node.run_pass()
    assert witness.counts() == {"asked-again": 1, "asked-once": 1}

    restored = restore(dump, empty_database)
    restored.update("asked-again", adhoc_execute=1)
    point_at(empty_database, node)
    recover(restored, node)
    assert witness.counts() == {"asked-again": 2, "asked-once": 1}
    assert [(skip.tick_count, skip.reason) for skip in restored.skips("frozen")] == [
        (3, "restored")
    ]


def test_each_flag_that_a_silent_node_may_have_served_is_told(fleet, node, empty_database):
    """There are enough of them that a hash would make some look like runs of Wise's agent."""
    other = fleet.node("other")
    other.run_pass()
    names = {f"job-{number}" for number in range(50)}
    for name in names:
        node.add(name, adhoc_execute=1)
    restored = restore(back_up(fleet), empty_database)
    point_at(empty_database, other)
    recover(restored, other)
    told = "SELECT schedule_id FROM alert_signals WHERE event = 'lost' UNION"
    told += " SELECT schedule_id FROM alert_states WHERE event = 'lost'"
    assert {row.schedule_id for row in restored.sql(told)} == names


def test_workers_alone_are_told_and_a_late_task_leaves_its_range(
    fleet, empty_database, monkeypatch
):
    first = fleet.now().replace(microsecond=0) - timedelta(minutes=270)
    timing = {"interval_mask": "every 1h", "first_run_date": first, "catch_up": "all"}
    fleet.insert("task", task_type="t", is_enabled=1, **timing)
    dump = back_up(fleet)
    restored = restore(dump, empty_database)
    config = fleet.node(register=False, database=empty_database).config_path
    monkeypatch.setenv("CICADA_CONFIG", str(config))
    with cicada.connect() as client:
        assert client.poll("t") is None
    (alert,) = alerts_after_a_watch(restored)
    assert "5 ticks are skipped as uncertain" in alert

    late, second = first + timedelta(hours=1), timedelta(seconds=1)
    result = {
        "schedule_log_id": "late",
        "schedule_id": "task",
        "full_command": "task t",
        "scheduled_for": late.isoformat(),
        "attempt": 1,
        "status": "succeeded",
        "returncode": 0,
    }
    restored.sql("SELECT cicada_finish(NULL, %s, '{}', '{}', '{}')", json.dumps([result]))
    assert [(s.first_tick, s.last_tick, s.tick_count) for s in restored.skips("task")] == [
        (first, late - second, 1),
        (late + second, first + timedelta(hours=4), 3),
    ]

    # The alert of one rewind is still open when the next comes.
    restored.sql("UPDATE database_state SET timeline = 'another'")
    restored.sql("UPDATE database_state SET server_started_at = NULL")
    with cicada.connect() as client:
        assert client.poll("t") is None
    assert len(alerts_after_a_watch(restored)) == 2


def test_a_loss_is_told_with_no_memory_of_it_and_when_it_shows_late(fleet, node, empty_database):
    node.run_pass()
    node.add_hourly("billing", catch_up="all")
    node.add("step", interval_mask=None, run_after=["billing"])
    dump = back_up(fleet)
    node.run_pass()
    restored = restore(dump, empty_database)
    point_at(empty_database, node)
    memory, aside = f"{node.folder.path}/memory", fleet.folder / "aside"
    shutil.move(memory, aside)
    node.run_pass()
    (alert,) = alerts_after_a_watch(restored)
    assert "3 ticks are skipped as uncertain" in alert

    restored.update("billing", interval_mask="0 0 * * *")
    assert restored.value("SELECT cicada_possible_masks('step')") == ["0 0 * * *", "every 1h"]

    restored.sql("UPDATE rewinds SET ended_at = ended_at - interval '2 hours'")
    told = "SELECT detail FROM cicada_find_rewind(is_for_alert => true)"
    assert restored.sql(told) == []
    restored.sql("SELECT cicada_note_loss(server_id, mark, mark + 1) FROM rewind_nodes")
    assert restored.value(told).startswith("It lost ")


def test_a_move_after_the_loss_does_not_change_what_is_uncertain(fleet, node, empty_database):
    witness, silent = Witness(fleet), fleet.node("silent")
    node.run_pass()
    silent.run_pass()
    for name in ("off-early", "off-in-hold", "off-twice"):
        silent.add_hourly(name, witness.script, catch_up="all")
    node.add_hourly("onto", witness.script, catch_up="all")
    dump = back_up(fleet)
    silent.run_pass()

    restored = restore(dump, empty_database)
    point_at(empty_database, node, silent)
    restored.update("off-early", server_id=node.server_id)
    agent = node.start()
    wait_for_reports(restored, 1)
    restored.update("off-in-hold", server_id=node.server_id)
    restored.update("off-twice", server_id=None, server_tags=["nobody"])
    restored.update("off-twice", server_id=node.server_id, server_tags=None)
    restored.update("onto", server_id=silent.server_id)
    end_hold(restored)
    finish(agent)
    assert witness.doubles() == []
    assert restored.sql("SELECT schedule_id, tick_count, reason FROM skipped_ticks ORDER BY 1") == [
        (name, 3, "uncertain") for name in ("off-early", "off-in-hold", "off-twice")
    ]
    assert restored.value("SELECT pauses FROM schedule_cursors WHERE schedule_id = 'onto'") == []


@pytest.mark.parametrize(("retry_of", "told"), [("first", []), ("another", [("failed",)])])
def test_a_failure_is_not_told_if_its_retry_was_reported_first(fleet, node, retry_of, told):
    node.add("job")
    log = """
        INSERT INTO schedule_log (
            schedule_log_id, server_id, schedule_id, full_command, start_time, end_time, status,
            returncode
        ) VALUES ({}, 1, 'job', 'true', now(), now(), %s, %s)
    """
    fleet.sql(log.format("cicada_next_attempt_id(%s)"), retry_of, "succeeded", 0)
    fleet.sql(log.format("%s"), "first", "failed", 1)
    assert fleet.sql("SELECT event FROM alert_signals") == told
