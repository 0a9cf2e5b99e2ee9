"""A stopped run keeps its slot while a process that Cicada may not signal lives."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.fleet import CICADA, Gate, kill
from tests.support.paths import TASKS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.root

# Root without CAP_KILL is like a user with sudo: it can start what it then can't signal.
UNPRIVILEGED = ["setpriv", "--bounding-set=-kill,-sys_ptrace", "--inh-caps=-all"]
AS_NOBODY = "setpriv --reuid=nobody --regid=65534 --clear-groups"
# The shell stays as the namespace's first process, and reaps orphans.
MOUNT = 'mount -t proc -o hidepid=2,gid=54321 proc /proc && "$@"; exit'
WITH_HIDEPID = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", MOUNT, "sh"]
WAITS = "The run keeps its slot until the end of process "


@pytest.fixture
def node(fleet):
    return fleet.node(kill_after="1s", lease="5s")


@pytest.fixture
def gate(fleet):
    """Its `survivor` is a command that waits at it as another user."""
    fleet.folder.chmod(0o755)
    (fleet.folder / "open").mkdir()
    (fleet.folder / "open").chmod(0o777)
    gate = Gate(fleet.folder / "open" / "gate")
    gate.survivor = f"{AS_NOBODY} sh -c {shlex.quote(gate.script)}"
    return gate


def start(node, *arguments, wrapper=()):
    command = [*wrapper, *UNPRIVILEGED, CICADA, *(arguments or ["run_agent"])]
    return node.fleet.popen(command, node.env)


def held_run(fleet):
    def find():
        return [run for run in fleet.runs("job") if WAITS in (run.error_detail or "")]

    (run,) = wait_until(find, "the log to name the survivor")
    assert (run.status, run.end_time) == ("running", None)
    return run


def assert_holds_slot_until_it_ends(fleet, gate, status, named):
    assert named in held_run(fleet).error_detail
    assert fleet.value("SELECT dead_by FROM active_runs WHERE started_at IS NOT NULL") is None
    assert len(gate.arrivals()) == len(fleet.runs("job")) == 1
    opened_at = fleet.now()
    gate.open()
    run = fleet.ended("job")
    assert (run.status, run.end_time > opened_at) == (status, True)
    assert "kept its slot until the end of" in run.error_detail
    assert named in run.error_detail


def test_after_a_timeout_ticks_are_skipped_and_users_are_told_why(fleet, node, gate):
    node.add("job", f"{gate.survivor}; true", interval_mask="every 1s", timeout="1s", is_enabled=1)
    start(node)
    run, named = held_run(fleet), f"process {gate.wait_for()} (sh, user nobody)"
    assert run.error_detail.startswith("Timed out after 1s. ")
    seen_at = fleet.now()
    wait_until(lambda: any(skip.last_tick > seen_at for skip in fleet.skips("job")), "a skip")
    skipped = fleet.skips("job")[-1].last_tick
    assert named in node.cicada("list_runs").stdout
    assert named in node.cicada("show_schedule", "--schedule_id=job").stdout
    assert named in node.cicada("explain_schedule", "--schedule_id=job", f"--at={skipped}").stdout
    assert_holds_slot_until_it_ends(fleet, gate, "timed_out", named)


def test_a_replacing_tick_waits(fleet, node, gate):
    script = f"{gate.survivor}; true"
    node.add("job", script, interval_mask="every 2s", overlap="replace", is_enabled=1)
    start(node)
    assert_holds_slot_until_it_ends(fleet, gate, "aborted", f"process {gate.wait_for()} ")


def test_a_new_keeper_follows_one_that_bears_no_mark(fleet, node, gate):
    node.add_due("job", f"prlimit --locks=unlimited setsid -w {gate.survivor}; true")
    start(node)
    pid = gate.wait_for()
    fleet.update("job", abort_running=1)
    held_run(fleet)
    kill(node.keeper())
    node.settle()
    assert_holds_slot_until_it_ends(fleet, gate, "aborted", f"process {pid} ")


def test_it_takes_its_slot_again_after_its_lease_was_given_up(fleet, node, gate):
    node.add_due("job", f"{gate.survivor}; true", on_lost="rerun")
    agent = start(node)
    pid = gate.wait_for()
    fleet.wait_for_launches()
    kill(agent)
    (run,) = fleet.runs("job")
    record = Path(node.folder.record(run.schedule_log_id))
    wait_until(lambda: "survivors" in record.read_text(), "the lease to end on the node")
    fleet.sql("SELECT cicada_close_lost(%s::varchar[], 'Its lease ended')", [run.schedule_log_id])
    start(node)
    node.settle()
    assert_holds_slot_until_it_ends(fleet, gate, "lost", f"process {pid} ")
    assert fleet.ended("job", 2).status == "succeeded"
    wait_until(lambda: not fleet.value("SELECT count(*) FROM active_runs"), "every run to end")
    assert len(fleet.runs("job")) == 2


@pytest.mark.parametrize(
    ("script", "kind"),
    [("setsid -w {}; true", ""), ("exec {}", ""), ("({} &); sleep 600", "group ")],
)
def test_one_that_proc_hides_is_found(fleet, node, gate, script, kind):
    node.add_due("job", script.format(gate.survivor))
    start(node, wrapper=WITH_HIDEPID)
    pid = gate.wait_for()
    fleet.update("job", abort_running=1)
    assert_holds_slot_until_it_ends(fleet, gate, "aborted", f"process {kind or pid}")


def test_a_new_keeper_does_not_take_a_hidden_job_for_dead(fleet, node, gate):
    node.add_due("job", f"exec {gate.survivor}")
    start(node, wrapper=WITH_HIDEPID)
    pid = gate.wait_for()
    node.settle()
    kill(node.keeper())
    fleet.update("job", abort_running=1)
    assert_holds_slot_until_it_ends(fleet, gate, "aborted", f"process {pid}")


def test_another_users_zombie_holds_nothing(fleet, node, gate):
    node.add_due("job", f"{AS_NOBODY} sh -c 'echo $$ >open/gate.arrivals' & exec sleep 600")
    start(node)
    stat = Path(f"/proc/{gate.wait_for()}/stat")
    wait_until(lambda: ") Z " in stat.read_text(), "the child to exit")
    fleet.update("job", abort_running=1)
    assert fleet.ended("job").error_detail == "Cicada abort_running"


def test_a_task_keeps_its_slot_too(fleet, node, gate):
    data = json.dumps({"script": f"{gate.survivor}; true"})
    fleet.insert("job", task_type="shell", data=data, interval_mask="every 1s", is_enabled=1)
    tasks = TASKS
    start(node, "run_worker", "sample_tasks:router", f"--include={tasks}", "--log_file=log")
    pid = gate.wait_for()
    fleet.update("job", abort_running=1)
    assert_holds_slot_until_it_ends(fleet, gate, "aborted", f"process {pid} (sh, user nobody)")
