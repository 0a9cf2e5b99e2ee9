"""Sync schedules that are due together run one at a time."""

import sys

import pytest

from tests.support.fleet import finish, is_alive, kill
from tests.support.waiting import wait_until


@pytest.fixture
def chain(fleet, node):
    """Its first step is at the gate, and two more wait."""
    node.add_due("second", is_async=0, schedule_order=2)
    node.add_due("third", is_async=0, schedule_order=3)
    return node.hold("first", is_async=0)


def started(fleet):
    return [run.schedule_id for run in fleet.runs()]


def test_a_chain_does_not_hold_up_later_ticks(fleet, node, chain):
    node.add_due("later", is_async=0, schedule_order=9, minutes_ago=0)
    fleet.ended("later")
    assert started(fleet) == ["first", "later"]
    assert fleet.schedule("second").is_running == 0


def test_a_step_that_has_waited_ten_minutes_still_runs(fleet, chain):
    agent, gate = chain
    fleet.sql(
        "UPDATE active_runs SET not_before = not_before - interval '10 min',"
        " scheduled_for = scheduled_for - interval '10 min'"
    )
    gate.open()
    finish(agent)
    assert started(fleet) == ["first", "second", "third"]


def test_a_chain_survives_its_agent(fleet, node, chain):
    agent, gate = chain
    kill(agent)
    gate.open()
    node.run_pass()
    assert started(fleet) == ["first", "second", "third"]
    assert {run.status for run in fleet.runs()} == {"succeeded"}


@pytest.mark.parametrize("change", ["UPDATE schedules SET is_enabled = 0", "DELETE FROM schedules"])
def test_a_step_withdrawn_while_it_waits_is_recorded(fleet, chain, change):
    agent, gate = chain
    fleet.sql(f"{change} WHERE schedule_id = 'second'")
    gate.open()
    finish(agent)
    assert started(fleet) == ["first", "third"]
    assert [skip.reason for skip in fleet.skips("second")] == ["changed"]


def test_a_chain_stays_one_chain_in_a_burst(fleet, node):
    for number in range(250):
        script = "mkdir turn && sleep 0.02 && rmdir turn" if number % 25 == 24 else "true"
        node.add_due(f"job-{number}", script, schedule_order=number, is_async=int(script == "true"))
    node.run_pass()
    assert [run.status for run in fleet.runs()] == ["succeeded"] * 250


def test_a_chain_waits_for_a_short_edit_of_its_first_step(fleet, node):
    for order, name in enumerate(["first", "second", "third"]):
        node.add_due(name, is_async=0, schedule_order=order)
    node.add_due("async")
    # No machine is so slow that the chain's patience runs out before the edit ends.
    patient = (
        "from cicada.agent import claims; from cicada.agent.lifecycle import invocation;"
        "from cicada.config import load_config;"
        "claims.CHAIN_PATIENCE_SECONDS = 600; invocation.invoke(load_config(None, None))"
    )
    with fleet.connect() as person, person:
        person.cursor().execute("UPDATE schedules SET retries = 1 WHERE schedule_id = 'first'")
        fleet.popen([sys.executable, "-c", patient], node.env)
        fleet.ended("async")
    node.run_pass()
    fleet.ended("third")
    assert started(fleet) == ["async", "first", "second", "third"]


def test_a_chain_keeps_its_order_behind_a_backlog_of_results(fleet, node):
    """Results go up 2 MiB at a time, so some steps have theirs logged later than others."""
    gate, names = fleet.gate(), [f"step-{number}" for number in range(7)]
    for name in names:
        node.add(name, f"{gate.script}; head -c 1100000 /dev/zero", adhoc_execute=1)
    agent = node.start()
    gate.wait_for(len(names))
    keeper = node.keeper()
    kill(agent)
    gate.open()
    wait_until(lambda: not is_alive(keeper.pid), "the jobs to end")
    tick = node.add_due("last", is_async=0, schedule_order=2)
    mask = fleet.schedule("last").interval_mask
    for name in names:
        fleet.update(name, is_async=0, is_enabled=1, interval_mask=mask, parameters="-c true")
        fleet.backdate(name, tick)
    node.run_pass()
    assert started(fleet)[len(names) :] == [*names, "last"]
