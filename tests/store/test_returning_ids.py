"""However a schedule's id comes back, no tick that it has accounted for runs again."""

from datetime import timedelta

import pytest

from tests.support.waiting import wait_until

DELETE = "DELETE FROM schedules"
LOAD = {"catch_up": "all"}


def ticks_run(fleet, schedule_id="job"):
    return [run.scheduled_for for run in fleet.runs(schedule_id)]


@pytest.mark.parametrize(
    "removal",
    [DELETE, "TRUNCATE schedules CASCADE", "UPDATE schedules SET schedule_id = 'other'"],
)
@pytest.mark.parametrize("run_on", ["node", "any", "all"])
def test_only_the_ticks_that_are_new_run(fleet, node, removal, run_on):
    fleet.sql("UPDATE servers SET tags = '{etl}'")
    place = (
        {} if run_on == "node" else {"server_id": None, "server_tags": ["etl"], "run_on": run_on}
    )
    ticks = node.add_hourly("job", **LOAD, **place)
    node.run_pass()
    assert ticks_run(fleet) == ticks
    fleet.sql(f"{removal}; DELETE FROM schedule_log")

    one_more = ticks[-1] + timedelta(hours=1)
    node.add_hourly("job", **LOAD, **place, first_run_date=ticks[0], last_run_date=one_more)
    node.run_pass()
    assert ticks_run(fleet) == [one_more]


def test_a_revert_repeats_nothing_and_a_backfill_does(fleet, node):
    ticks = node.add_hourly("job", **LOAD)
    node.run_pass()
    node.cicada("delete_schedule", "--schedule_id=job")
    node.cicada("revert_change", f"--change_id={fleet.value('SELECT max(change_id) FROM changes')}")
    node.run_pass()
    assert ticks_run(fleet) == ticks

    node.cicada("backfill_schedule", "--schedule_id=job", "--from=1 day ago", "--to=now")
    node.run_pass()
    assert ticks_run(fleet) == ticks + ticks


def test_commands_count_only_the_ticks_that_will_run(fleet, node):
    ticks = node.add_hourly("job", **LOAD)
    node.run_pass()
    fleet.sql(DELETE)
    path = fleet.folder / "jobs.yml"
    path.write_text(
        "schedules:\n  job: {interval_mask: every 1h, exec_command: 'true', catch_up: all,"
        f" first_run_date: '{ticks[0].isoformat()}'}}\n"
    )
    assert "2 past ticks will run" in node.cicada("apply_schedules", path).stdout
    node.add_hourly("job", **LOAD, first_run_date=ticks[0], last_run_date="infinity", is_enabled=0)
    assert node.json("show_schedule", "--schedule_id=job")["backlog"] == 2
    fleet.update("job", is_enabled=1)
    node.run_pass()
    assert len(ticks_run(fleet)) == len(set(ticks_run(fleet))) == 5


def test_a_schedule_that_is_renamed_to_the_id_takes_up_its_position(fleet, node):
    ticks = node.add_hourly("job", **LOAD)
    node.run_pass()
    fleet.sql(DELETE)
    node.add_hourly("new", **LOAD, first_run_date=ticks[0], last_run_date=ticks[-1])
    fleet.update("new", schedule_id="job")
    node.run_pass()
    assert ticks_run(fleet) == ticks


def test_a_node_that_takes_a_deleted_members_place_repeats_nothing(fleet, node):
    fleet.sql("UPDATE servers SET tags = '{etl}'")
    ticks = node.add_hourly("job", **LOAD, server_id=None, server_tags=["etl"], run_on="all")
    node.run_pass()
    fleet.sql("DELETE FROM servers")
    successor = fleet.node("successor")
    fleet.sql("UPDATE servers SET tags = '{etl}'")
    successor.run_pass()
    assert ticks_run(fleet) == ticks


def test_a_tick_that_ran_early_is_not_repeated_and_blocks_no_other(fleet, node):
    early = {"interval_mask": "0 0 29 2 *", "first_run_at": fleet.now(), "is_enabled": 1}
    for _ in range(2):
        node.add("job", **early)
        node.run_pass()
        fleet.sql(DELETE)
    assert len(fleet.runs()) == 1

    node.add("job", interval_mask="every 1s", is_enabled=1)
    node.start()
    fleet.ended("job", 2)


def test_ticks_that_ran_offline_after_the_deletion_are_not_repeated(fleet, island):
    columns = {**LOAD, "first_run_date": fleet.now().replace(microsecond=0)}
    island.add(**columns)
    island.go_offline()
    fleet.sql(DELETE)
    island.wait_for_more()
    island.come_back()
    wait_until(lambda: not island.copy.exists(), "the node to drop its copy")

    island.add(**columns, run_offline=0)
    island.node.start()
    island.wait_for_more()
    island.finish()


@pytest.mark.parametrize(
    "statement",
    [
        """WITH d AS (DELETE FROM schedules WHERE schedule_id = 'job' RETURNING *)
        INSERT INTO schedules SELECT * FROM d""",
        "UPDATE schedules SET schedule_id = CASE schedule_id WHEN 'job' THEN 'old' ELSE 'job' END",
    ],
)
def test_one_statement_may_take_the_id_away_and_bring_it_back(fleet, node, statement):
    ticks = node.add_hourly("job", **LOAD)
    node.run_pass()
    node.add_hourly("new", **LOAD, first_run_date=ticks[0], last_run_date=ticks[-1])
    fleet.sql(statement)
    node.run_pass()
    assert ticks_run(fleet) == ticks


def test_a_rename_brings_along_no_waiting_tick_that_the_id_has_run(fleet, node):
    ticks = node.add_hourly("job", **LOAD)
    node.run_pass()
    fleet.sql(DELETE)
    node.add("new", is_enabled=1)
    fleet.sql(
        "INSERT INTO active_runs (schedule_id, server_id, origin, scheduled_for)"
        " VALUES ('new', %s, 'tick', %s)",
        node.server_id,
        ticks[0],
    )
    fleet.update("new", schedule_id="job")
    node.run_pass()
    assert ticks_run(fleet) == ticks
