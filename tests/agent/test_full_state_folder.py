"""A state folder that is full, or can't be written to."""

import errno
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.fleet import finish, kill
from tests.support.pools import IN_POOL, make_pool, tag
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.root


@pytest.fixture
def small_node(fleet):
    """A node behind a proxy, with its state folder on a small file system of its own."""
    with Proxy(fleet.settings) as proxy:
        node = fleet.node(register=False, database=proxy.settings)
        node.proxy, node.disk = proxy, node.node_config.state_dir
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", node.disk], check=True)
        try:
            node.cicada("register_server")
            node.server_id = fleet.value("SELECT server_id FROM servers")
            node.run_pass()
            yield node
        finally:
            fleet.kill_all()
            subprocess.run(["umount", "--lazy", node.disk], check=True)


def fill(node):
    filler = Path(node.disk, "filler")
    with suppress(OSError), filler.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    return filler


def test_a_job_that_cannot_be_recorded_fails_unstarted_and_says_why(fleet, small_node):
    filler, mark = fill(small_node), fleet.folder / "ran"
    run = small_node.run_now(f"touch {mark}")
    assert (run.status, mark.exists()) == ("failed", False)
    assert os.strerror(errno.ENOSPC) in run.error_detail
    filler.unlink()
    fleet.update("job", adhoc_execute=1)
    small_node.run_pass()
    assert fleet.ended("job", 2).status == "succeeded"


def test_a_job_that_is_going_keeps_its_result(fleet, small_node):
    agent, gate = small_node.hold(then="head -c 100000 /dev/zero")
    fill(small_node)
    gate.open()
    finish(agent)
    (run,) = fleet.runs()
    assert run.status == "succeeded"
    assert "could not be kept" in run.error_detail


def test_a_read_only_folder_is_named_and_nothing_is_claimed(fleet, small_node):
    subprocess.run(["mount", "-o", "remount,ro", small_node.disk], check=True)
    small_node.add_due("job")
    (line,) = small_node.cicada("exec_server_schedules", status=1).stderr.splitlines()
    assert f"Can't use the state folder {small_node.disk}" in line
    assert (fleet.runs(), fleet.skips("job")) == ([], [])


def test_a_folder_that_offline_runs_have_filled_says_so_and_empties_itself(fleet, small_node):
    node = small_node
    node.add(
        "job", "head -c 50000 /dev/zero", interval_mask="every 1s", is_enabled=1, run_offline=1
    )
    resident = node.start_resident(text=True)
    fleet.ended("job")
    node.proxy.state = "cut"
    journal = Path(node.folder.path, "offline.journal")
    wait_until(lambda: journal.exists() and len(list(Path(node.folder.runs).glob("*.out"))) > 1)
    with journal.open("a") as file:  # Up to the end of a page, so that the next entry needs one.
        resident.send_signal(signal.SIGSTOP)
        file.write("\n" * (-journal.stat().st_size % os.sysconf("SC_PAGE_SIZE")))
    fill(node)
    resident.send_signal(signal.SIGCONT)
    next(line for line in resident.stderr if os.strerror(errno.ENOSPC) in line)
    kill(resident)
    fill(node)
    fleet.update("job", is_enabled=0)
    node.proxy.state = "up"
    node.run_pass()
    assert not journal.exists()
    assert "running" not in [run.status for run in fleet.runs()]


def test_a_full_member_leaves_its_pools_ticks_to_the_others_until_it_has_room(fleet, small_node):
    (other,) = make_pool(fleet, 1)
    tag(small_node, "pool").start_resident()
    other.start_resident()
    filler = fill(small_node)
    for name in "abcd":
        other.add(name, interval_mask="every 1s", is_enabled=1, **IN_POOL)
    for name in "abcd":
        fleet.ended(name, 3)
    assert {run.server_id for run in fleet.runs()} == {other.server_id}
    assert "1 node with no disk" in (text := other.cicada("status").stdout)
    assert f"no disk for its state folder ({os.strerror(errno.ENOSPC)})" in text
    filler.unlink()
    wait_until(lambda: small_node.server_id in [run.server_id for run in fleet.runs()])
    assert "failed" not in [run.status for run in fleet.runs()]


def test_a_pools_last_member_fails_its_ticks_and_says_why(fleet, small_node):
    fill(tag(small_node, "pool"))
    small_node.add_due("job", **IN_POOL)
    small_node.run_pass()
    assert os.strerror(errno.ENOSPC) in fleet.ended("job").error_detail


def test_a_nearly_full_member_does_not_run_a_step_ahead_of_a_pooled_one(fleet, small_node):
    (other,) = make_pool(fleet, 1)
    filler = fill(tag(small_node, "pool"))
    os.truncate(filler, filler.stat().st_size - (48 << 10))
    small_node.add_due("first", is_async=0, **IN_POOL)
    small_node.add_due("second", is_async=0, schedule_order=2)
    # As if it had claimed both, and only then filled up.
    fleet.sql(
        "UPDATE schedules SET is_enabled = 0; INSERT INTO active_runs"
        " (schedule_id, server_id, pool, origin, chain) SELECT schedule_id, %s, server_tags,"
        " 'request', md5('')::uuid FROM schedules",
        small_node.server_id,
    )
    small_node.run_pass()
    other.run_pass()
    assert [run.schedule_id for run in fleet.runs()] == ["first", "second"]


def test_a_full_node_with_an_offline_schedule_still_obeys_an_abort(fleet, small_node):
    node = small_node
    _, gate = node.hold()
    filler = fill(node)
    node.add("offline", interval_mask="every 1s", is_enabled=1, run_offline=1)
    assert os.strerror(errno.ENOSPC) in fleet.ended("offline").error_detail
    fleet.update("held", abort_running=1)
    assert (fleet.ended("held").status, len(gate.arrivals())) == ("aborted", 1)
    filler.unlink()
    wait_until(Path(node.folder.path, "offline.json").exists, "the copy")
