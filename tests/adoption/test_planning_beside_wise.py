"""Commands that change many schedules, while some nodes are still Wise's."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from cicada.core.schedule.fields import Schedule
from cicada.planning.shifts import is_seamless
from cicada.store.queries import runs

HOURLY = {"interval_mask": "0 * * * *", "is_enabled": 1}


@pytest.fixture
def fleet(wise_fleet, cli):
    cli("init_db", "--commit")
    return wise_fleet


@pytest.fixture
def ours(fleet):
    return fleet.node("ours")


def column(fleet, name):
    return dict(fleet.sql(f"SELECT schedule_id, {name} FROM schedules"))


def test_only_our_nodes_get_new_shifts(fleet, one, ours, cli):
    for node, name in zip([one, one, ours, ours], "abxy", strict=True):
        node.add(name, **HOURLY)
    assert re.search("because of Wise's agent: .*a.*b", cli("smart_schedule"))
    shifted = {name for name, mask in column(fleet, "smart_interval_mask").items() if mask}
    assert shifted in ({"x"}, {"y"})


@pytest.mark.parametrize(("old", "new"), [(10, 40), (40, 10)])
def test_a_change_is_seamless_only_outside_the_two_ticks(old, new):
    schedule = Schedule(interval_mask=f"{old} * * * *")
    hour = datetime(2030, 1, 1, tzinfo=UTC)
    unsafe = [
        second
        for second in range(3600)
        if not is_seamless(schedule, f"{new} * * * *", "UTC", hour + timedelta(seconds=second))
    ]
    assert unsafe == list(range(10 * 60 - 5, 40 * 60 + 16))


@pytest.mark.parametrize("action", ["rollback --full", "blocklist --schedule_id=job"])
def test_a_shift_is_taken_back_only_when_that_is_safe(fleet, one, cli, monkeypatch, action):
    one.add("job", smart_interval_mask="40 * * * *", **HOURLY)
    hour = fleet.now().replace(minute=0, second=0, microsecond=0)
    monkeypatch.setattr(runs, "clock", lambda _: hour + timedelta(minutes=20))
    assert f"Try again at {hour:%H}:40:30 UTC" in cli.error(1, "smart_schedule", *action.split())
    assert fleet.schedule("job").smart_interval_mask == "40 * * * *"
    monkeypatch.setattr(runs, "clock", lambda _: hour + timedelta(minutes=40, seconds=30))
    cli("smart_schedule", *action.split())
    assert (fleet.schedule("job").smart_interval_mask, fleet.waiting("job")) == (None, [])


def test_spreading_gives_wise_only_what_it_can_honour(fleet, ours, cli):
    for name in "ab":
        ours.add(name, retries=1, **HOURLY)
    for name in "xy":
        ours.add(name, smart_interval_mask="59 * * * *", **HOURLY)
    spread = "spread_schedules", f"--from_server_ids={ours.server_id}"
    assert "can't honour" in cli.error(1, *spread, "--to_server_ids=1")
    cli(*spread, f"--to_server_ids=1,{ours.server_id}", "--commit")
    assert column(fleet, "server_id") == {"a": ours.server_id, "b": ours.server_id, "x": 1, "y": 1}
    assert (fleet.schedule("x").smart_interval_mask, fleet.waiting("x")) == ("59 * * * *", [])


def test_a_wide_pause_does_what_it_can(fleet, one, ours, cli):
    one.add("theirs", **HOURLY)
    ours.add("mine", **HOURLY)
    cli.error(2, "pause_schedules", "--schedule_id=theirs", "--schedule_id=mine")
    assert not any(column(fleet, "paused_at").values())
    result = cli.run("pause_schedules", "--all")
    assert (result.returncode, "mine" in result.stdout, "theirs" in result.stderr) == (
        1,
        True,
        True,
    )
    assert [name for name, since in column(fleet, "paused_at").items() if since] == ["mine"]


def test_the_plan_of_an_apply_is_refused_as_its_commit_would_be(fleet, one, cli, tmp_path):
    file = tmp_path / "jobs.yml"
    job = "schedules:\n  job: {server_id: one, interval_mask: '0 * * * *', exec_command: a%s}"
    for _ in ("a new schedule", "a stored one"):
        file.write_text(job % ", timeout: 5m, env: {TOKEN: hush}")
        refusal = cli.error(2, "apply_schedules", file)
        assert "can't honour env, timeout" in refusal
        assert "hush" not in refusal
        file.write_text(job % "")
        cli("apply_schedules", file, "--commit")
    file.write_text(job % "b")
    assert "1 to change" in cli("apply_schedules", file)


def test_a_pools_load_is_not_forecast_on_its_nodes(fleet, ours, cli):
    fleet.sql("UPDATE servers SET tags = '{etl}'")
    ours.add("job", server_id=None, server_tags=["etl"], run_on="all", **HOURLY)
    assert [node["peak_jobs"] for node in cli.json("forecast")] == [0, 0, 1]
