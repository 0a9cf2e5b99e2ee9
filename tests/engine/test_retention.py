"""`retention`: what passes delete, and what they keep."""

import pytest


@pytest.fixture
def pruning(node):
    node.config["retention"] = {"output": "30d", "runs": "365d"}
    node.write_config()
    return node


def add_history(fleet, schedule_id, *ages_in_days, copies=1, table="schedule_log"):
    """Runs named SCHEDULE-AGE-COPY, each with output."""
    fleet.sql(
        f"WITH made AS (INSERT INTO {table} (schedule_log_id, server_id, schedule_id, full_command,"
        " start_time, end_time, returncode, status, output_bytes)"
        " SELECT concat_ws('-', %s, age, n), 1, %s, 'true', at, at, 0, 'succeeded', 2"
        " FROM unnest(%s) age, generate_series(1, %s) n,"
        " LATERAL (SELECT now() - make_interval(days => age, secs => n) AS at) t RETURNING *)"
        " INSERT INTO run_output SELECT schedule_log_id, 0, 'hi', end_time FROM made",
        *(schedule_id, schedule_id, list(ages_in_days), copies),
    )


def ids_in(fleet, table, column="schedule_log_id"):
    return sorted(row[0] for row in fleet.sql(f"SELECT {column} FROM {table}"))


def test_with_no_retention_nothing_is_deleted(fleet, node):
    add_history(fleet, "gone", 4000, 3000)
    node.run_pass()
    assert len(fleet.runs()) == len(ids_in(fleet, "run_output", "run_id")) == 2


def test_old_history_goes_and_each_schedules_latest_run_stays(fleet, pruning):
    for name in ("busy", "rare"):
        pruning.add(name)
    add_history(fleet, "busy", 400, copies=1200)
    add_history(fleet, "busy", 100, 1)
    add_history(fleet, "rare", 900, 800)
    add_history(fleet, "deleted", 700)
    add_history(fleet, "archived", 500, 2, table="schedule_log_historical")
    fleet.sql(
        "INSERT INTO skipped_ticks (schedule_id, first_tick, last_tick, tick_count, reason)"
        " SELECT 'busy', now() - interval '500 d', now() - make_interval(days => age), age, 'late'"
        " FROM unnest('{400,3}'::int[]) age"
    )
    pruning.run_pass()
    assert ids_in(fleet, "schedule_log") == ["busy-1-1", "busy-100-1", "rare-800-1"]
    assert ids_in(fleet, "schedule_log_historical") == ["archived-2-1"]
    assert ids_in(fleet, "run_output", "run_id") == ["archived-2-1", "busy-1-1", "rare-800-1"]
    assert [skip.tick_count for skip in fleet.skips("busy")] == [3]
    assert "2 bytes not kept" in pruning.cicada("show_output", "--run_id=busy-100-1").stdout


def test_a_run_that_holds_its_slot_stays_and_goes_in_a_later_sweep(fleet, pruning):
    add_history(fleet, "lost", 500)
    fleet.sql(
        "INSERT INTO active_runs (run_id, schedule_id, origin, started_at, server_id)"
        " VALUES ('lost-500-1', 'lost', 'tick', now(), 99)"
    )
    pruning.run_pass()
    assert len(fleet.runs()) == 1
    fleet.sql("DELETE FROM active_runs")
    fleet.sql("UPDATE retention_sweeps SET began_at = now() - interval '2 d', due_at = now()")
    pruning.run_pass()
    assert fleet.runs() == []


def test_locked_history_holds_up_neither_the_rest_nor_a_claim(fleet, pruning):
    add_history(fleet, "old", 500, 600)
    pruning.add_due("job")
    with fleet.connect() as person:
        person.cursor().execute(
            "SELECT FROM schedule_log WHERE schedule_log_id = 'old-500-1' FOR UPDATE"
        )
        pruning.run_pass()
    assert [run.schedule_id for run in fleet.runs()] == ["old", "job"]


def test_a_tick_whose_run_is_deleted_does_not_run_again(fleet, pruning):
    pruning.add_due("job", "echo ran >>witness")
    pruning.run_pass()
    fleet.sql("DELETE FROM schedule_log")
    fleet.update("job", parameters=fleet.schedule("job").parameters)
    pruning.run_pass()
    assert (fleet.folder / "witness").read_text() == "ran\n"


def test_status_says_how_large_history_is_and_how_fast_it_grows(fleet, node):
    add_history(fleet, "job", 0, 5, copies=50)
    history = node.json("status")["history"]
    assert (history["runs"], history["runs_a_day"]) == (100, 50)
    assert history["bytes_a_day"] == history["bytes"] // 2 > 0
    assert "about 100 runs" in node.cicada("status").stdout


def test_a_batch_stays_short_when_many_ranges_begin_at_one_tick(fleet):
    fleet.sql(
        "INSERT INTO skipped_ticks (schedule_id, first_tick, last_tick, tick_count, reason)"
        " SELECT n, '2020-01-01', '2020-01-01', 1, 'late' FROM generate_series(1, 1200) n"
    )
    left = [1200]
    while fleet.value("SELECT cicada_prune(%s)", '{"skips": 86400}'):
        left.append(fleet.value("SELECT count(*) FROM skipped_ticks"))
    assert sorted(set(left)) == [0, 200, 700, 1200]


def test_a_batch_that_fails_does_not_fail_the_pass(fleet, pruning):
    fleet.sql("ALTER TABLE retention_sweeps RENAME TO gone")
    pruning.add_due("job")
    pruning.run_pass()
    assert fleet.ended("job").status == "succeeded"


def test_changes_are_kept_unless_retention_names_them(fleet, pruning):
    pruning.add("edited")
    pruning.add("deleted")
    for retries in (1, 2):
        fleet.update("edited", retries=retries)
    fleet.update("edited", abort_running=1)
    fleet.sql("DELETE FROM schedules WHERE schedule_id = 'deleted'")
    fleet.sql("UPDATE servers SET max_jobs = 3")
    fleet.sql("UPDATE changes SET changed_at = changed_at - interval '400 d'")
    fleet.sql("UPDATE servers SET max_jobs = 4; UPDATE servers SET max_jobs = 5")
    changes = "SELECT schedule_id, action, after ->> 'retries' FROM changes ORDER BY change_id"
    before = fleet.sql(changes)
    pruning.run_pass()
    assert fleet.sql(changes) == before

    pruning.config["retention"]["changes"] = "365d"
    pruning.write_config()
    pruning.run_pass()
    assert fleet.sql(changes) == [
        ("edited", "changed", "2"),
        ("edited", "requested", None),
        ("deleted", "deleted", None),
        *[(None, "changed", None)] * 2,
    ]
