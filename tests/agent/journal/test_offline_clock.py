"""`run_offline` after a reboot with no database, when the node's wall clock is wrong."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.support.fleet import kill
from tests.support.pools import SECOND, assert_each_second_once
from tests.support.waiting import wait_until
from tests.support.wrong_clock import SITE_FOLDER, WrongClock

HOUR = 3600


@pytest.fixture
def clock(fleet, island):
    clock = WrongClock(fleet.folder / "skew")
    island.node.env |= {"LD_PRELOAD": clock.library, "PYTHONPATH": str(SITE_FOLDER)}
    island.node.env |= clock.environment
    return clock


def begin(island, **columns):
    island.add(**columns)
    island.node.start()
    island.wait_for_more(1)


def reboot_offline(island, clock, skew_seconds):
    island.proxy.state = "cut"
    island.reboot()
    clock.set(skew_seconds)
    return island.node.start_resident(text=True)


def ticks(island):
    return [tick for _, tick in island.starts()]


def wait_for_early_tick(island):
    wait_until(lambda: max(ticks(island)) > island.fleet.now() + SECOND, "a tick to run early")


def wait_for_timely_tick(island):
    def has_run():
        now = island.fleet.now()
        return any(since < tick < now for tick in ticks(island))

    since = island.fleet.now()
    wait_until(has_run, "a tick to run on time")


def assert_nothing_is_skipped_early(fleet):
    assert all(skip.last_tick <= fleet.now() for skip in fleet.skips("job"))


def test_a_fast_clock_costs_no_tick_that_is_due_after_the_database_is_back(fleet, island, clock):
    begin(island)
    reboot_offline(island, clock, HOUR)
    wait_for_early_tick(island)
    island.proxy.state = "up"
    wait_until(lambda: not island.journal.exists(), "the upload")
    assert_nothing_is_skipped_early(fleet)
    wait_for_timely_tick(island)


def test_a_clock_that_is_put_right_offline_takes_up_the_ticks_that_it_had_passed(
    fleet, island, clock
):
    begin(island)
    reboot_offline(island, clock, HOUR)
    wait_for_early_tick(island)
    clock.set(0)
    wait_for_timely_tick(island)
    island.come_back()
    assert_nothing_is_skipped_early(fleet)


def test_a_slow_clock_that_is_put_right_offline_holds_nothing_up(island, clock):
    begin(island)
    agent = reboot_offline(island, clock, -HOUR)
    next(line for line in agent.stderr if "trouble" in line)
    clock.set(0)
    wait_for_timely_tick(island)


@pytest.mark.parametrize("catch_up", ["skip", "all"])
@pytest.mark.parametrize("then", ["online", "offline", "offline after an upload", "moved"])
def test_a_tick_that_ran_early_is_neither_run_again_nor_skipped(
    fleet, island, clock, then, catch_up
):
    begin(island, catch_up=catch_up)
    agent = reboot_offline(island, clock, 6)
    wait_for_early_tick(island)
    kill(agent)
    clock.set(0)
    if then == "moved":
        heir = fleet.node("heir")
        fleet.update("job", server_id=heir.server_id)
        heir.start_resident()
    island.proxy.state = "cut" if then == "offline" else "up"
    island.node.start_resident()
    if then == "offline after an upload":
        wait_until(lambda: not island.journal.exists(), "the upload")
        island.proxy.state = "cut"
    last_early = max(ticks(island))
    wait_until(lambda: max(ticks(island)) > last_early + SECOND, "the early ticks to be past")
    island.proxy.state = "up"
    island.finish()
    assert_each_second_once(fleet, "job")


def add_for_next_boot(fleet, island, **columns):
    island.add(interval_mask="@reboot", **columns)
    island.node.run_pass()
    fleet.backdate("job", "2001-01-01")
    fleet.sql("UPDATE agents SET booted_at = '2000-01-01'")
    island.node.run_pass()


@pytest.mark.parametrize("skew_seconds", [HOUR, -HOUR])
def test_runs_are_logged_with_their_true_times(fleet, island, clock, skew_seconds):
    gate = fleet.gate()
    add_for_next_boot(fleet, island, then=gate.script)
    before = fleet.now()
    reboot_offline(island, clock, skew_seconds)
    gate.wait_for()
    started = fleet.now()
    wait_until(lambda: fleet.now() > started + 2 * SECOND)
    island.proxy.state = "up"
    wait_until(lambda: not island.journal.exists(), "the upload")
    opened = fleet.now()
    gate.open()
    run = fleet.ended("job")
    assert before - SECOND < run.start_time < started + SECOND
    assert opened - SECOND < run.end_time
    island.node.settle()
    assert len(island.starts()) == 1


@pytest.mark.parametrize("skew_seconds", [HOUR, -HOUR])
def test_a_run_that_its_keeper_never_got_is_logged_with_its_true_start(
    fleet, island, clock, skew_seconds
):
    add_for_next_boot(fleet, island)
    before = fleet.now()
    agent = reboot_offline(island, clock, skew_seconds)
    wait_until(island.starts)
    started = fleet.now()
    kill(agent)
    kill(island.node.keeper())
    for record in Path(island.node.folder.runs).iterdir():
        record.unlink()
    wait_until(lambda: fleet.now() > started + 2 * SECOND)
    island.proxy.state = "up"
    island.node.start_resident()
    run = fleet.ended("job")
    assert run.error_detail == "The node has no record of the run"
    assert before - SECOND < run.start_time < started + SECOND


def test_ticks_that_a_slow_clock_runs_are_cut_out_of_a_skip_that_it_never_heard_of(
    fleet, island, clock
):
    first = fleet.now().replace(microsecond=0) - timedelta(hours=1)
    last = first + 99 * SECOND
    island.add(first_run_date=first, last_run_date=last)
    island.node.run_pass()
    # As if that pass had made its claim, and died before it heard so.
    fleet.backdate("job", first)
    island.node.run_pass()
    copy = json.loads(island.copy.read_text())
    assert datetime.fromisoformat(copy["readings"][0].pop("last_tick")) == last
    island.copy.write_text(json.dumps(copy))
    reboot_offline(island, clock, int((first + 20 * SECOND - fleet.now()).total_seconds()))
    island.wait_for_more()
    island.come_back()
    assert_each_second_once(fleet, "job")
    skips = fleet.skips("job")
    assert (skips[0].first_tick, skips[-1].last_tick) == (first, last)


def test_a_fast_clock_that_ran_a_due_tick_leaves_those_before_it_skipped(fleet, island, clock):
    first = fleet.now().replace(microsecond=0) - timedelta(hours=2, minutes=1)
    island.add(interval_mask="every 1h", catch_up="latest", first_run_date="2099-01-01")
    island.node.run_pass()
    # As if the node had seen the schedule, and then been off for three ticks.
    fleet.update("job", first_run_date=first)
    fleet.backdate("job", first)
    readings = fleet.value("SELECT cicada_offline_copy(%s)", island.node.server_id)["readings"]
    island.copy.write_text(json.dumps(json.loads(island.copy.read_text()) | {"readings": readings}))
    reboot_offline(island, clock, HOUR // 2)
    wait_until(island.starts)
    island.proxy.state = "up"
    island.node.settle()
    island.node.settle()
    assert [run.scheduled_for for run in fleet.runs("job")] == [first + timedelta(hours=2)]


def test_a_tick_that_ran_early_is_done_again_as_its_next_attempt(fleet, island, clock):
    begin(island)
    reboot_offline(island, clock, HOUR)
    wait_for_early_tick(island)
    early = max(island.come_back(), key=lambda run: run.scheduled_for)
    fleet.sql("SELECT cicada_redo('job', ARRAY[%s], NULL)", early.scheduled_for)
    attempts = "SELECT attempt FROM schedule_log WHERE scheduled_for = %s ORDER BY start_time"
    wait_until(lambda: fleet.sql(attempts, early.scheduled_for) == [(1,), (2,)], "attempt 2")


def test_runs_of_an_earlier_boot_with_a_fast_clock_keep_their_order_and_lengths(
    fleet, island, clock
):
    begin(island, then="sleep 0.5")
    reboot_offline(island, clock, HOUR)
    wait_for_early_tick(island)
    island.wait_for_more()
    reboot_offline(island, clock, 0)
    wait_for_timely_tick(island)
    second_boot_had_begun_by = fleet.now()
    island.wait_for_more()
    reboot_offline(island, clock, 0)
    early = [run for run in island.come_back() if run.scheduled_for > fleet.now() + 60 * SECOND]
    lengths = [run.end_time - run.start_time for run in early if run.status == "succeeded"]
    assert min(lengths) >= 0.4 * SECOND
    assert early == sorted(early, key=lambda run: run.scheduled_for)
    assert max(run.start_time for run in early) < second_boot_had_begun_by
    assert max(run.end_time for run in early) < fleet.now()


def test_ticks_that_ran_early_are_not_repeated_when_a_deleted_id_comes_back(fleet, island, clock):
    begin(island)
    reboot_offline(island, clock, HOUR)
    wait_for_early_tick(island)
    island.wait_for_more()
    fleet.sql("DELETE FROM schedules")
    island.come_back()
    early = [tick for tick in ticks(island) if tick > fleet.now() + 60 * SECOND]
    island.add(is_enabled=0)
    assert len(early) > 1
    assert fleet.value("SELECT ran_early FROM schedule_cursors") == early


def fail_early(fleet, island, clock, skew_seconds, **columns):
    """Returns once the database has the failure of a tick that ran early, and all before it."""
    broken = fleet.folder / "broken"
    begin(island, then=f"[ ! -e {broken} ]", retries=1, retry_wait="0s", **columns)
    agent = reboot_offline(island, clock, skew_seconds)
    wait_for_early_tick(island)
    broken.touch()
    island.wait_for_more(2)
    kill(agent)
    broken.unlink()
    clock.set(0)
    island.proxy.state = "up"
    island.node.start_resident()
    wait_until(lambda: any(run.status == "failed" for run in fleet.runs("job")), "the failure")


def test_the_retry_of_an_early_tick_waits_for_that_tick(fleet, island, clock):
    fail_early(fleet, island, clock, 8)
    retry = "SELECT start_time, scheduled_for FROM schedule_log WHERE attempt = 2"
    wait_until(lambda: fleet.sql(retry), "the retry")
    assert all(start >= tick for start, tick in fleet.sql(retry))


@pytest.mark.parametrize(
    ("overlap", "catch_up"), [("skip", "latest"), ("replace", "latest"), ("skip", "all")]
)
def test_a_retry_that_waits_for_its_tick_and_the_ticks_before_it_spare_each_other(
    fleet, island, clock, overlap, catch_up
):
    fail_early(fleet, island, clock, HOUR, overlap=overlap)
    fleet.update("job", catch_up=catch_up)
    waiting = "SELECT run_id FROM active_runs WHERE attempt = 2 AND scheduled_for > now()"
    retries = set(fleet.sql(waiting))
    for _ in range(3):
        wait_for_timely_tick(island)
    assert retries
    assert retries <= set(fleet.sql(waiting))


@pytest.mark.parametrize(
    "columns", [{"first_run_at": "2000-01-01"}, {"interval_mask": "@reboot"}, {"run_offline": 0}]
)
def test_a_retry_does_not_wait_for_a_tick_that_may_rightly_start_early(fleet, island, columns):
    island.add()
    earliest = "SELECT cicada_earliest_retry('job', '2099-01-01')"
    assert fleet.value(earliest)
    fleet.update("job", **columns)
    assert fleet.value(earliest) is None


def test_the_retry_of_an_early_tick_gets_its_delay_and_all_of_retry_for(fleet, island):
    island.add(is_enabled=1, interval_mask="@yearly", delay="10min", retry_for="1h")
    tick = fleet.now() + timedelta(days=1)
    fleet.sql(
        "INSERT INTO active_runs"
        " (run_id, schedule_id, server_id, origin, scheduled_for, started_at)"
        " VALUES ('early', 'job', 1, 'tick', %s, now() - interval '2 h')",
        tick,
    )
    fleet.sql("SELECT cicada_free_slot('early', 'failed', true, may_mean_not_yet => true)")
    assert fleet.sql("SELECT attempt, not_before FROM active_runs") == [
        (2, tick + timedelta(minutes=10))
    ]
