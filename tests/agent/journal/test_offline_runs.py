"""`run_offline`: starting from the node's own copy, and accounting for it afterwards."""

import json
import os
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from cicada.agent.journal.offline import OfflineState
from cicada.agent.journal.offline_files import OfflineFiles
from cicada.system.clock import uptime
from tests.support.fleet import kill
from tests.support.pools import SECOND, alone, assert_each_second_once
from tests.support.proxy import LossyProxy
from tests.support.waiting import wait_until


@pytest.mark.parametrize("state", ["cut", "hung"])
def test_it_goes_on_starting_and_others_do_not(fleet, island, state):
    island.add()
    island.node.add("online", interval_mask="every 1s", is_enabled=1)
    island.go_offline(state)
    assert '"online"' not in island.journal.read_text()
    assert {run.status for run in island.come_back()} == {"succeeded"}
    assert all(run.waited_seconds >= 0 for run in fleet.runs("job"))
    assert_each_second_once(fleet, "job")


def test_it_goes_on_across_an_agents_death_and_a_reboot(fleet, island):
    island.add(catch_up="all")
    kill(island.go_offline())
    island.node.start()
    island.wait_for_more()
    island.reboot()
    island.node.start()
    island.wait_for_more()
    island.come_back()
    assert_each_second_once(fleet, "job")


def test_a_boot_is_one_tick_offline_and_online(fleet, island):
    island.add(interval_mask="@reboot")
    island.node.run_pass()
    fleet.backdate("job", "2001-01-01")
    fleet.sql("UPDATE agents SET booted_at = '2000-01-01'")
    island.node.run_pass()
    island.proxy.state = "cut"
    island.reboot()
    agent = island.node.start()
    island.wait_for_more(1)
    kill(agent)
    # The wall clock is put right.
    copy = json.loads(island.copy.read_text())
    island.copy.write_text(json.dumps(copy | {"wall_offset": copy["wall_offset"] + 5}))
    resident = island.node.start_resident(text=True)
    next(line for line in resident.stderr if "trouble" in line)
    island.proxy.state = "up"
    island.node.settle()
    assert (len(fleet.runs("job")), len(island.starts())) == (1, 1)


def test_a_claim_whose_answer_is_lost_is_one_run(fleet, island):
    island.add(overlap="allow", catch_up="all")
    island.node.start()
    island.wait_for_more(1)
    island.proxy.is_armed = True
    wait_until(lambda: island.proxy.has_lost_an_answer)
    island.wait_for_more()
    assert len(island.come_back()) == len(island.starts())
    assert_each_second_once(fleet, "job")


def test_an_offline_failure_is_retried_though_its_upload_had_to_wait(fleet, island):
    island.add(then='[ "$CICADA_ATTEMPT" = 2 ]', retries=1, retry_wait="0s", overlap="allow")
    island.go_offline()
    island.wait_for_more(1)
    ticks = {tick for _, tick in island.starts()}
    with fleet.connect() as person:
        person.cursor().execute("SELECT FROM schedule_cursors FOR UPDATE")
        island.node.add("online", adhoc_execute=1)
        island.proxy.state = "up"
        fleet.ended("online")
    wait_until(
        lambda: ticks <= {run.scheduled_for for run in fleet.runs("job") if run.attempt == 2},
        "a retry of each tick",
    )


def test_a_start_whose_answer_is_lost_waits_for_a_later_offline_run(fleet, island):
    gate = fleet.gate()
    island.add(then=alone(fleet, gate.script), is_enabled=0)
    island.node.run_pass()
    fleet.update("job", is_enabled=1)
    # The copy is made, the first tick is given its slot, and the agent dies before it hears so.
    with LossyProxy(fleet.settings, '"tick":', hangs=True, then="cut") as lossy:
        island.node.config["db_cicada"] |= lossy.settings
        island.node.write_config()
        agent = island.node.start()
        wait_until(lambda: lossy.has_lost_an_answer)
        kill(agent)
        tick = fleet.value("SELECT scheduled_for FROM active_runs")
        wait_until(lambda: fleet.now() > tick + 2 * SECOND)
        island.node.start_resident()
        gate.wait_for()
        lossy.state = "up"
        island.node.settle()
        gate.open()
        wait_until(
            lambda: ("job", tick) in island.starts() or fleet.skips("job")[0].first_tick == tick
        )
        fleet.ended("job", 2)
    assert 99 not in [run.returncode for run in fleet.runs()]
    assert_each_second_once(fleet, "job")


@pytest.mark.parametrize("limit", ["max_jobs", "chain"])
def test_order_and_limits_hold_offline(fleet, island, limit):
    gate = fleet.gate()
    if limit == "max_jobs":
        fleet.sql("UPDATE servers SET max_jobs = 1")
    for order, name in enumerate("cba"):
        island.add(
            name,
            alone(fleet, gate.script),
            interval_mask="every 1h",
            first_run_date="2099-01-01",
            schedule_order=order,
            is_async=int(limit == "max_jobs"),
        )
    island.node.run_pass()
    island.proxy.state = "cut"
    copy = json.loads(island.copy.read_text())
    until_due = datetime.fromisoformat("2099-01-01T00:00Z") - fleet.now()
    copy["clock_offset"] += until_due.total_seconds() + 1
    island.copy.write_text(json.dumps(copy))
    island.node.start()
    gate.wait_for()
    gate.open()
    gate.wait_for(3)
    assert [name for name, _ in island.starts()] == ["c", "b", "a"]


def test_ticks_that_find_it_running_offline_are_skipped(fleet, island):
    gate, trigger = fleet.gate(), fleet.folder / "hold"
    island.add(then=alone(fleet, f"[ ! -e {trigger} ] || {{ {gate.script}; }}"))
    island.go_offline()
    trigger.touch()
    gate.wait_for()
    wait_until(lambda: '"overlap"' in island.journal.read_text())
    gate.open()
    assert {run.status for run in island.come_back()} == {"succeeded"}
    assert "overlap" in [skip.reason for skip in fleet.skips("job")]
    assert_each_second_once(fleet, "job")


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE schedules SET is_enabled = 0",
        "UPDATE schedules SET schedule_id = 'renamed'",
        "DELETE FROM schedules",
    ],
)
def test_a_change_during_the_outage_loses_and_doubles_nothing(fleet, island, change):
    island.add()
    island.go_offline()
    fleet.sql(change)
    island.wait_for_more(1)
    island.come_back()
    fleet.sql("UPDATE schedule_log SET schedule_id = 'job'")
    fleet.sql("UPDATE skipped_ticks SET schedule_id = 'job'")
    if "DELETE" in change:
        wait_until(lambda: not island.copy.exists())
    else:
        assert_each_second_once(fleet, "job")


def test_a_run_keeps_its_slot_offline_through_renames(fleet, island):
    gate = fleet.gate()
    island.add(then=gate.script)
    agent = island.node.start()
    gate.wait_for()
    for name in ("second", "third"):
        fleet.sql("UPDATE schedules SET schedule_id = %s", name)
        wait_until(lambda name=name: f'"{name}"' in island.copy.read_text())
    island.proxy.state = "cut"
    kill(agent)
    island.node.start()
    wait_until(lambda: island.journal.exists() and '"overlap"' in island.journal.read_text())
    assert len(island.starts()) == 1


def test_the_copy_passes_a_tick_whose_schedule_is_renamed_as_it_starts(fleet, node):
    fleet.sql(
        "CREATE FUNCTION rename() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " UPDATE schedules SET schedule_id = 'renamed'; RETURN NULL; END $$;"
        "CREATE CONSTRAINT TRIGGER rename AFTER INSERT ON schedule_log INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION rename()"
    )
    tick = node.add_due("job", f"cat {node.folder.path}/offline.json", run_offline=1)
    node.run_pass()
    (reading,) = json.loads(fleet.output(fleet.runs()[0]))["readings"]
    assert reading["definition"]["schedule_id"] == "renamed"
    assert datetime.fromisoformat(reading["last_tick"]) == tick


@pytest.mark.parametrize(
    ("damage", "repair"),
    [
        ("ALTER SCHEMA public RENAME TO away", "ALTER SCHEMA away RENAME TO public"),
        (
            "UPDATE cicada_schema SET version = -version",
            "UPDATE cicada_schema SET version = -version",
        ),
    ],
)
def test_it_goes_on_while_the_database_lacks_the_schema(fleet, island, damage, repair):
    idle = fleet.node("idle")
    island.add()
    agent = island.node.start()
    island.wait_for_more(1)
    fleet.sql(damage)
    kill(agent)
    island.node.start()
    island.wait_for_more(3)
    (line,) = idle.cicada("exec_server_schedules", status=1).stderr.splitlines()
    assert "init_db" in line
    fleet.sql(repair)
    wait_until(lambda: not island.journal.exists(), "the upload")
    assert_each_second_once(fleet, "job")


def test_a_move_waits_until_the_old_node_has_seen_it(fleet, island):
    heir = fleet.node("heir")
    heir.start_resident()
    island.add()
    island.go_offline()
    fleet.update("job", server_id=heir.server_id)
    island.wait_for_more()
    heir.settle()
    assert heir.server_id not in [run.server_id for run in fleet.runs("job")]
    assert fleet.value("SELECT cicada_request_exec('id', 'job', %s)", heir.server_id) == "offline"
    island.proxy.state = "up"
    wait_until(lambda: fleet.runs("job")[-1].server_id == heir.server_id)
    assert not island.copy.exists()
    assert_each_second_once(fleet, "job")


def test_a_run_on_the_old_node_that_ends_unseen_causes_no_overlap(fleet, island):
    old, gate = fleet.node("old"), fleet.gate()
    old.add("job", gate.script, adhoc_execute=1)
    old.start()
    gate.wait_for()
    each_second = {"interval_mask": "every 1s", "is_enabled": 1, "run_offline": 1}
    fleet.update("job", server_id=island.node.server_id, **each_second)
    island.add("other")
    island.go_offline()
    gate.open()
    ended_at = fleet.ended("job").end_time
    island.wait_for_more(4)
    island.proxy.state = "up"
    resumed = fleet.ended("job", 2).scheduled_for
    skips = [skip for skip in fleet.skips("job") if skip.first_tick < resumed]
    overlaps = [skip.last_tick for skip in skips if skip.reason == "overlap"]
    assert max(overlaps, default=ended_at) <= ended_at


def test_after_a_forced_move_both_nodes_runs_are_logged(fleet, island):
    heir = fleet.node("heir")
    # A run that the island had started when it was cut off must not hold the heir up.
    island.add(catch_up="all", overlap="allow")
    island.go_offline()
    fleet.update("job", server_id=heir.server_id)
    fleet.sql("SELECT cicada_release_offline(%s, '{job}')", island.node.server_id)
    heir.start()
    wait_until(lambda: len(set(island.starts())) < len(island.starts()), "a tick to run on both")
    island.proxy.state = "up"
    wait_until(lambda: not island.copy.exists() and not os.listdir(island.node.folder.runs))
    fleet.update("job", is_enabled=0)
    wait_until(lambda: len(fleet.runs()) == len(island.starts()), "each start to be logged")


def test_a_cursor_that_a_failover_took_back_repeats_no_logged_tick(fleet, node):
    tick = node.add_due("job", run_offline=1)
    node.run_pass()
    fleet.sql("UPDATE schedule_cursors SET last_tick = NULL")
    fleet.backdate("job", tick)
    node.run_pass()
    assert (len(fleet.runs()), fleet.skips("job")) == (1, [])


@pytest.mark.parametrize(("was_behind_by", "correction"), [(120, 0), (-120, -120)])
def test_after_a_reboot_the_node_never_takes_itself_for_later_than_its_clock(
    node, was_behind_by, correction
):
    OfflineFiles(node.folder).write_copy({"boot_id": "earlier", "wall_offset": was_behind_by})
    estimate = OfflineState(None, None, None, node.folder).clock_offset + uptime()
    assert round((estimate - time.time()) / 120) * 120 == correction


@pytest.mark.parametrize("newest", ["succeeded", "failed"])
def test_a_step_follows_the_ticks_that_ran_offline(fleet, island, newest):
    first = fleet.now().replace(microsecond=0) + 2 * SECOND
    ticks = [first + number * SECOND for number in range(5)]
    fails = f'[ {newest} = succeeded -o $CICADA_SCHEDULED_FOR != "{ticks[-1].isoformat()}" ]'
    island.add(then=fails, catch_up="all", first_run_date=first, last_run_date=ticks[-1])
    island.node.add("step", interval_mask=None, run_after=["job"], catch_up="all", is_enabled=1)
    island.node.start_resident()
    wait_until(island.copy.exists, "the copy")
    island.proxy.state = "cut"
    wait_until(lambda: len(island.starts()) == 5)
    island.proxy.state = "up"
    wait_until(lambda: len(fleet.runs("step") + fleet.skips("step")) == 5)
    followed = ticks if newest == "succeeded" else ticks[:-1]
    assert sorted(run.scheduled_for for run in fleet.runs("step")) == followed
    assert [skip.reason for skip in fleet.skips("step")] == ["upstream_failed"] * (
        5 - len(followed)
    )


def test_an_offline_run_has_its_date_and_keeps_its_result(fleet, island):
    zones = {"east": "Pacific/Kiritimati", "west": "Pacific/Pago_Pago"}
    for name, zone in zones.items():
        island.add(name, then="echo DAY=$CICADA_DATE >$CICADA_RESULT_FILE", timezone=zone)
    island.go_offline()
    for run in island.come_back():
        day = run.scheduled_for.astimezone(ZoneInfo(zones[run.schedule_id])).date()
        assert run.result == {"DAY": str(day)}
