"""A database that restarts, is away, or loses an answer."""

from pathlib import Path

import pytest

from tests.support.fleet import finish, kill
from tests.support.proxy import LossyProxy
from tests.support.waiting import wait_until

# While the keeper gets ready, a pass claims first, and then starts in a statement with no plans.
FIRST_START = "SELECT cicada_start("


def test_a_job_that_ends_during_a_restart_is_logged(fragile_fleet, own_cluster):
    fleet = fragile_fleet
    node = fleet.node()
    _, gate = node.hold(then="echo done; exit 7")
    own_cluster.stop("immediate")
    gate.open()
    (record,) = Path(node.folder.runs).glob("*.run")
    wait_until(lambda: "exit_code" in record.read_text(), "the result to be on disk")
    own_cluster.start()
    node.run_pass()
    run = fleet.ended("held")
    assert (run.returncode, fleet.output(run), len(fleet.runs())) == (7, b"done\n", 1)


def test_an_agent_with_a_job_reconnects_by_itself(fragile_fleet, own_cluster):
    agent, gate = fragile_fleet.node().hold(then="exit 7")
    own_cluster.stop("immediate")
    own_cluster.start()
    gate.open()
    assert finish(agent).stderr == b""
    assert [run.returncode for run in fragile_fleet.runs()] == [7]


def test_with_no_database_a_pass_says_one_line_and_its_tick_runs_later(fleet):
    node = fleet.node(database={"host": str(fleet.folder / "nowhere")})
    tick = node.add_due("job")
    result = node.cicada("exec_server_schedules", status=1)
    (line,) = result.stderr.splitlines()
    assert "Can't reach the database" in line
    assert result.stdout == ""
    node.config["db_cicada"] = fleet.settings
    node.write_config()
    node.run_pass()
    assert [run.scheduled_for for run in fleet.runs()] == [tick]


@pytest.mark.parametrize("routine", ["claim", "confirm", "add_output", "finish"])
def test_a_lost_answer_doubles_and_loses_nothing(fleet, routine):
    with LossyProxy(fleet.settings, f"cicada_{routine}(") as proxy:
        node, gate = fleet.node(database=proxy.settings), fleet.gate()
        node.add_due("job", f"echo before; {gate.script}; echo after; exit 7")
        agent = node.start()
        wait_until(lambda: fleet.sql("SELECT 1 FROM run_output"), "the live output")
        gate.open()
        assert finish(agent).stderr == b""
    assert proxy.has_lost_an_answer
    (run,) = fleet.runs()
    assert (run.returncode, fleet.output(run)) == (7, b"before\nafter\n")
    assert (len(gate.arrivals()), fleet.skips("job")) == (1, [])


@pytest.mark.parametrize(
    ("meanwhile", "status", "printed"),
    [
        ({}, "succeeded", b"ran\n"),
        ({"exec_command": "false", "parameters": "edited"}, "succeeded", b"ran\n"),
        ({"abort_running": 1}, "aborted", b""),
    ],
)
def test_death_between_the_commit_of_a_start_and_the_hand_over(fleet, meanwhile, status, printed):
    with LossyProxy(fleet.settings, FIRST_START, hangs=True) as proxy:
        node = fleet.node(database=proxy.settings)
        node.add_due("job", "echo ran")
        agent = node.start()
        wait_until(lambda: proxy.has_lost_an_answer)
        kill(agent)
        assert [run.status for run in fleet.runs()] == ["running"]
        if meanwhile:
            fleet.update("job", **meanwhile)
        node.run_pass()
    assert [(run.status, fleet.output(run)) for run in fleet.runs()] == [(status, printed)]
