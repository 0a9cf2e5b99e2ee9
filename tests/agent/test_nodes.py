"""Several nodes, and several machines with one name."""

from zoneinfo import ZoneInfo

from tests.support.fleet import finish
from tests.support.waiting import wait_until


def test_each_node_runs_only_its_own(fleet, node):
    other = fleet.node("other")
    node.add_due("ours")
    other.add_due("theirs")
    node.run_pass()
    assert [run.schedule_id for run in fleet.runs()] == ["ours"]
    other.run_pass()
    assert [run.server_id for run in fleet.runs()] == [node.server_id, other.server_id]


def test_a_schedule_that_moves_while_it_runs_does_not_overlap(fleet, node):
    other = fleet.node("other")
    agent, gate = node.hold()
    fleet.update("held", server_id=other.server_id, adhoc_execute=1)
    other.run_pass()
    assert (len(fleet.runs()), fleet.schedule("held").is_running) == (1, 1)
    gate.open()
    finish(agent)
    other.run_pass()
    assert [run.server_id for run in fleet.runs()] == [node.server_id, other.server_id]


def test_an_unregistered_node_and_a_namesake_run_nothing(fleet, node):
    node.add_due("job")
    for name, remedy in [("stranger", "register_server"), (node.name, "--replace")]:
        machine = fleet.node(name, register=False)
        assert remedy in machine.cicada("exec_server_schedules", status=1).stderr
    assert fleet.runs() == []


def test_replace_locks_the_old_machine_out_but_takes_its_result(fleet, node):
    agent, gate = node.hold(then="exit 7")
    heir = fleet.node(node.name, register=False)
    heir.cicada("register_server", "--replace")
    assert b"another machine" in finish(agent, 1).stderr
    assert fleet.ended("held").status == "lost"
    gate.open()
    wait_until(lambda: not fleet.processes(), "the old keeper to leave")
    node.add_due("next")
    node.cicada("exec_server_schedules", status=1)
    assert [(run.schedule_id, run.returncode) for run in fleet.runs()] == [("held", 7)]
    heir.run_pass()
    assert fleet.ended("next").status == "succeeded"


def test_masks_are_read_in_the_nodes_zone(fleet, node):
    node.env["TZ"] = "Asia/Kathmandu"
    node.run_pass()
    node.add_due("in-utc")
    tick = node.add_due("local")
    local = tick.astimezone(ZoneInfo("Asia/Kathmandu"))
    fleet.update("local", interval_mask=f"{local.minute} {local.hour} * * *")
    fleet.backdate("local", tick)
    node.run_pass()
    assert [(run.schedule_id, run.scheduled_for) for run in fleet.runs()] == [("local", tick)]


def test_the_agent_of_a_deleted_node_says_that_it_is_not_registered(fleet, node):
    agent = node.start_resident(text=True)
    wait_until(lambda: fleet.value("SELECT last_seen FROM agents"), "the agent to check in")
    fleet.sql("DELETE FROM servers")
    assert "No node is registered as 'node-1'" in finish(agent, 1).stderr
