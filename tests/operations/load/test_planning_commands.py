from datetime import timedelta

import pytest

from cicada.core.errors import CicadaError
from cicada.operations.load.shifts import set_shifts
from cicada.operations.runs import archive
from cicada.store.connection.database import Database
from cicada.store.queries import load
from tests.support.history import MIB, add_history

MINUTE = timedelta(minutes=1)


def add_measured(node, names, seconds=120, mask="0 * * * *", **columns):
    for name in names:
        node.add(name, interval_mask=mask, is_enabled=1, **columns)
        add_history(node.fleet, name, seconds, 100 * MIB)


def shifts_of(fleet):
    return dict(
        fleet.sql(
            "SELECT schedule_id, smart_interval_mask FROM schedules"
            " WHERE smart_interval_mask IS NOT NULL"
        )
    )


def homes_of(fleet):
    return dict(fleet.sql("SELECT schedule_id, server_id FROM schedules"))


def test_forecast(cli, fleet, node):
    fleet.node("idle")
    add_measured(node, "ab", mask="0 3 * * *")
    add_measured(node, ["slow"], 700, "*/10 * * * *")
    node.add("new", interval_mask="every 1s", is_enabled=1)
    busy, idle = cli.json("forecast")
    assert busy["overruns"] == [
        {"schedule_id": "slow", "seconds": 700, "gap_seconds": 600, "overlap": "skip"}
    ]
    assert (busy["peak_jobs"], busy["peak_memory_bytes"], idle["peak_jobs"]) == (4, 300 * MIB, 0)
    assert (busy["unmeasured"], len(busy["jobs"]), len(busy["coming_runs"])) == (["new"], 1440, 20)
    text = cli("forecast", "--server_id=1")
    assert "Jobs peak at 4, first at 03:0" in text
    assert "slow runs into its next tick: it takes 11m40s and is due after 10m" in text
    assert "█" in text
    assert "No server has the id 9" in cli.error(1, "forecast", "--server_id=9")


def test_optimise_and_roll_back(cli, fleet, node):
    add_measured(node, "abcd")
    assert "Nothing was changed" in cli("smart_schedule", "--dry_run")
    assert shifts_of(fleet) == {}
    text = cli("smart_schedule", "--num_generations", 5, "--crossover_type=uniform")
    assert "Not needed" in text
    assert "peak load 8 -> 2" in text
    assert "4 -> 1  400.0 MiB -> 100.0 MiB" in text
    first = shifts_of(fleet)
    assert len(first) == 3
    assert "No mask needs to change" in cli("smart_schedule", "optimise", "--random_seed=7")

    add_measured(node, "ef")
    cli("smart_schedule", "optimise", "--server_id=1")
    second = shifts_of(fleet)
    assert second != first
    cli("smart_schedule", "rollback", "--full")
    for expected in ({}, second, first, {}, {}):
        assert shifts_of(fleet) == expected
        cli("smart_schedule", "rollback", "--previous")


def test_jobs_at_the_days_end_have_a_whole_hour(cli, node):
    add_measured(node, "abcd", mask="59 23 * * *")
    assert "peak load 8 -> 2" in cli("smart_schedule")


def test_a_rollback_keeps_to_its_node_or_schedule(cli, fleet, node):
    add_measured(node, "abc")
    add_measured(fleet.node("node-2"), "xyz")
    cli("smart_schedule")
    one, other, *elsewhere = sorted(shifts_of(fleet))
    cli("smart_schedule", "rollback", "--full", "--schedule_id", one)
    assert sorted(shifts_of(fleet)) == [other, *elsewhere]
    cli("smart_schedule", "rollback", "--full", "--server_id=2")
    assert list(shifts_of(fleet)) == [other]


def test_what_is_left_alone(cli, fleet, node):
    add_measured(node, "ab")
    cli("smart_schedule")
    (shifted,) = shifts_of(fleet)
    flags = ["smart_schedule", "blocklist", "--schedule_id", shifted]
    assert "its shift is cleared" in cli(*flags, "--reason", "it's due at :00")
    assert cli.json("smart_schedule", "blocklist")[0]["reason"] == "it's due at :00"
    add_measured(node, ["sync"], is_async=0)
    add_measured(node, ["offline"], run_offline=1)
    add_measured(node, ["odd"], mask="0,1 * * * *")
    assert cli("smart_schedule").count("Left alone") == 4
    assert set(shifts_of(fleet)) == {"a", "b"} - {shifted}
    assert "is off" in cli(*flags, "--remove")
    assert "was not on" in cli(*flags, "--remove")


@pytest.mark.parametrize(
    ("status", "line", "cause"),
    [
        (2, "smart_schedule rollback", "--full or --previous"),
        (2, "smart_schedule rollback --full --previous", "--full or --previous"),
        (2, "smart_schedule rollback --full --server_id=1 --schedule_id=a", "not both"),
        (1, "smart_schedule rollback --full --schedule_id=", "No schedule"),
        (2, "smart_schedule --schedule_id=a", "does not go with optimise"),
        (2, "smart_schedule --server_id=", "whole number"),
        (1, "smart_schedule --server_id=0", "No server"),
        (2, "smart_schedule blocklist --remove", "--schedule_id"),
        (1, "smart_schedule blocklist --schedule_id=a", "No schedule"),
        (2, "spread_schedules --from_server_ids=1, --to_server_ids=1", "whole number"),
        (1, "spread_schedules --from_server_ids=1 --to_server_ids=1,9", "No server"),
        (2, "archive_schedule_log --days_to_keep=0", "from 1"),
    ],
)
def test_refusals(cli, status, line, cause):
    assert cause in cli.error(status, *line.split())


def test_editing_a_mask_clears_its_shift(cli, fleet, node):
    for name in "abc":
        node.add(name, interval_mask="0 * * * *", smart_interval_mask="7 * * * *")
    fleet.update("a", interval_mask="0 3 * * *")
    cli("upsert_schedule", "--schedule_id=b", "--interval_mask=0 3 * * *")
    fleet.update("c", interval_mask="0 * * * *", schedule_description="The same mask")
    assert shifts_of(fleet) == {"c": "7 * * * *"}


def shift(fleet, mask):
    with Database(fleet.settings) as database, database.transaction():
        set_shifts(database, load.timings(database), {"job": mask})


def add_daily(node, minutes_from_now):
    """Returns the old tick, and a function from minutes after that to a mask."""
    tick = node.fleet.now().replace(second=0, microsecond=0) + minutes_from_now * MINUTE
    # A zone in which it is about noon, so that no shift here crosses midnight.
    hours = 12 - tick.hour

    def mask(minutes):
        return f"{tick + timedelta(hours=hours, minutes=minutes):%M %H} * * *"

    node.add("job", interval_mask=mask(0), is_enabled=1, timezone=f"Etc/GMT{-hours:+d}")
    node.fleet.backdate("job", tick - 60 * MINUTE)
    return tick, mask


def ticks_run(fleet):
    return [run.scheduled_for for run in fleet.runs("job")]


def test_a_shift_after_the_run_does_not_double_it(fleet, node):
    tick, mask = add_daily(node, -2)
    node.run_pass()
    for new in (mask(1), mask(20), None):
        shift(fleet, new)
        node.run_pass()
        assert (ticks_run(fleet), fleet.skips("job"), fleet.waiting("job")) == ([tick], [], [])
        assert fleet.value("SELECT next_tick FROM schedule_cursors") >= tick + timedelta(days=1)


@pytest.mark.parametrize("minutes", [-20, 1])
def test_a_shift_to_a_past_minute_does_not_drop_a_due_run(fleet, node, minutes):
    tick, mask = add_daily(node, -2)
    shift(fleet, mask(minutes))
    node.run_pass()
    assert (ticks_run(fleet), fleet.skips("job")) == ([tick], [])


def test_a_shift_to_a_coming_minute_takes_a_due_tick_along(fleet, node):
    tick, mask = add_daily(node, -2)
    shift(fleet, mask(30))
    node.run_pass()
    assert (ticks_run(fleet), fleet.skips("job")) == ([], [])
    assert fleet.value("SELECT next_tick FROM schedule_cursors") == tick + 30 * MINUTE


def test_a_coming_tick_is_carried_over_once_until_the_mask_is_edited(fleet, node):
    tick, mask = add_daily(node, 20)
    for new in (mask(-40), None, mask(-30)):
        shift(fleet, new)
        assert [(run.scheduled_for, run.not_before) for run in fleet.waiting("job")] == [
            (tick,) * 2
        ]
    fleet.update("job", interval_mask="@manual")
    assert fleet.waiting("job") == []


def test_ticks_missed_before_a_shift_are_accounted_for(fleet, node):
    tick, mask = add_daily(node, -2)
    fleet.backdate("job", tick - timedelta(days=3))
    shift(fleet, mask(-20))
    node.run_pass()
    assert (ticks_run(fleet), [skip.tick_count for skip in fleet.skips("job")]) == ([tick], [3])


def test_a_shift_worked_out_from_an_old_mask_is_refused(fleet, node):
    add_measured(node, "a")
    with Database(fleet.settings) as database:
        as_read = load.timings(database)
        fleet.update("a", interval_mask="0 3 * * *")
        with pytest.raises(CicadaError, match="edited meanwhile"), database.transaction():
            set_shifts(database, as_read, {"a": "7 * * * *"})
    assert shifts_of(fleet) == {}


def test_spread_balances_by_run_time(cli, fleet, node):
    fleet.node("node-2")
    fleet.node("node-3")
    fleet.sql("UPDATE servers SET is_enabled = 0 WHERE server_id = 3")
    add_measured(node, ["long"], 400, smart_interval_mask="7 * * * *")
    add_measured(node, "abc", 100, smart_interval_mask="7 * * * *")
    node.add("new", is_enabled=1)
    flags = ["spread_schedules", "--from_server_ids=1", "--to_server_ids", "1,2,3"]
    assert "node-3 is disabled" in cli(*flags)
    assert set(homes_of(fleet).values()) == {1}
    flags += ["--exclude_disabled_servers", "--commit"]
    assert "0 -> 1  0.0 MiB -> 100.0 MiB" in cli(*flags)
    assert homes_of(fleet) == {"long": 2, "a": 1, "b": 1, "c": 1, "new": 1}
    assert set(shifts_of(fleet)) == set("abc")
    assert cli(*flags) == "No schedule needs to move.\n"


def test_spread_empties_a_node_and_keeps_a_chain_together(cli, fleet, node):
    fleet.node("node-2")
    fleet.node("node-3")
    add_measured(node, "ab", is_async=0)
    node.add("disabled")
    cli("spread_schedules", "--from_server_ids=1", "--to_server_ids=2,3", "--commit")
    assert homes_of(fleet) == {"a": 2, "b": 2, "disabled": 3}


def test_force_restarts_only_what_moves(cli, fleet, node):
    other = fleet.node("node-2")
    gates = {name: fleet.gate(name) for name in "ab"}
    for name, gate in gates.items():
        node.add_due(name, gate.script)
    node.start()
    fleet.wait_for_launches(2)
    cli("spread_schedules", "--from_server_ids=1", "--to_server_ids=1,2", "--commit", "--force")
    stays, moves = sorted("ab", key=homes_of(fleet).get)
    assert fleet.ended(moves).status == "aborted"
    for gate in gates.values():
        gate.open()
    other.run_pass()
    again = fleet.ended(moves, 2)
    assert (again.server_id, again.status) == (2, "succeeded")
    assert (fleet.ended(stays).status, len(fleet.runs(stays))) == ("succeeded", 1)


def test_archive_keeps_what_is_in_use(cli, fleet, monkeypatch):
    monkeypatch.setattr(archive, "BATCH_ROWS", 3)
    add_history(fleet, "busy", 1, MIB, [1, *[20] * 7])
    add_history(fleet, "rare", 1, MIB, [30, 40, 50])
    add_history(fleet, "rare", None, MIB, [25])
    add_history(fleet, "busy", 1, MIB, [60])
    fleet.sql(
        "INSERT INTO active_runs (run_id, schedule_id, origin, started_at)"
        " SELECT schedule_log_id, schedule_id, 'tick', start_time FROM schedule_log"
        " ORDER BY start_time LIMIT 1"
    )
    everything = fleet.runs()
    with fleet.connect() as connection:
        connection.cursor().execute(
            "SELECT FROM schedule_log WHERE schedule_log_id = %s FOR UPDATE",
            [everything[1].schedule_log_id],
        )
        text = cli("archive_schedule_log", "--days_to_keep", 10)
    assert "of 12 old runs...\n" in text
    assert "Archived 8 runs older than 10 days.\nKept 4" in text
    assert "Archived 1 run " in cli("archive_schedule_log", "--days_to_keep=10")
    assert [(fleet.now() - run.start_time).days for run in fleet.runs()] == [60, 30, 25, 1]
    archived = fleet.sql("SELECT * FROM schedule_log_historical")
    assert sorted([*archived, *fleet.runs()]) == sorted(everything)


def test_an_archived_run_keeps_its_output(cli, fleet, node):
    run = node.run_now("echo kept")
    fleet.sql("UPDATE schedule_log SET start_time = start_time - interval '9 days'")
    add_history(fleet, "job", 1)
    assert "Archived 1 run " in cli("archive_schedule_log", "--days_to_keep=5")
    assert node.cicada("show_output", "--run_id", run.schedule_log_id).stdout == "kept\n"


def test_a_carried_tick_does_not_hold_up_an_adhoc_run(fleet, node):
    tick, mask = add_daily(node, 20)
    shift(fleet, mask(-40))
    fleet.update("job", adhoc_execute=1)
    node.start()
    assert fleet.ended("job").scheduled_for is None
    assert [run.scheduled_for for run in fleet.waiting("job")] == [tick]
