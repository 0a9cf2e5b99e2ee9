"""What is kept of the bytes that a job writes."""

import random
from pathlib import Path

import pytest

from tests.support.fleet import finish, is_alive
from tests.support.waiting import wait_until

HEAD, TAIL = 256 << 10, 768 << 10


def run_of(fleet, node, script):
    node.add_due("job", script)
    node.run_pass()
    return fleet.ended("job")


def test_nul_and_invalid_utf8_are_kept(fleet, node):
    run = run_of(fleet, node, r"printf 'a\0b\377c'; exit 1")
    assert (fleet.output(run), run.error_detail) == (b"a\0b\xffc", "a\ufffdb\ufffdc")


@pytest.mark.parametrize("size", [HEAD + 3, HEAD + TAIL, HEAD + TAIL + 1, 5_000_000])
def test_the_exact_head_and_tail_of_one_long_line_are_kept(fleet, node, size):
    data = random.Random(size).randbytes(size).hex().encode()[:size]
    (fleet.folder / "data").write_bytes(data)
    run = run_of(fleet, node, "cat data; exit 1")
    assert fleet.output(run) == data[:HEAD] + data[HEAD:][-TAIL:]
    assert (run.output_bytes, run.error_detail) == (size, data[-255:].decode())


def test_two_gigabytes_fill_neither_the_disk_nor_the_database(fleet, node):
    gate = fleet.gate()
    node.add_due("job", f"head -c 2200000000 /dev/zero; {gate.script}; printf end")
    agent = node.start()
    gate.wait_for()
    assert sum(path.stat().st_size for path in Path(node.folder.runs).iterdir()) < 2 << 20
    assert fleet.value("SELECT coalesce(sum(length(data)), 0) FROM run_output") < 2 << 20
    gate.open()
    finish(agent)
    run = fleet.ended("job")
    assert (run.status, run.output_bytes) == ("succeeded", 2_200_000_003)
    assert fleet.output(run) == bytes(HEAD + TAIL - 3) + b"end"


def test_reopening_dev_stderr_truncates_nothing(fleet, node):
    run = run_of(fleet, node, "echo a; echo b >/dev/stderr; echo c >/dev/stdout; echo d")
    assert fleet.output(run) == b"a\nb\nc\nd\n"


def test_a_lingering_child_is_left_alone_and_its_output_dropped(fleet, node):
    gate = fleet.gate()
    child = f"({gate.script}; head -c 1000000 /dev/zero && touch survived) &"
    run = run_of(fleet, node, f"{child} echo main")
    assert run.status == "succeeded"
    assert is_alive(node.keeper().pid)
    gate.open()
    wait_until(lambda: not fleet.processes(), "the keeper to leave after the child")
    assert (fleet.folder / "survived").exists()
    assert fleet.output(run) == b"main\n"


def test_in_a_burst_every_job_keeps_its_output_however_soon_it_ends(fleet, node):
    for number in range(300):
        filler = "head -c 100000 /dev/zero" if number % 50 == 0 else "true"
        node.add(f"job-{number}", f"{filler}; echo {number}", adhoc_execute=1)
    node.run_pass()
    runs = fleet.runs()
    assert len(runs) == 300
    for run in runs:
        number = int(run.schedule_id.removeprefix("job-"))
        assert fleet.output(run) == bytes(100000 * (number % 50 == 0)) + b"%d\n" % number
