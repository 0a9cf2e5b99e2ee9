"""abort_running stops the whole tree of the run that is going, and nothing else."""

import shlex
from datetime import timedelta

import pytest

from tests.support.fleet import finish, is_alive


def abort(fleet, node, script, gate, arrivals):
    node.add_due("job", script)
    agent = node.start()
    gate.wait_for(arrivals)
    asked_at = fleet.now()
    fleet.update("job", abort_running=1)
    run = fleet.ended("job")
    assert not any(map(is_alive, gate.arrivals()))
    assert (run.status, run.returncode) == ("aborted", -15)
    assert run.error_detail == "Cicada abort_running"
    finish(agent)
    assert (fleet.schedule("job").abort_running, fleet.schedule("job").is_running) == (0, 0)
    return run, run.end_time - asked_at


@pytest.mark.parametrize(
    "descendant",
    [
        "{} &",
        "setsid {} &",
        "(setsid {} >/dev/null 2>&1 &);",
        "(env -i {} >/dev/null 2>&1 &);",
        "(env -i setsid {} &);",
    ],
)
def test_sigterm_reaches_every_descendant(fleet, descendant):
    node, gate = fleet.node(kill_after="1h"), fleet.gate()
    child = descendant.format(f"sh -c {shlex.quote(gate.script)}")
    abort(fleet, node, f"{child} {gate.script}", gate, 2)


def test_what_ignores_sigterm_is_killed_after_kill_after(fleet):
    node, gate = fleet.node(kill_after="2s"), fleet.gate()
    stubborn = shlex.quote(f"trap '' TERM; {gate.script}")
    _, took = abort(fleet, node, f"setsid sh -c {stubborn} & {gate.script}", gate, 2)
    assert took > timedelta(seconds=1)


def test_a_job_may_clean_up_and_is_aborted_whatever_it_exits_with(fleet):
    node, gate = fleet.node(kill_after="1h"), fleet.gate()
    run, _ = abort(fleet, node, f"trap 'echo tidy; exit 0' TERM; {gate.script}", gate, 1)
    assert fleet.output(run).endswith(b"tidy\n")


def test_an_abort_spares_other_jobs(fleet, node):
    gate = fleet.gate()
    for name in ("job", "other"):
        node.add_due(name, gate.script)
    node.start()
    gate.wait_for(2)
    fleet.update("job", abort_running=1)
    fleet.ended("job")
    gate.open()
    assert fleet.ended("other").status == "succeeded"


def test_a_flag_set_while_idle_does_not_hit_the_next_run(fleet, node):
    gate = fleet.gate()
    node.add_due("job", gate.script)
    fleet.update("job", abort_running=1)
    node.start()
    gate.wait_for()
    node.add("probe", adhoc_execute=1)
    fleet.ended("probe")
    gate.open()
    assert fleet.ended("job").status == "succeeded"
    assert fleet.schedule("job").abort_running == 0
