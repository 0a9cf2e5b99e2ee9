"""A dump is put in place of a database that has moved on, and nothing runs twice."""

import re
import shutil
import threading
from datetime import timedelta
from pathlib import Path

import pytest

import cicada
from cicada.agent.journal import report
from cicada.agent.journal.recall import Recall
from cicada.core.errors import DatabaseUnavailableError
from cicada.engine.events import say_nothing
from cicada.node.state import machine_key
from cicada.store.connection.database import Database, DatabaseWentBackError
from cicada.store.queries.agent import AgentStore
from cicada.store.schema import check_schema
from cicada.system.clock import boot_id, uptime
from tests.support.fleet import finish, kill
from tests.support.joining import ALL_JOINED
from tests.support.pgbouncer import pgbouncer
from tests.support.pools import IN_POOL, assert_each_second_once, make_pool
from tests.support.rewinds import (
    Witness,
    back_up,
    end_hold,
    is_held,
    needs_local_server,
    point_at,
    recover,
    restore,
    restore_in_place,
    wait_for_reports,
)
from tests.support.waiting import wait_until

pytestmark = needs_local_server

OUTCOME = (
    "SELECT schedule_log_id, schedule_id, scheduled_for, attempt, status, returncode, result,"
    " inputs, full_command, date_trunc('second', end_time - start_time)"
    " FROM schedule_log ORDER BY 1"
)
STEP = {"interval_mask": None, "is_enabled": 1}


def test_a_node_gives_the_log_back_and_repeats_nothing(fleet, node, empty_database):
    witness, gate = Witness(fleet), fleet.gate()
    script = witness.script
    node.add_due(
        "going", f"{script}; {gate.script}; echo rows=3 >$CICADA_RESULT_FILE", on_lost="rerun"
    )
    node.add("paired", script, run_after=["going"], **STEP)
    agent = node.start()
    fleet.wait_for_launches()
    wait_until(lambda: fleet.sql("SELECT tick FROM step_ticks"), "the step's tick to open")
    node.agent().suspend()
    node.add_due("skip", script)
    node.add_due("latest", script, minutes_ago=30, catch_up="latest")
    node.add_hourly("all", script, catch_up="all")
    node.add_hourly("old-name", script, count=1, catch_up="all")
    node.add_due("retried", f"{script}; false", retries=1, retry_wait="0")
    node.add("flag", script, adhoc_execute=1, interval_mask="@manual")
    node.add("unpaired", script, run_after=["flag"], **STEP)
    node.add("request", script)
    fleet.sql("SELECT cicada_request('request', NULL)")
    paused = node.add_hourly("paused", script, catch_up="all")
    dump = back_up(fleet)

    fleet.update("old-name", schedule_id="new-name")
    fleet.update("paused", paused_at=paused[0])
    node.add_hourly("made-since", script, count=1, catch_up="all")
    made_since = fleet.schedule("made-since")
    node.agent().resume()
    gate.open()
    finish(agent)
    once, outcomes = witness.counts(), fleet.sql(OUTCOME)
    singles = ["going", "paired", "skip", "latest", "new-name", "flag", "unpaired", "request"]
    assert once == dict.fromkeys([*singles, "made-since"], 1) | {"all": 3, "retried": 2}

    restored = restore(dump, empty_database)
    point_at(empty_database, node)
    recover(restored, node)
    assert witness.counts() == once
    assert restored.sql(OUTCOME) == [
        row._replace(schedule_id=row.schedule_id.replace("new-name", "old-name"))
        for row in outcomes
    ]
    assert restored.sql("SELECT run_id FROM active_runs") == []
    assert restored.sql("SELECT 1 FROM schedules WHERE adhoc_execute = 1 OR is_running = 1") == []
    skips = restored.sql("SELECT schedule_id, reason, tick_count FROM skipped_ticks")
    assert skips == [("paused", "restored", 3)]

    # The hold was cut short, and the watch waits out the same 75 s.
    restored.sql(
        "UPDATE fleet_watch SET outage_ended_at = '-infinity', chores_done_at = '-infinity'"
    )
    node.run_pass()
    (alert,) = restored.sql("SELECT detail FROM alerts WHERE event = 'database_went_back'")
    assert re.fullmatch(
        "It lost .* UTC to at least .* UTC, and edits and pauses made in that span are gone. "
        f"Nodes have put back {len(outcomes)} runs",
        alert.detail,
    )

    # Whoever makes the lost schedule again does not have its backlog run again.
    node.fleet = restored
    dates = {name: getattr(made_since, name) for name in ("first_run_date", "last_run_date")}
    node.add("made-since", script, interval_mask="every 1h", catch_up="all", is_enabled=1, **dates)
    node.run_pass()
    assert witness.counts() == once


def test_a_busy_pool_is_restored_in_place_behind_pgbouncer(fleet):
    witness, gate = Witness(fleet), fleet.gate()
    with pgbouncer(fleet.settings) as pooled:
        nodes = make_pool(fleet, 2, database=pooled, poll_interval=0.2)
        each_second = {"interval_mask": "every 1s", "is_enabled": 1}
        nodes[0].add("any", witness.script, catch_up="all", **each_second, **IN_POOL)
        nodes[0].add("offline", witness.script, run_offline=1, **each_second)
        fleet.sql("INSERT INTO limits VALUES ('one', 1)")
        for name in ("holder", "rival"):
            nodes[0].add(name, f"{witness.script}; {gate.script}", limits=["one"], **IN_POOL)
        agents = [node.start_resident() for node in nodes]
        fleet.ended("any")
        dump = back_up(fleet)
        fleet.update("holder", adhoc_execute=1)
        gate.wait_for()
        fleet.ended("any", len(fleet.runs("any")) + 1)

        # The second time, it loses the reports too.
        for _ in range(2):
            restore_in_place(fleet, dump)
            wait_for_reports(fleet, 2)
        before = witness.counts()
        fleet.update("rival", adhoc_execute=1)
        wait_until(lambda: witness.counts()["offline"] > before["offline"], "an offline tick")
        assert witness.counts()["any"] == before["any"]
        end_hold(fleet)
        wait_until(lambda: witness.counts()["any"] > before["any"], "the pool to go on")
        wait_until(lambda: fleet.waiting("rival"), "the rival to wait for the limit")
        assert ([run.status for run in fleet.runs("holder")], fleet.runs("rival")) == (
            ["running"],
            [],
        )
        gate.open()
        fleet.ended("rival")
        fleet.sql("UPDATE schedules SET is_enabled = 0")
        wait_until(lambda: not fleet.sql("SELECT 1 FROM active_runs"), "the last results")
        assert [agent.poll() for agent in agents] == [None, None]
    assert witness.doubles() == []
    assert [run.status for run in fleet.runs()] == ["succeeded"] * len(witness.starts())
    for name in ("any", "offline"):
        assert_each_second_once(fleet, name)


def test_what_a_silent_node_may_have_run_is_uncertain_until_it_reports(fleet, empty_database, cli):
    witness, gate = Witness(fleet), fleet.gate()
    silent, other = make_pool(fleet, 2)
    silent.add_due("going", f"{witness.script}; {gate.script}", on_lost="rerun", **IN_POOL)
    agent = silent.start()
    fleet.wait_for_launches()
    silent.agent().suspend()
    ticks = silent.add_hourly("own", witness.script, count=5, catch_up="all")
    silent.add_hourly("pooled", witness.script, catch_up="all", **IN_POOL)
    silent.add("flag", witness.script, adhoc_execute=1, **IN_POOL)
    silent.add("request", witness.script, **IN_POOL)
    fleet.sql("SELECT cicada_request('request', NULL)")
    dump = back_up(fleet)
    fleet.update("own", last_run_date=ticks[2])
    silent.agent().resume()
    gate.open()
    finish(agent)
    once = witness.counts()

    restored = restore(dump, empty_database)
    restored.sql("UPDATE active_runs SET lease_until = now() WHERE lease_until IS NOT NULL")
    point_at(empty_database, silent, other)
    agent = other.start_resident()
    wait_for_reports(restored, 1)
    cli.use(other)
    explain = ("explain_schedule", "--schedule_id=own", f"--at={ticks[4]}")
    assert "starts wait for the nodes to report" in cli(*explain)
    assert "Starts wait for their reports" in cli("status")
    end_hold(restored)
    if ALL_JOINED:  # A joined node records no other node's ticks.
        other.start("serve_web", "--port=0")
    wait_until(lambda: restored.skips("own") and restored.skips("pooled"), "the uncertain ticks")
    restored.sql("UPDATE fleet_watch SET outage_ended_at = '-infinity', resumed_at = '-infinity'")
    wait_until(lambda: not restored.sql("SELECT 1 FROM active_runs"), "the lease to end")
    skips = "SELECT schedule_id, first_tick, tick_count, reason FROM skipped_ticks ORDER BY 1"
    assert [(name, count, why) for name, _, count, why in restored.sql(skips)] == [
        ("own", 5, "uncertain"),
        ("pooled", 3, "uncertain"),
    ]
    statuses = "SELECT schedule_id, status FROM schedule_log ORDER BY 1"
    assert restored.sql(statuses) == [("flag", "lost"), ("going", "lost"), ("request", "lost")]

    assert "a silent node or a worker may have run it" in cli(*explain)
    status = " ".join(cli("status").split())
    assert "What member0, node-1 may have run is uncertain. 8 ticks are skipped" in status

    silent.run_pass()
    assert not is_held(restored)
    assert restored.sql(OUTCOME) == fleet.sql(OUTCOME)
    assert restored.sql(skips) == [("own", ticks[3], 2, "uncertain")]
    assert witness.counts() == once

    for tick, is_listed in ((ticks[3], True), (ticks[4], False)):
        cli("backfill_schedule", "--schedule_id=own", f"--from={tick}", f"--to={tick}")
        silent.run_pass()
        status = cli("status")
        assert ("which ticks of own have been run since" in status) == is_listed
        assert "backfill_schedule --schedule_id=own" not in status
    assert (witness.counts()["own"], witness.doubles()) == (5, [])


@pytest.mark.parametrize("has_rerun", [False, True])
def test_a_run_that_was_lost_since_the_backup_is_rerun_once(fleet, island, has_rerun):
    witness, gate, node = Witness(fleet), fleet.gate(), island.node
    node.add_due("job", f"{witness.script}; {gate.script}", on_lost="rerun")
    node.start()
    gate.wait_for()
    fleet.wait_for_launches()
    dump = back_up(fleet)
    if not has_rerun:
        fleet.update("job", paused_at=fleet.now())
    island.reboot()
    gate.open()
    node.start_resident()
    fleet.ended("job", 1 + has_rerun)

    restore_in_place(fleet, dump)
    wait_for_reports(fleet, 1)
    end_hold(fleet)
    wait_until(lambda: not (is_held(fleet) or fleet.sql("SELECT 1 FROM active_runs")), "its end")
    assert [run.status for run in fleet.runs("job")] == ["lost", "succeeded"]
    assert [line.split()[1] for line in witness.starts()] == ["1", "2"]


def test_a_node_that_registered_since_the_backup_reports_too(fleet, empty_database):
    witness = Witness(fleet)
    (old,) = make_pool(fleet, 1)
    old.run_pass()
    old.add_hourly("pooled", witness.script, catch_up="all", **IN_POOL)
    dump = back_up(fleet)
    # A joined node comes back with the tags of its token, and is believed only about their pools.
    young = fleet.node("young", joined={"tags": "pool"} if ALL_JOINED else None)
    fleet.sql("UPDATE servers SET tags = '{pool}'")
    young.run_pass()

    restored = restore(dump, empty_database)
    point_at(empty_database, old, young)
    # This one is the first to connect, has no memory, and gets the id that `young` had.
    newest = restored.node("newest")
    assert newest.server_id == young.server_id
    first = newest.start()
    wait_for_reports(restored, 1)
    passes = [first, young.start()]
    wait_for_reports(restored, 2)
    passes.append(old.start())
    wait_for_reports(restored, 3)
    end_hold(restored)
    for each in passes:
        finish(each)
    assert witness.counts() == {"pooled": 3}
    ran_on = "SELECT hostname FROM schedule_log JOIN servers USING (server_id)"
    assert restored.sql(ran_on) == [("young",)] * 3

    # A node that is deleted stays deleted, and one that registers again shows no loss.
    restored.sql("DELETE FROM servers WHERE hostname = 'young'")
    refusal = "No node has this login" if ALL_JOINED else "No node is registered"
    assert refusal in young.cicada("exec_server_schedules", status=1).stderr
    young.login = None
    young.cicada("register_server")
    young.run_pass()
    assert restored.value("SELECT count(*) FROM rewinds") == 1


def test_a_node_that_has_lost_its_memory_vouches_for_nothing(fleet, node, empty_database):
    witness = Witness(fleet)
    node.run_pass()
    node.add_hourly("all", witness.script, catch_up="all")
    node.add_hourly("offline", witness.script, catch_up="all", run_offline=1)
    dump = back_up(fleet)
    node.run_pass()
    shutil.rmtree(f"{node.folder.path}/memory")
    restored = restore(dump, empty_database)
    point_at(empty_database, node)
    restored.node("slow")  # The hold goes on for this one.
    agent = node.start()
    wait_until(lambda: restored.skips("offline"), "the offline schedule to go on")
    restored.sql("UPDATE rewind_nodes SET was_live = false")
    finish(agent)
    assert witness.counts() == {"all": 3, "offline": 3}
    assert restored.sql("SELECT tick_count, reason FROM skipped_ticks") == [(3, "uncertain")] * 2


def test_nor_does_it_when_the_same_backup_is_restored_again(fleet, node):
    witness = Witness(fleet)
    node.run_pass()
    node.add_hourly("all", witness.script, catch_up="all")
    dump = back_up(fleet)
    node.run_pass()
    shutil.rmtree(f"{node.folder.path}/memory")
    for _ in range(2):
        restore_in_place(fleet, dump)
        agent = node.start()
        wait_until(lambda: fleet.sql("SELECT 1 FROM rewind_nodes WHERE has_reported"), "the report")
        end_hold(fleet)
        finish(agent)
        assert fleet.sql("SELECT tick_count, reason FROM skipped_ticks") == [(3, "uncertain")]
    assert witness.counts() == {"all": 3}


def test_a_run_that_its_node_had_no_record_of_is_not_forgotten(fleet, node):
    gate = fleet.gate()
    node.run_pass()
    node.add_due("job", gate.script)
    dump = back_up(fleet)
    agent = node.start()
    gate.wait_for()
    fleet.wait_for_launches()
    kill(agent, node.keeper())
    gate.open()
    shutil.rmtree(node.folder.runs)
    node.run_pass()
    assert fleet.ended("job").error_detail == "The node has no record of the run"

    restore_in_place(fleet, dump)
    recover(fleet, node)
    assert [run.status for run in fleet.runs("job")] == ["lost"]
    assert len(gate.arrivals()) == 1


def test_a_backfill_of_an_uncertain_tick_is_dropped_if_its_node_has_run_it(
    fleet, node, empty_database
):
    witness, silent = Witness(fleet), fleet.node("silent")
    node.run_pass()
    ticks = silent.add_hourly("job", witness.script, catch_up="all")
    dump = back_up(fleet)
    silent.run_pass()
    restored = restore(dump, empty_database)
    point_at(empty_database, node, silent)
    recover(restored, node)
    node.start_resident()
    if ALL_JOINED:  # A joined node records no other node's ticks.
        node.start("serve_web", "--port=0")
    wait_until(lambda: restored.skips("job"), "the uncertain ticks")
    node.cicada("backfill_schedule", "--schedule_id=job", f"--from={ticks[0]}", f"--to={ticks[0]}")
    assert restored.waiting("job")
    silent.run_pass()
    assert witness.counts() == {"job": 3}


def test_an_offline_schedule_whose_move_was_lost_waits_for_the_hold(fleet, node):
    witness, heir = Witness(fleet), fleet.node("heir")
    node.run_pass(), heir.run_pass()
    node.add_hourly("job", witness.script, catch_up="all", run_offline=1)
    fleet.sql("SELECT cicada_request('job', NULL)")
    dump = back_up(fleet)
    fleet.update("job", server_id=heir.server_id)
    node.run_pass(), heir.run_pass()
    assert witness.counts() == {"job": 4}
    restore_in_place(fleet, dump)
    holder = "SELECT offline_on FROM schedule_cursors"
    first = node.start()
    wait_until(lambda: fleet.value(holder) is None or witness.doubles(), "the node's first round")
    second = heir.start()
    wait_for_reports(fleet, 2)
    end_hold(fleet)
    finish(first), finish(second)
    assert witness.counts() == {"job": 4}
    # A joined node is not believed about the ticks of a schedule that is another's.
    assert len(fleet.runs()) == (1 if ALL_JOINED else 4)
    assert fleet.value(holder) == node.server_id
    assert '"job"' in Path(node.folder.path, "offline.json").read_text()


def test_a_tick_that_was_lost_between_the_backup_and_the_journal_still_runs(fleet, island):
    island.add(catch_up="all", overlap="queue")
    island.go_offline()
    # As if the database had lost its last claims, of ticks that were still waiting.
    began = island.starts()[0][1]
    fleet.sql(
        "UPDATE schedule_cursors SET ticks_from = %s, last_tick = NULL, revision = DEFAULT,"
        " ran_early = ARRAY(SELECT scheduled_for FROM schedule_log)",
        began - timedelta(seconds=2),
    )
    island.proxy.state = "up"
    wait_until(lambda: ("job", began - timedelta(seconds=1)) in island.starts(), "the lost ticks")
    island.finish()
    assert_each_second_once(fleet, "job")


def test_such_a_tick_has_a_record_if_an_edit_comes_before_the_upload(fleet, island):
    island.add()
    island.go_offline()
    began = island.starts()[0][1] - timedelta(seconds=2)
    lose = "DELETE FROM skipped_ticks; UPDATE schedule_cursors SET last_tick = %s, next_tick = NULL"
    fleet.sql(f"{lose}, ran_early = ARRAY(SELECT scheduled_for FROM schedule_log)", began)
    fleet.sql("UPDATE schedule_cursors SET ticks_from = %s", began)
    fleet.update("job", interval_mask="every 1 second")
    island.proxy.state = "up"
    island.finish()
    lost_tick = began + timedelta(seconds=1)
    wait_until(lambda: lost_tick in [skip.first_tick for skip in fleet.skips("job")], "its record")
    assert_each_second_once(fleet, "job")


def test_a_worker_waits_for_a_whole_restore_and_skips_past_ticks(
    fleet, empty_database, monkeypatch
):
    first_run_date = fleet.now().replace(microsecond=0) - timedelta(minutes=90)
    timing = {"interval_mask": "every 1h", "first_run_date": first_run_date, "catch_up": "all"}
    fleet.insert("task", task_type="t", is_enabled=1, **timing)
    dump = back_up(fleet)
    config = fleet.node(register=False, database=empty_database).config_path
    monkeypatch.setenv("CICADA_CONFIG", str(config))
    restored = restore(dump, empty_database, "--section=pre-data", "--section=data")
    with cicada.connect() as client:
        with pytest.raises(DatabaseUnavailableError, match="half restored"):
            client.poll("t")
        restore(dump, empty_database, "--section=post-data")
        assert client.poll("t") is None
        assert [(each.tick_count, each.reason) for each in restored.skips("task")] == [
            (2, "uncertain")
        ]
        restored.update("task", adhoc_execute=1)
        assert client.poll("t").schedule_id == "task"


def test_a_worker_does_not_run_again_what_the_dump_has_as_going(fleet, monkeypatch):
    monkeypatch.setenv("CICADA_CONFIG", str(fleet.node(register=False).config_path))
    router, calls, may_end = cicada.Router(), [], threading.Event()
    router.task("t")(lambda task: (calls.append(task.schedule_id), may_end.wait(), None)[-1])
    fleet.insert("going", task_type="t", interval_mask="@manual", adhoc_execute=1)
    with cicada.connect() as client:
        worker = cicada.Worker(router, client)
        worker.start()
        try:
            wait_until(lambda: calls, "the task")
            dump = back_up(fleet)
            may_end.set()
            fleet.ended("going")
            restore_in_place(fleet, dump)
            assert fleet.ended("going").status == "lost"
            fleet.insert("next", task_type="t", interval_mask="@manual", adhoc_execute=1)
            fleet.ended("next")
        finally:
            may_end.set()
            worker.stop()
    assert (calls, fleet.sql("SELECT run_id FROM active_runs")) == (["going", "next"], [])


def test_a_long_report_goes_on_from_wherever_the_database_is(fleet, node, monkeypatch):
    monkeypatch.setattr(report, "BATCH_ITEMS", 2)
    witness = Witness(fleet)
    node.add_hourly("all", witness.script, count=6, catch_up="all")
    first = back_up(fleet, "first")
    node.run_pass()
    outcomes = fleet.sql(OUTCOME)
    restore_in_place(fleet, first)

    with Database(fleet.settings) as database:
        store = AgentStore(database, machine_key(node.folder), boot_id(), 30, only_exec=False)
        recall = Recall(store, None, node.folder, 30, say_nothing)
        recall.open(check_schema(database))
        store.check_in(node.name, "UTC", uptime())
        for _ in range(2):
            assert recall.report_a_batch()
        assert len(fleet.runs()) == 2
        with pytest.raises(DatabaseWentBackError):
            store.start(room=1)
        halfway = back_up(fleet, "halfway")
        assert recall.report_a_batch()
        restore_in_place(fleet, halfway)
        with pytest.raises(DatabaseWentBackError):
            recall.report_a_batch()
    recover(fleet, node)
    assert (fleet.sql(OUTCOME), witness.counts()) == (outcomes, {"all": 6})


def test_an_upload_replaces_uncertain_records_even_of_a_deleted_schedule(fleet, island):
    island.add()
    island.go_offline()
    first, last = (tick for _, tick in island.starts()[-2:])
    second = timedelta(seconds=1)
    fleet.sql("DELETE FROM schedules")
    count = 2 + (last - first) // second
    fleet.sql(
        "SELECT cicada_skip('job', 0, 1, %s, %s, %s, 'uncertain', NULL)",
        first - second,
        last,
        count,
    )
    island.come_back()
    ran = {run.scheduled_for for run in fleet.runs()}
    left = [(skip.first_tick, skip.last_tick) for skip in fleet.skips("job")]
    assert {first, last} <= ran
    assert not any(since <= tick <= until for since, until in left for tick in (first, last))
