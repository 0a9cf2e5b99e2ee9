"""Killed and frozen agents and keepers, deleted files, and reboots."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from cicada.system.clock import boot_id
from tests.support.fleet import finish, is_alive, kill
from tests.support.waiting import wait_until


def results(fleet, schedule_id="held"):
    return [(run.status, run.returncode) for run in fleet.runs(schedule_id)]


def start_working_agent(fleet, node):
    """Returns once it has shown that it works, by running another job."""
    node.add("probe", adhoc_execute=1)
    agent = node.start()
    fleet.ended("probe")
    return agent


def test_a_job_outlives_its_agent_and_is_not_started_again(fleet, node):
    agent, gate = node.hold(then="echo after; exit 7")
    kill(agent)
    agent = start_working_agent(fleet, node)
    gate.open()
    finish(agent)
    assert (results(fleet), len(gate.arrivals())) == ([("failed", 7)], 1)
    assert fleet.output(fleet.ended("held")) == b"after\n"


def test_a_result_waits_on_disk_for_the_next_pass(fleet, node):
    agent, gate = node.hold(then="echo after; exit 7")
    kill(agent)
    gate.open()
    wait_until(lambda: not fleet.processes(), "the keeper to leave")
    before_the_pass = fleet.now()
    node.run_pass()
    run = fleet.ended("held")
    assert (run.returncode, fleet.output(run)) == (7, b"after\n")
    assert run.end_time < before_the_pass
    wait_until(lambda: not os.listdir(node.folder.runs), "the run's files to go")


@pytest.mark.parametrize("agent_too", [False, True])
def test_a_job_that_outlives_its_keeper_is_adopted_with_its_output(fleet, node, agent_too):
    last_gate = fleet.gate("last")
    agent, gate = node.hold(then=f"echo orphaned; {last_gate.script}; seq 30000")
    kill(node.keeper(), *[agent] * agent_too)
    gate.open()
    last_gate.wait_for()
    start_working_agent(fleet, node)
    assert results(fleet) == [("running", None)]
    last_gate.open()
    run = fleet.ended("held")
    assert (results(fleet), len(gate.arrivals())) == ([("lost", 999)], 1)
    assert fleet.output(run).split() == [b"orphaned", *(b"%d" % n for n in range(1, 30001))]


def test_an_adopted_job_can_be_aborted(fleet, node):
    agent, gate = node.hold()
    kill(agent, node.keeper())
    fleet.update("held", abort_running=1)
    node.run_pass()
    assert results(fleet) == [("aborted", -15)]
    assert not is_alive(gate.wait_for())


def test_a_frozen_agent_is_killed_and_replaced(fleet, node):
    frozen, gate = node.hold(then="exit 7")
    frozen.send_signal(signal.SIGSTOP)
    agent = start_working_agent(fleet, node)
    finish(frozen, -signal.SIGKILL)
    gate.open()
    finish(agent)
    assert results(fleet) == [("failed", 7)]


@pytest.mark.parametrize("agent_is_new", [False, True])
def test_a_frozen_keeper_is_woken(fleet, node, agent_is_new):
    agent, gate = node.hold(then="exit 7")
    node.keeper().suspend()
    if agent_is_new:
        kill(agent)
        agent = node.start()
    gate.open()
    finish(agent)
    assert results(fleet) == [("failed", 7)]


def delete(node, *patterns):
    for pattern in patterns:
        for path in Path(node.folder.path).glob(pattern):
            path.unlink()


@pytest.mark.parametrize("patterns", [["*.lock"], ["*.sock"], ["*.lock", "*.sock"]], ids=" ".join)
def test_deleted_locks_and_sockets_cost_no_job(fleet, node, patterns):
    first, gate = node.hold(then="exit 7")
    keeper = node.keeper()
    delete(node, *patterns)
    agents = [first, start_working_agent(fleet, node)]
    wait_until(lambda: any(each.poll() is not None for each in agents), "one agent to leave")
    wait_until(lambda: node.keeper() == keeper, "the keeper to have its lock")
    gate.open()
    for agent in agents:
        assert finish(agent).stderr == b""
    assert (results(fleet), len(gate.arrivals())) == ([("failed", 7)], 1)


@pytest.mark.parametrize("files", ["kept", "emptied", "gone"])
def test_after_a_reboot_nothing_stays_running_and_the_next_tick_runs(fleet, node, files):
    node.hold(minutes_ago=2)
    kill(node.agent(), node.keeper())
    fleet.kill_all()
    fleet.sql("UPDATE active_runs SET boot_id = 'earlier'")
    (record,) = Path(node.folder.runs).glob("*.run")
    record.with_suffix(".out").touch()
    # In the new boot, some other process has the job's pid and start time.
    started = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    text = record.read_text().replace(boot_id(), "earlier")
    text += f'\n{{"pid": {os.getpid()}, "pid_started": {started}}}'
    record.write_text(text if files == "kept" else "\0" * 100)
    if files == "gone":
        delete(node, "runs/*")
    tick = fleet.now().replace(second=0, microsecond=0)
    fleet.update("held", interval_mask=f"{tick.minute} * * * *", parameters="-c true")
    fleet.backdate("held", tick)
    node.run_pass()
    assert results(fleet) == [("lost", 999), ("succeeded", 0)]
    assert fleet.schedule("held").is_running == 0
    wait_until(lambda: not os.listdir(node.folder.runs), "the run's files to go")


def test_a_job_killed_by_a_signal_is_a_failure(fleet, node):
    agent, gate = node.hold()
    psutil.Process(gate.wait_for()).kill()
    finish(agent)
    assert results(fleet) == [("failed", -9)]


def test_no_second_keeper_starts_before_the_first_has_its_lock_back(fleet, node):
    agent, gate = node.hold(then="exit 7")
    keeper = node.keeper()
    keeper.suspend()
    kill(agent)
    delete(node, "*.lock", "*.sock")
    assert "The keeper does not start" in node.cicada("exec_server_schedules", status=1).stderr
    keeper.resume()
    wait_until(lambda: node.folder.has_socket("keeper"), "the keeper to put its socket back")
    gate.open()
    node.run_pass()
    assert results(fleet) == [("failed", 7)]
