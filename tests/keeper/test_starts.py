"""A job starts alike by posix_spawn and by fork, and a start that fails names its cause."""

import os

import pytest

from tests.support.fleet import is_alive, kill
from tests.support.portable_python import use_portable_python
from tests.support.waiting import wait_until


@pytest.fixture(params=["usual", "portable"])
def node(fleet, request):
    node = fleet.node(kill_after="1s")
    if request.param == "portable":
        use_portable_python(node)
    return node


def test_a_job_has_its_own_session_input_and_signals_and_no_other_file(fleet, node):
    script = (
        'cat; echo "$A $HOME"; pwd; ls /proc/$$/fd; [ $(cut -d" " -f6 /proc/$$/stat) = $$ ] &&'
        " exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
    )
    run = node.run_now(script, stdin="input\n", env='{"A": "a"}')
    *lines, blocked, ignored = fleet.output(run).decode().splitlines()
    assert lines == ["input", f"a {node.env['HOME']}", str(fleet.folder), "0", "1", "2"]
    # The C library keeps signals 32 and 33 to itself.
    assert [int(each.split()[1], 16) & ~(3 << 31) for each in (blocked, ignored)] == [0, 0]
    assert os.path.getsize(node.folder.keeper_log) == 0


def test_the_guard_starts_and_outlives_the_keeper(fleet, node):
    agent, gate = node.hold(timeout="2s")
    kill(agent, node.keeper())
    wait_until(lambda: not is_alive(gate.wait_for()), "the guard to kill the job")


@pytest.mark.root
def test_another_users_job_can_open_its_input(fleet, node):
    assert fleet.output(node.run_now("cat /dev/stdin", run_as="nobody", stdin="input")) == b"input"


def test_a_failed_start_names_its_cause(fleet, node):
    scripts = {
        "orphan": b"#!/no/python -u\n",
        "crlf": b"#!/bin/sh\r\ntrue\r\n",
        "env_crlf": b"#!/usr/bin/env sh\r\ntrue\r\n",
        "bom": b"\xef\xbb\xbf#!/bin/sh\n",
        "bare": b"true\n",
        "plain": b"#!/bin/sh\n",
    }
    for name, text in scripts.items():
        (fleet.folder / name).write_bytes(text)
        (fleet.folder / name).chmod(0o644 if name == "plain" else 0o755)
    missing, crlf = "No such file or directory", "has Windows line endings (CRLF). Save it with LF"
    cases = [
        ("nothing", {}, 2, f"{missing}: nothing is not in the job's PATH"),
        ("/no/program", {}, 2, f"{missing}: /no/program"),
        ("/no" * 200, {}, 2, f"{missing}: ...{('/no' * 200)[-70:]}"),
        ("./orphan", {}, 2, f"{missing}: /no/python, the interpreter of ./orphan"),
        ("crlf", {"env": '{"PATH": "/bin:."}'}, 2, f"{missing}: ./crlf {crlf}"),
        ("./bom", {}, 8, "Exec format error: ./bom begins with a byte-order mark"),
        ("./bare", {}, 8, "Exec format error: ./bare has no first line such as #!/bin/sh"),
        ("./plain", {}, 13, "Permission denied: ./plain is not executable"),
        ("/", {}, 13, "Permission denied: / is not a file"),
        ("true", {"shell": "/no/shell"}, 2, f"{missing}: /no/shell"),
        ("true", {"working_dir": "/no/folder"}, 2, f"Working folder /no/folder: {missing}"),
    ]
    for number, (command, columns, _, _) in enumerate(cases):
        node.add(f"job-{number}", exec_command=command, parameters=None, adhoc_execute=1, **columns)
    node.add("env", exec_command="./env_crlf", parameters=None, adhoc_execute=1)
    node.run_pass()
    for number, (_, _, code, detail) in enumerate(cases):
        (run,) = fleet.runs(f"job-{number}")
        assert (run.returncode, run.error_detail[: len(detail)]) == (code, detail)
    assert fleet.ended("env").error_detail.endswith(crlf)
