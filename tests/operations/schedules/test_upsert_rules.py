"""Zones, variables, dependencies, backlogs and defaults, as `upsert_schedule` takes them."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

UPSERT = ["upsert_schedule", "--schedule_id=job"]
NEEDED = ["--interval_mask=@yearly", "--exec_command=true"]
SHOW = ["show_schedule", "--schedule_id=job"]


def after(schedule_id, upstreams):
    flags = [f"--run_after={upstreams}", "--interval_mask=", "--exec_command=true"]
    return ["upsert_schedule", f"--schedule_id={schedule_id}", *flags]


def test_dates_are_in_the_schedules_own_zone(cli, fleet):
    tokyo = ZoneInfo("Asia/Tokyo")
    cli(*UPSERT, *NEEDED, "--timezone=Asia/Tokyo", "--last_run_date=2127-01-01 09:00")
    assert fleet.schedule("job").last_run_date == datetime(2127, 1, 1, tzinfo=UTC)
    before = fleet.now()
    cli(*UPSERT, "--first_run_date=tomorrow 6:00")
    start = fleet.schedule("job").first_run_date.astimezone(tokyo)
    todays = {now.astimezone(tokyo).date() for now in (before, fleet.now())}
    assert (start.hour, start.minute) == (6, 0)
    assert start.date() - timedelta(days=1) in todays


def test_env_flags_replace_the_whole_set(cli, fleet):
    assert "Dropped" not in cli(*UPSERT, *NEEDED, "--env=A=1", "--env", "B=x=y,z")
    assert fleet.schedule("job").env == {"A": "1", "B": "x=y,z"}
    assert "Dropped from env: A\n" in cli(*UPSERT, "--env=B=2", "--env=C=")
    assert fleet.schedule("job").env == {"B": "2", "C": ""}
    assert "Dropped from env: B, C\n" in cli(*UPSERT, "--env=")
    assert fleet.schedule("job").env is None


def test_env_values_are_hidden_unless_asked_for(cli):
    assert "hunter2" not in cli(*UPSERT, *NEEDED, "--env=TOKEN=hunter2", "--adhoc_execute=1")
    listings = [["list_schedules", "--json"], ["list_server_schedules", "--json"]]
    for command in [SHOW, [*SHOW, "--json"], *listings]:
        assert "TOKEN" in cli(*command)
        assert "hunter2" not in cli(*command)
        assert "hunter2" in cli(*command, "--show_env")


def test_dependencies_must_exist_and_form_no_cycle(cli, fleet, node):
    node.add("a")
    assert "no schedule has the id 'nope'" in cli.error(2, *after("b", "a,nope"))
    assert "cycle" in cli.error(2, *after("b", "b"))
    cli("upsert_schedule", "--schedule_id=b", "--run_after=a", "--exec_command=true")
    assert "When a and b have succeeded." in cli(*after("c", "a,b"))
    assert "cycle" in cli.error(2, *after("a", "c"))
    assert fleet.schedule("a").run_after is None
    assert "after a, b" in cli("list_schedules")
    assert "These run after it: b, c" in cli("show_schedule", "--schedule_id=a")
    assert "'b', 'c'" in cli.error(1, "delete_schedule", "--schedule_id=a")
    for schedule_id in "cba":
        cli("delete_schedule", f"--schedule_id={schedule_id}")


def test_a_large_backlog_needs_commit_only_when_it_is_made(cli, fleet):
    hourly = [*UPSERT, "--interval_mask=@hourly", "--exec_command=true", "--catch_up=all"]
    hourly += ["--is_enabled=1", "--first_run_date=2020-01-01"]
    assert "1,001 past ticks" in cli.error(2, *hourly, "--last_run_date=2020-02-11 16:00")
    assert cli.json("list_schedules") == []
    assert "1,000 past ticks will run" in cli(*hourly, "--last_run_date=2020-02-11 15:00")
    assert "--commit" in cli.error(2, *UPSERT, "--first_run_date=2019-12-31")
    assert fleet.schedule("job").first_run_date == datetime(2020, 1, 1, tzinfo=UTC)
    cli(*UPSERT, "--first_run_date=2019-12-31", "--commit")
    assert "1,024 past ticks" in cli(*UPSERT, "--tags=unrelated")
    assert "--is_enabled=1 --commit" in cli(*UPSERT, "--is_enabled=0")
    assert "--commit" in cli.error(2, *UPSERT, "--is_enabled=1")


def test_defaults_fill_in_new_schedules_only(cli, fleet, node):
    node.add("old")
    node.config["defaults"] = {"retries": 3, "tags": ["a"], "interval_mask": "@daily", "delay": 5}
    node.write_config()
    cli(*UPSERT, "--exec_command=true", "--retries=1", "--delay=")
    job = fleet.schedule("job")
    assert (job.retries, job.tags, job.interval_mask) == (1, ["a"], "@daily")
    assert job.delay == timedelta(0)
    cli("upsert_schedule", "--schedule_id=old", "--timeout=1m")
    assert fleet.schedule("old").retries == 0
    cli("upsert_schedule", "--schedule_id=next", "--run_after=job", "--exec_command=true")
    assert fleet.schedule("next").interval_mask is None


def test_listing_by_tag(cli, node):
    node.add("both", tags=["a", "b"])
    node.add("one", tags=["a"])
    node.add("none")
    for tag, expected in {"a": ["both", "one"], "a,b": ["both"], "c": []}.items():
        assert [row["schedule_id"] for row in cli.json("list_schedules", "--tag", tag)] == expected
