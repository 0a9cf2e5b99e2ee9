"""`server_tags` with `run_on=any`."""

from collections import Counter
from datetime import timedelta

import pytest

from tests.support.fleet import finish, kill
from tests.support.pools import (
    IN_POOL,
    alone,
    assert_each_second_once,
    make_pool,
    silence,
    tag,
    wait_for_skip,
)
from tests.support.waiting import wait_until


def add_many(fleet, count):
    """All have one tick, which is due when this returns and not before."""
    fleet.sql(
        "INSERT INTO schedules (schedule_id, server_tags, interval_mask, exec_command, is_enabled,"
        " catch_up, first_run_date, last_run_date)"
        " SELECT 'job-' || number, '{pool}', 'every 1h', 'true', 1, 'all',"
        " tick, tick + interval '1 s'"
        " FROM generate_series(1, %s) number, date_trunc('second', now() - interval '1 min') tick",
        count,
    )


def test_a_tick_runs_once_on_a_node_with_all_the_tags_and_in_utc(fleet):
    outsider, *members = make_pool(fleet, 3)
    for member in members:
        tag(member, "pool", "big", "other").env["TZ"] = "Asia/Tokyo"
    tick = outsider.add_due("job", server_id=None, server_tags=["pool", "big"])
    outsider.run_pass()
    assert fleet.runs() == []
    for agent in [member.start() for member in members]:
        finish(agent)
    assert [(run.scheduled_for, run.status) for run in fleet.runs()] == [(tick, "succeeded")]


@pytest.mark.parametrize("agents", ["resident", "passes"])
def test_400_jobs_are_shared_among_4_nodes(fleet, agents):
    nodes = make_pool(fleet, 4)
    if agents == "resident":
        for node in nodes:
            node.start_resident()
        wait_until(lambda: fleet.value("SELECT count(last_seen) FROM agents") == 4)
    add_many(fleet, 400)
    if agents == "passes":
        nodes[0].start()
        wait_until(fleet.runs)
        for node in nodes[1:]:
            node.start()
    wait_until(lambda: fleet.value("SELECT count(end_time) FROM schedule_log") >= 400)
    runs = fleet.runs()
    assert len(runs) == len({run.schedule_id for run in runs}) == 400
    assert max(Counter(run.server_id for run in runs).values()) <= 200


@pytest.mark.parametrize("kind", ["flags", "dependants"])
def test_400_flags_or_dependants_are_shared_too(fleet, kind):
    nodes = make_pool(fleet, 4)
    for node in nodes:
        node.start_resident()
    wait_until(lambda: fleet.value("SELECT count(last_seen) FROM agents") == 4)
    nodes[0].add("up")
    fleet.sql(
        "INSERT INTO schedules (schedule_id, server_tags, exec_command, is_enabled, run_after)"
        " SELECT 'job-' || number, '{pool}', 'true', 1, '{up}' FROM generate_series(1, 400) number"
    )
    is_up = kind == "dependants"
    fleet.sql("UPDATE schedules SET adhoc_execute = 1 WHERE (schedule_id = 'up') = %s", is_up)
    wait_until(lambda: fleet.value("SELECT count(end_time) FROM schedule_log") >= 400 + is_up)
    runs = [run for run in fleet.runs() if run.schedule_id != "up"]
    assert len(runs) == len({run.schedule_id for run in runs}) == 400
    assert max(Counter(run.server_id for run in runs).values()) <= 200


def test_what_is_dealt_to_a_dead_node_is_taken_up_by_another(fleet):
    survivor, dead = make_pool(fleet, 2)
    kill(dead.start_resident())
    names = ["a", "b", "c", "d"]
    for name in names:
        survivor.add(name, interval_mask="every 1s", overlap="allow", **IN_POOL)
    fleet.sql("UPDATE schedules SET is_enabled = 1")
    survivor.start_resident()
    for name in names:
        fleet.ended(name, 3)
        assert_each_second_once(fleet, name)
    assert {run.server_id for run in fleet.runs()} == {survivor.server_id}
    # A loaded machine can make a tick late, but none may be left with the dead node.
    first_ticks = [fleet.runs(name)[0].scheduled_for for name in names]
    stranded = "SELECT count(*) FROM active_runs WHERE scheduled_for <= %s"
    wait_until(lambda: fleet.value(stranded, max(first_ticks)) == 0)


def test_max_jobs_holds_and_the_rest_go_to_a_node_with_room(fleet):
    small, large = make_pool(fleet, 2)
    fleet.sql("UPDATE servers SET max_jobs = 1 WHERE server_id = %s", small.server_id)
    gate = fleet.gate()
    for number in range(5):
        small.add(f"job-{number}", gate.script, adhoc_execute=1, **IN_POOL)
    small.start()
    gate.wait_for()
    large.start()
    gate.wait_for(5)
    counts = Counter(run.server_id for run in fleet.runs())
    assert counts == {small.server_id: 1, large.server_id: 4}


def test_flags_retries_and_dependants_each_run_once(fleet):
    nodes = make_pool(fleet, 3)
    for node in nodes:
        node.start_resident()
    nodes[0].add("up", "[ $CICADA_ATTEMPT = 2 ]", retries=3, retry_wait="0", **IN_POOL)
    nodes[0].add("down", interval_mask=None, run_after=["up"], is_enabled=1, **IN_POOL)
    fleet.update("up", adhoc_execute=1)
    fleet.ended("down")
    for node in nodes:
        node.settle()
    runs = [
        (run.schedule_id, run.status) for run in fleet.runs() if "marker" not in run.schedule_id
    ]
    assert runs == [("up", "failed"), ("up", "succeeded"), ("down", "succeeded")]


def test_a_chain_keeps_its_order_when_others_may_take_its_steps(fleet):
    owner, other = make_pool(fleet, 2)
    gate = fleet.gate()
    owner.add_due("a", gate.script, is_async=0)
    owner.add_due("b", is_async=0)
    owner.add_due("c", is_async=0, **IN_POOL)
    owner.add_due("d", is_async=0, **IN_POOL)
    agent = owner.start()
    gate.wait_for()
    kill(agent)
    # Between two steps, and long after the pool's steps have become anybody's.
    fleet.sql(
        "SELECT cicada_close_lost(ARRAY[%s], ''); UPDATE active_runs SET open_at = now()",
        fleet.runs()[0].schedule_log_id,
    )
    other.start_resident()
    other.settle()
    assert fleet.runs("c") == []
    silence(owner)
    assert fleet.ended("c").end_time <= fleet.ended("d").start_time


def test_a_pool_with_no_live_node_has_its_ticks_accounted_for_by_others(fleet, node):
    (member,) = make_pool(fleet, 1)
    silence(member)
    ticks = node.add_hourly("job", catch_up="latest", **IN_POOL)
    fleet.backdate("job", ticks[0])
    node.run_pass()
    assert [(skip.reason, skip.tick_count) for skip in fleet.skips("job")] == [("no_live_node", 2)]
    assert fleet.runs() == []
    member.run_pass()
    assert [run.scheduled_for for run in fleet.runs()] == ticks[-1:]


def test_a_disabled_member_takes_nothing(fleet):
    disabled, other = make_pool(fleet, 2)
    fleet.sql("UPDATE servers SET is_enabled = 0 WHERE server_id = %s", disabled.server_id)
    other.add_due("job", **IN_POOL)
    disabled.run_pass()
    other.run_pass()
    assert [run.server_id for run in fleet.runs()] == [other.server_id]


def test_a_running_schedule_never_overlaps_itself_however_it_is_moved(fleet):
    first, second = make_pool(fleet, 2)
    gate = fleet.gate()
    first.add("job", alone(fleet, gate.script), interval_mask="every 1s", is_enabled=1)
    first.start_resident()
    second.start_resident()
    gate.wait_for()
    pinned = {"server_id": second.server_id, "server_tags": None}
    for place in [pinned, IN_POOL, {"run_on": "all"}, {"run_on": "any"}, pinned]:
        fleet.update("job", **place)
        tick = fleet.now() + timedelta(milliseconds=1)
        wait_until(lambda t=tick: any(skip.last_tick > t for skip in fleet.skips("job")))
    wait_for_skip(fleet, "job", "overlap")
    assert len(fleet.runs()) == 1
    gate.open()
    run = fleet.ended("job", 2)
    assert (run.server_id, run.status) == (second.server_id, "succeeded")
