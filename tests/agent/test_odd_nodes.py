"""Passes from a terminal, deleted folders, low limits and odd encodings."""

import os
import resource
import shutil

import psycopg2
import pytest

from cicada.operations.setup.database import init_db
from tests.support.fleet import Fleet, finish, is_alive
from tests.support.postgres import query
from tests.support.waiting import wait_until


def test_jobs_get_the_environment_of_the_latest_pass_but_not_a_terminals(fleet, node):
    node.hold()
    node.run_pass(env={"WHO": "cron"})
    terminal, other_end = os.openpty()
    with open(terminal), open(other_end) as stdin:
        node.run_pass(env={"WHO": "person", "TZ": "Asia/Tokyo"}, stdin=stdin)
    node.add("job", "echo $WHO $TZ", adhoc_execute=1)
    assert fleet.output(fleet.ended("job")) == b"cron UTC\n"
    assert fleet.value("SELECT timezone FROM servers") == "UTC"


def test_a_pass_from_a_terminal_does_not_retime_an_idle_node(fleet, node):
    node.run_pass()
    terminal, other_end = os.openpty()
    with open(terminal), open(other_end) as stdin:
        node.run_pass(env={"TZ": "Asia/Tokyo"}, stdin=stdin)
    assert fleet.value("SELECT timezone FROM servers") == "UTC"
    node.run_pass(env={"TZ": "Asia/Tokyo"})
    assert fleet.value("SELECT timezone FROM servers") == "Asia/Tokyo"


def test_jobs_start_after_the_agents_folder_and_runs_are_deleted(fleet, node):
    folder = fleet.folder / "release"
    folder.mkdir()
    gate = fleet.gate()
    node.add_due("held", f"{gate.script}; exit 7")
    node.start_resident(cwd=folder)
    gate.wait_for()
    fleet.wait_for_launches()
    folder.rmdir()
    shutil.rmtree(node.folder.runs)
    node.add("job", "pwd", adhoc_execute=1)
    assert fleet.output(fleet.ended("job")).decode() == f"{node.env['HOME']}\n"
    gate.open()
    assert fleet.ended("held").returncode == 7


def test_a_keeper_with_a_low_file_limit_gets_no_more_than_it_can_hold(fleet, node):
    gate = fleet.gate()
    node.add_due("held", gate.script)
    node.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)))
    gate.wait_for()
    node.start_resident()
    for number in range(24):
        node.add(f"job-{number}", gate.script, adhoc_execute=1)
    gate.wait_for(8)
    wait_until(lambda: fleet.value("SELECT count(*) FROM active_runs") == 25)
    assert len(fleet.runs()) == 8
    gate.open()
    fleet.ended(None, 25)
    assert {run.status for run in fleet.runs()} == {"succeeded"}


def test_an_abort_reaches_a_fully_detached_process(fleet, node):
    gate, detached = fleet.gate(), fleet.gate("detached")
    script = f"setsid -f env -i /bin/sh -c '{detached.script}' >/dev/null 2>&1; {gate.script}"
    node.add_due("job", script)
    agent = node.start()
    pid, _ = detached.wait_for(), gate.wait_for()
    fleet.update("job", abort_running=1)
    finish(agent)
    assert not is_alive(pid)


def test_a_sql_ascii_database_refuses_text_that_is_not_utf8(cluster, empty_database, private_home):
    cluster.drop_database(empty_database)
    query(
        cluster.admin_settings,
        f"CREATE DATABASE {empty_database['dbname']} OWNER cicada TEMPLATE template0"
        " ENCODING SQL_ASCII LOCALE 'C'",
    )
    init_db(empty_database)
    fleet = Fleet(empty_database | {"client_encoding": "UTF8"}, private_home)
    node = fleet.node()
    node.add_due("job", "echo é")
    with pytest.raises(psycopg2.errors.CharacterNotInRepertoire):
        fleet.sql(r"UPDATE schedules SET parameters = convert_from('\xe9', 'SQL_ASCII')")
    node.run_pass()
    assert fleet.output(fleet.ended("job")).decode() == "é\n"
