"""What the docs say of restoring a backup, with the real programs."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from psycopg2.extensions import make_dsn

from cicada.local_db.programs import find_programs
from tests.operations.setup.test_roles import logins, powerful_functions  # noqa: F401
from tests.support.fleet import Fleet, finish
from tests.support.paths import CHECKOUT
from tests.support.pools import assert_each_second_once
from tests.support.waiting import wait_until
from tests.upgrades.catalog import rights_in

PAGE = CHECKOUT / "docs" / "operations.md"

pytestmark = pytest.mark.skipif(
    "CICADA_TEST_POSTGRES_IMAGE" in os.environ,
    reason="The local pg_dump may be older than that server.",
)


def back_up(fleet):
    dump = fleet.folder / "dump"
    command = [f"{find_programs()}/pg_dump", "-Fc", "-f", dump, make_dsn(**fleet.settings)]
    subprocess.run(command, check=True)
    return dump


def restore(dump, settings, follows_procedure):
    subprocess.run([f"{find_programs()}/pg_restore", "-d", make_dsn(**settings), dump], check=True)
    restored = Fleet(settings, dump.parent)
    if follows_procedure:
        restored.sql(re.search(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    return restored


@pytest.mark.parametrize("follows_procedure", [False, True])
def test_only_the_procedure_keeps_ticks_from_running_twice(
    fleet, node, empty_database, tmp_path, follows_procedure
):
    witness = tmp_path / "witness"
    script = f"echo $CICADA_SCHEDULE_ID >>{witness}"
    node.add_due("skip", script)
    node.add_due("latest", script, minutes_ago=30, catch_up="latest")
    node.add_hourly("all", script, catch_up="all")
    node.add("flag", script, adhoc_execute=1)
    node.add("request", script)
    node.cicada("run_schedule", "--schedule_id=request")
    dump = back_up(fleet)
    node.run_pass()
    once = sorted(witness.read_text().split())
    assert once == ["all", "all", "all", "flag", "latest", "request", "skip"]

    restored = restore(dump, empty_database, follows_procedure)
    node.config["db_cicada"] = empty_database
    node.write_config()
    node.run_pass()
    assert sorted(witness.read_text().split()) == sorted(once * (1 if follows_procedure else 2))
    if follows_procedure:
        assert [(skip.reason, skip.tick_count) for skip in restored.skips("all")] == [("paused", 3)]


@pytest.mark.parametrize(("follows_procedure", "reason"), [(False, "late"), (True, "paused")])
def test_an_offline_schedules_ticks_since_the_backup_are_accounted_for(
    fleet, island, empty_database, follows_procedure, reason
):
    gate, hold = fleet.gate(), fleet.folder / "hold"
    island.add(then=f"[ ! -e {hold} ] || {{ {gate.script}; }}", overlap="allow")
    island.node.start()
    island.wait_for_more(1)
    dump = back_up(fleet)
    forgotten = fleet.ended("job", len(fleet.runs()) + 1)
    record = Path(island.node.folder.record(forgotten.schedule_log_id))
    wait_until(lambda: not record.exists(), "the node to forget a run")
    hold.touch()  # These it still has, and will report.
    gate.wait_for(2)
    island.proxy.state = "cut"
    island.wait_for_more()
    wait_until(island.journal.exists)
    fleet.kill_all()
    restored = restore(dump, empty_database, follows_procedure)
    island.node.config["db_cicada"] = empty_database
    island.node.write_config()
    island.node.start()
    wait_until(lambda: not island.journal.exists(), "the upload")
    island.node.fleet = restored
    island.node.settle()
    assert_each_second_once(restored, "job")
    tick = forgotten.scheduled_for
    (skip,) = [each for each in restored.skips("job") if each.first_tick <= tick <= each.last_tick]
    assert skip.reason == reason


def test_init_db_puts_back_the_rights_that_a_restore_left_out(cli, fleet, logins, empty_database):  # noqa: F811
    command = [f"{find_programs()}/pg_restore", "--no-acl", "-d", make_dsn(**empty_database)]
    subprocess.run([*command, back_up(fleet)], check=True)
    reader = logins["reader"] | {"dbname": empty_database["dbname"]}
    assert "cicada_finish" in powerful_functions(reader)
    cli.use(fleet.node(register=False, database=empty_database))
    revoked, *granted, _ = cli("init_db").splitlines()
    assert re.fullmatch(r"Revoked EXECUTE on \d+ routines from PUBLIC.", revoked)
    assert [line.split()[1] for line in granted] == ["cicada_agent", "cicada_reader"]
    assert powerful_functions(reader) == set()
    assert rights_in(empty_database) == rights_in(fleet.settings)
    assert cli("init_db").startswith("The schema is up to date")


@pytest.mark.parametrize("follows_procedure", [False, True])
def test_only_the_procedure_keeps_steps_from_running_twice(
    fleet, node, empty_database, tmp_path, follows_procedure
):
    witness, gate = tmp_path / "witness", fleet.gate()
    script = f"echo $CICADA_SCHEDULE_ID >>{witness}"
    tick = node.add_due("ticking", gate.script)
    node.add("requested", gate.script, interval_mask="@manual", is_enabled=1, adhoc_execute=1)
    step = {"interval_mask": None, "is_enabled": 1, "run_when": "ended"}
    node.add("paired", script, run_after=["ticking"], **step)
    node.add("unpaired", script, run_after=["requested"], **step)
    agent = node.start()
    gate.wait_for(2)
    fleet.wait_for_launches(2)
    wait_until(lambda: fleet.sql("SELECT tick FROM step_ticks"), "the step's tick to open")
    dump = back_up(fleet)
    gate.open()
    finish(agent)
    once = sorted(witness.read_text().split())
    assert once == ["paired", "unpaired"]

    restored = restore(dump, empty_database, follows_procedure)
    node.config["db_cicada"] = empty_database
    node.write_config()
    node.run_pass()
    assert [run.status for run in restored.runs("requested")] == ["lost"]
    assert sorted(witness.read_text().split()) == sorted(once * (1 if follows_procedure else 2))
    if follows_procedure:
        skips = restored.skips("paired")
        assert [(skip.first_tick, skip.reason) for skip in skips] == [(tick, "restored")]
        assert not restored.sql("SELECT tick FROM step_ticks WHERE look_at IS NOT NULL")
