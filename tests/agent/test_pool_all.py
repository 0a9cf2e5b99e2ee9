"""`server_tags` with `run_on=all`."""

import psycopg2
import pytest

from tests.support.pools import IN_POOL, make_pool, tag

ON_ALL = IN_POOL | {"run_on": "all"}


def ran(fleet):
    return sorted((run.server_id, run.scheduled_for) for run in fleet.runs("job"))


def skipped(fleet):
    return [(skip.server_id, skip.reason, skip.tick_count) for skip in fleet.skips("job")]


def test_each_node_runs_the_tick_or_says_why_not(fleet, node):
    first, second, disabled = make_pool(fleet, 3)
    fleet.sql("UPDATE servers SET is_enabled = 0 WHERE server_id = %s", disabled.server_id)
    tick = add_due_on_all(node)
    for each in (node, first, second, disabled, first):
        each.run_pass()
    assert ran(fleet) == [(first.server_id, tick), (second.server_id, tick)]
    assert skipped(fleet) == [(disabled.server_id, "server_disabled", 1)]


def add_due_on_all(node, script="true", **columns):
    tick = node.add_due("job", script, **ON_ALL, **columns)
    node.fleet.sql("UPDATE schedule_cursors SET ticks_from = NULL WHERE NOT is_in_use")
    return tick


def test_nodes_run_side_by_side_and_retry_on_their_own(fleet):
    nodes, gate = make_pool(fleet, 2), fleet.gate()
    add_due_on_all(nodes[0], f"{gate.script}; false", retries=1, retry_wait="0")
    for node in nodes:
        node.start()
    gate.wait_for(2)
    gate.open()
    fleet.ended("job", 4)
    attempts = sorted((run.server_id, run.attempt) for run in fleet.runs())
    assert attempts == [(node.server_id, attempt) for node in nodes for attempt in (1, 2)]


def test_a_node_that_joins_owes_no_earlier_tick(fleet, node):
    (member,) = make_pool(fleet, 1)
    tick = add_due_on_all(node)
    tag(node, "pool").run_pass()
    member.run_pass()
    assert (ran(fleet), skipped(fleet)) == ([(member.server_id, tick)], [])


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_node_that_leaves_accounts_for_what_it_owed(fleet, comes_back):
    stayer, leaver = make_pool(fleet, 2)
    tick = add_due_on_all(stayer)
    stayer.run_pass()
    tag(leaver)
    if comes_back:
        tag(leaver, "pool")
    leaver.run_pass()
    assert ran(fleet) == [(stayer.server_id, tick)]
    assert skipped(fleet) == [(leaver.server_id, "changed", 1)]


def test_the_flag_runs_it_once_on_each_node(fleet):
    nodes = make_pool(fleet, 2)
    nodes[0].add("job", adhoc_execute=1, **ON_ALL)
    for node in nodes * 2:
        node.run_pass()
    assert ran(fleet) == [(node.server_id, None) for node in nodes]


def test_nothing_may_wait_for_it(node):
    node.add("job", **ON_ALL)
    with pytest.raises(psycopg2.errors.CheckViolation, match="run_on=all"):
        node.add("down", interval_mask=None, run_after=["job"])
