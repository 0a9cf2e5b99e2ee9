import os
import resource
import subprocess
import sys

from cicada.keeper.guard import write_limit
from cicada.system.processes import ProcessTable
from tests.support.fleet import is_alive
from tests.support.waiting import wait_until

RLIMIT_LOCKS = 10
BEAR_MARK = (
    "from cicada.system.processes import set_mark; import time;"
    "set_mark('overdue'); print(flush=True); time.sleep(600)"
)


def test_a_keeper_frozen_as_it_spawns_is_not_killed_with_that_run(fleet, node):
    agent, gate = node.hold()
    keeper = node.keeper()
    agent.kill()
    keeper.suspend()
    overdue = fleet.popen([sys.executable, "-c", BEAR_MARK], node.env)
    overdue.stdout.readline()
    resource.prlimit(keeper.pid, RLIMIT_LOCKS, resource.prlimit(overdue.pid, RLIMIT_LOCKS))
    write_limit(node.folder.limit("overdue"), 1.0)

    command = [sys.executable, "-m", "cicada.keeper.guard", node.folder.path]
    fleet.popen(command, node.env, stdout=subprocess.DEVNULL)
    wait_until(lambda: overdue.poll() is not None, "the guard to kill the overdue run")
    os.remove(node.folder.limit("overdue"))

    assert is_alive(keeper.pid)
    keeper.resume()
    gate.open()
    node.run_pass()
    assert fleet.ended("held").status == "succeeded"


def test_a_job_is_signalled_before_its_children(fleet, node):
    """A shell that outlived its child for a moment could go on, and even exit with 0."""
    nested = "sh -c 'sh -c \"echo; sleep 600; :\" & sleep 600; :'; :"
    job = fleet.popen(["sh", "-c", nested], node.env | {"CICADA_RUN_ID": "nested"})
    job.stdout.readline()
    tree = ProcessTable().tree("nested", [])
    assert (tree[0].pid, len(tree) >= 3) == (job.pid, True)
    for place, process in enumerate(tree[1:], start=1):
        assert process.parent in {each.pid for each in tree[:place]}
