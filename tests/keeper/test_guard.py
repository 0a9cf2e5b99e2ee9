import os
import resource
import subprocess
import sys

from cicada.keeper.guard import write_limit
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
