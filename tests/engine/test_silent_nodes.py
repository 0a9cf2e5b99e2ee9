"""`on_lost=report`: silence is not death."""

import pytest

from tests.support.fleet import is_alive, kill
from tests.support.pools import IN_POOL, make_pool, silence, wait_for_skip, watch
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


def results(fleet):
    return [(run.status, run.returncode) for run in fleet.runs("held")]


def test_a_cut_off_job_shows_as_lost_and_keeps_its_slot_until_its_result_comes(fleet):
    (other,) = make_pool(fleet, 1)
    with Proxy(fleet.settings) as proxy:
        _, gate = fleet.node(database=proxy.settings, lease="2s").hold(then="exit 7")
        proxy.state = "cut"
        fleet.sql("UPDATE agents SET heard_at = now() - interval '181 s'")
        wait_until(lambda: other.run_pass() or results(fleet) == [("lost", 999)])
        fleet.update("held", interval_mask="every 1s", **IN_POOL)
        other.start()
        wait_for_skip(fleet, "held", "holder_silent")
        fleet.update("held", is_enabled=0)
        assert (is_alive(gate.wait_for()), len(gate.arrivals())) == (True, 1)
        gate.open()
        proxy.state = "up"
        wait_until(lambda: results(fleet) == [("failed", 7)], "the true result")


@pytest.mark.parametrize("is_released", [False, True])
def test_a_job_that_still_runs_shows_so_again_and_has_its_slot(fleet, node, is_released):
    agent, gate = node.hold(then="exit 7")
    kill(agent)
    watch(fleet)
    assert results(fleet) == [("running", None)]
    silence(node)
    watch(fleet)
    assert results(fleet) == [("lost", 999)]
    if is_released:
        fleet.sql("SELECT cicada_close_lost(ARRAY(SELECT run_id FROM active_runs), 'Released')")
    node.start()
    wait_until(lambda: results(fleet) == [("running", None)])
    fleet.update("held", adhoc_execute=1)
    node.settle()
    assert len(gate.arrivals()) == 1
    gate.open()
    assert fleet.ended("held").returncode == 7


def test_a_timeout_frees_the_slot_only_once_it_is_over(fleet, node):
    agent, _ = node.hold(timeout="1 h")
    kill(agent)
    silence(node)
    watch(fleet)
    assert fleet.value("SELECT dead_by > started_at + interval '1 h' FROM active_runs")
    fleet.sql("UPDATE active_runs SET dead_by = now()")
    watch(fleet)
    assert (results(fleet), fleet.sql("SELECT * FROM active_runs")) == ([("lost", 999)], [])


def test_a_timeout_holds_with_neither_agent_nor_keeper(fleet):
    node, gate = fleet.node(kill_after="1s"), fleet.gate()
    node.add_due("held", f"trap '' TERM; {gate.script}", timeout="2 s")
    node.start_resident()
    pid = gate.wait_for()
    kill(*filter(None, [node.agent(), node.keeper()]))
    wait_until(lambda: not is_alive(pid), "the guard to kill the job")


def test_after_an_outage_a_node_gets_a_whole_pass_to_report(fleet, node):
    kill(node.hold()[0])
    silence(node)
    watch(fleet, gap="5 min", saw_outage=True)
    watch(fleet)
    assert results(fleet) == [("running", None)]
    fleet.sql("UPDATE fleet_watch SET outage_ended_at = outage_ended_at - interval '76 s'")
    watch(fleet)
    assert results(fleet) == [("lost", 999)]


def test_the_run_of_a_deleted_node_shows_as_lost(fleet):
    (node,) = make_pool(fleet, 1)
    kill(node.hold(**IN_POOL)[0])
    fleet.sql("DELETE FROM servers")
    assert results(fleet) == [("lost", 999)]
    assert fleet.value("SELECT is_lost FROM active_runs")
