"""Somebody who follows a run through a restore gets its result, and is never told that it did not
start unless that is so."""

import pytest

from tests.support.fleet import finish
from tests.support.rewinds import back_up, needs_local_server, recover, restore_in_place
from tests.support.waiting import wait_until

pytestmark = needs_local_server

ON_EACH_NODE = {"server_id": None, "server_tags": ["web"], "run_on": "all"}
FOLLOW = ("run_schedule", "--schedule_id=job", "--follow")
LAST_READ = """
    SELECT max(query_start) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
        AND query ~ 'output_after|node_runs'
"""


@pytest.fixture(autouse=True)
def tags(fleet, node):
    fleet.sql("UPDATE servers SET tags = '{web}'")


def ask_and_restore(fleet, node, command, meanwhile=lambda: None):
    dump = back_up(fleet)
    follower = node.start(*command)
    first_read = wait_until(lambda: fleet.value(LAST_READ), "it to follow")
    wait_until(lambda: (fleet.value(LAST_READ) or first_read) > first_read, "a second read")
    meanwhile()
    restore_in_place(fleet, dump)
    return follower


@pytest.mark.parametrize("kind", ["one node", "each node", "one-off"])
def test_it_gets_the_result_that_the_node_reports(fleet, node, kind):
    gate = fleet.gate()
    node.add("job", gate.script, **(ON_EACH_NODE if kind == "each node" else {}))
    node.run_pass()

    def start_and_freeze():
        node.start()
        gate.wait_for()
        fleet.wait_for_launches()
        node.agent().suspend()

    one_off = ("run_command", "--all", "--", "sh", "-c", gate.script)
    follower = ask_and_restore(
        fleet, node, one_off if kind == "one-off" else FOLLOW, start_and_freeze
    )
    gate.open()
    node.agent().resume()
    finish(follower, status=0)
    assert len(gate.arrivals()) == 1


@pytest.mark.parametrize("columns", [{}, ON_EACH_NODE])
def test_a_request_that_was_lost_is_not_called_withdrawn(fleet, node, columns):
    node.add("job", **columns)
    other = fleet.node("other")
    follower = ask_and_restore(fleet, node, FOLLOW)
    recover(fleet, other)
    done = finish(follower, status=1)
    assert b"The database went back" in done.stderr
    assert b"withdrawn" not in done.stderr
