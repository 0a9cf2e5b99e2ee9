"""Which invocations take over from the agent at work. No job notices."""

import os
import shutil
import time
from pathlib import Path

import pytest

import cicada
from cicada.operations.setup.database import init_db
from tests.support.fleet import finish


def assert_took_over(fleet, node, old, new, gate):
    assert finish(old).stderr == b""
    node.add("probe", adhoc_execute=1)
    fleet.ended("probe")
    assert node.agent().pid == new.pid
    gate.open()
    finish(new)
    assert [run.returncode for run in fleet.runs("held")] == [7]


def copy_of_code(fleet, days_newer):
    """The environment in which a pass runs it."""
    root = fleet.folder / f"code{days_newer}"
    shutil.copytree(Path(cicada.__file__).parent, root / "cicada")
    installed_at = time.time() + days_newer * 86400
    os.utime(root / "cicada" / "py.typed", (installed_at, installed_at))
    return {"PYTHONPATH": str(root)}


def test_a_changed_config_takes_over(fleet, node):
    old, gate = node.hold(then="exit 7")
    node.config["node"]["kill_after"] = "3s"
    node.write_config()
    assert_took_over(fleet, node, old, node.start(), gate)


def test_only_newer_code_takes_over(fleet, node):
    node.env |= copy_of_code(fleet, 2)
    old, gate = node.hold(then="exit 7")
    node.run_pass()
    node.run_pass(env=copy_of_code(fleet, 1))
    assert node.agent().pid == old.pid
    assert_took_over(fleet, node, old, node.start(env=copy_of_code(fleet, 3)), gate)


@pytest.mark.parametrize(
    ("fault", "status"), [("unknown key", 2), ("no database", 1), ("no schema", 1), ("no node", 1)]
)
def test_a_config_that_does_not_work_does_not_take_over(fleet, node, empty_database, fault, status):
    agent, _ = node.hold()
    if fault == "unknown key":
        node.config["node"]["colour"] = "red"
    else:
        name = "absent" if fault == "no database" else empty_database["dbname"]
        node.config["db_cicada"]["dbname"] = name
    if fault == "no node":
        init_db(empty_database)
    node.write_config()
    assert node.cicada("exec_server_schedules", status=status).stderr.count("\n") == 1
    assert agent.poll() is None
    node.add("probe", adhoc_execute=1)
    fleet.ended("probe")
