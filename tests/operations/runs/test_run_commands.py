"""Starting runs by hand, following them, and finding them in the log."""

import signal
from datetime import datetime, timedelta

import pytest

from tests.support.fleet import finish, is_alive
from tests.support.waiting import wait_until

EXEC = ["exec_schedule", "--schedule_id=job"]
RUN = ["run_schedule", "--schedule_id=job"]
OUTPUT = ["show_output", "--schedule_id=job"]


def test_exec_runs_another_nodes_disabled_schedule_here_and_nothing_else(fleet, node):
    fleet.node("other").add("job", r"printf 'a\000\377'; echo b >&2; exit 3")
    node.add_due("due")
    node.add("flagged", adhoc_execute=1)
    result = node.cicada(*EXEC, status=3, text=False)
    assert (result.stdout, result.stderr) == (b"a\0\xffb\n", b"")
    wait_until(lambda: not fleet.processes(), "the stand-in agent to leave")
    (run,) = fleet.runs()
    assert (run.schedule_id, run.server_id, run.scheduled_for) == ("job", node.server_id, None)
    node.run_pass()
    assert {run.schedule_id for run in fleet.runs()} == {"job", "due", "flagged"}


@pytest.mark.parametrize(
    ("command", "status", "complaint"),
    [
        ("true", 0, ""),
        ("sh -c 'exit 255'", 255, ""),
        ("sh -c 'kill -KILL $$'", 137, ""),
        ("/no/such/program", 2, "No such file or directory"),
        ("echo 'a", 2, "unbalanced"),
    ],
)
def test_exec_exits_with_the_jobs_status(node, command, status, complaint):
    node.add("job", exec_command=command, parameters=None)
    assert complaint in node.cicada(*EXEC, status=status).stderr


@pytest.mark.parametrize("beside_an_agent", [False, True])
def test_exec_lends_the_callers_environment_and_folder(fleet, node, tmp_path, beside_an_agent):
    gate = fleet.gate()
    if beside_an_agent:
        node.add_due("long", gate.script)
        agent = node.start()
        gate.wait_for()
    node.add("job", 'echo "$COLOUR $(pwd -P) $(umask) $CICADA_SCHEDULE_ID"')
    result = node.cicada(*EXEC, env={"COLOUR": "teal"}, cwd=tmp_path, umask=0o027)
    assert result.stdout == f"teal {tmp_path.resolve()} 0027 job\n"
    if beside_an_agent:
        assert node.agent().pid == agent.pid
        gate.open()
        finish(agent)
        assert fleet.ended("long").status == "succeeded"


def test_exec_does_not_start_what_is_running(fleet, node):
    gate = fleet.gate()
    node.add("job", gate.script)
    first = node.start(*EXEC)
    gate.wait_for()
    for each in (node, fleet.node("other")):
        assert "already running" in each.cicada(*EXEC, status=1).stderr
    gate.open()
    finish(first)
    assert len(fleet.runs()) == 1


def test_exec_needs_a_schedule_and_a_node_of_its_own(fleet, node):
    assert "No schedule has the id" in node.cicada(*EXEC, status=1).stderr
    node.add("job")
    stranger, namesake = fleet.node("new", register=False), fleet.node(node.name, register=False)
    assert "cicada register_server\n" in stranger.cicada(*EXEC, status=1).stderr
    assert "another machine" in namesake.cicada(*EXEC, status=1).stderr
    assert fleet.runs() == fleet.sql("SELECT * FROM active_runs") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_exec_aborts_the_job(fleet, node, number):
    gate = fleet.gate()
    node.add("job", f"echo begun; {gate.script}")
    process = node.start(*EXEC)
    assert process.stdout.readline() == b"begun\n"
    pid = gate.wait_for()
    process.send_signal(number)
    assert finish(process, 143).stderr == b"cicada: aborted: Cicada abort_running\n"
    assert not is_alive(pid)
    assert fleet.ended("job").status == "aborted"


def test_a_second_signal_leaves_a_job_that_will_not_stop(fleet):
    node, gate = fleet.node(kill_after="1h"), fleet.gate()
    node.add("job", f"trap '' TERM; {gate.script}")
    process = node.start(*EXEC)
    gate.wait_for()
    process.terminate()
    wait_until(lambda: fleet.value("SELECT stop_cause FROM active_runs"))
    process.terminate()
    finish(process, -signal.SIGTERM)
    gate.open()
    assert fleet.ended("job").status == "aborted"


def test_run_schedule_follows_the_job_on_its_own_node(fleet, node):
    gate = fleet.gate()
    node.add("job", exec_command=f"sh -c 'echo $0; {gate.script}; exit 5'", parameters="usual")
    laptop = fleet.node("laptop", register=False)
    process = laptop.start(*RUN, "--parameters", "--once", "--follow")
    assert b"node-1 is silent" in process.stderr.readline()
    node.start()
    assert process.stdout.readline() == b"--once\n"
    gate.open()
    finish(process, 5)
    assert fleet.ended("job").server_id == node.server_id
    assert fleet.schedule("job").parameters == "usual"


def test_run_schedule_refuses_what_could_not_run(cli, fleet, node):
    node.add("job")
    assert "unbalanced" in cli.error(2, *RUN, "--parameters=it's")
    fleet.sql("UPDATE servers SET is_enabled = 0")
    assert "is disabled" in cli.error(1, *RUN)
    assert fleet.sql("SELECT * FROM active_runs") == []


def test_following_ends_if_the_run_is_withdrawn(fleet, node):
    node.add("job")
    process = node.start(*RUN, "--follow")
    process.stderr.readline()
    fleet.sql("DELETE FROM schedules")
    assert b"was withdrawn before it started" in finish(process, 1).stderr


def test_show_output_follows_a_waiting_run_rather_than_the_last(cli, fleet, node):
    node.add("job", exec_command="echo", parameters="old")
    assert "has not run yet" in cli.error(1, *OUTPUT)
    node.cicada(*EXEC)
    wait_until(lambda: not fleet.processes())
    advice = cli.run(*RUN, "--parameters=new").stdout.partition("To watch: cicada ")[2].split()
    assert cli(*OUTPUT) == "old\n"
    follower = node.start(*OUTPUT, "--follow", env={"PGAPPNAME": "follower"})
    reading = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'follower' AND query ~ %s"
    wait_until(lambda: fleet.sql(reading, "run_output") or follower.poll() is not None)
    node.run_pass()
    assert finish(follower).stdout == b"new\n"
    assert cli(*advice) == "new\n"


def test_show_output_follows_across_the_gap(cli, fleet, node):
    gate = fleet.gate()
    node.add_due("job", f"echo begun; {gate.script}; seq 500000; exit 1")
    node.start()
    gate.wait_for()
    follower = node.start(*OUTPUT, "--follow")
    assert follower.stdout.read(6) == b"begun\n"
    gate.open()
    followed = "begun\n" + follower.stdout.read().decode()
    finish(follower)
    written = "begun\n" + "".join(f"{number}\n" for number in range(1, 500_001))
    head, tail = written[: 256 << 10], written[-(768 << 10) :]
    assert cli(*OUTPUT) == f"{head}\n[cicada: {len(written) - 2**20} bytes not kept]\n{tail}"
    # A follower may also catch some of the middle, before it is dropped.
    assert followed.startswith(head)
    assert followed.endswith(tail)
    assert "bytes not kept]" in followed or followed == written


def test_ctrl_c_on_a_follower_leaves_the_job_alone(fleet, node):
    gate = fleet.gate()
    node.add_due("job", f"echo begun; {gate.script}")
    node.start()
    gate.wait_for()
    follower = node.start(*OUTPUT, "--follow")
    follower.stdout.readline()
    follower.send_signal(signal.SIGINT)
    assert finish(follower, 130).stderr == b""
    gate.open()
    assert fleet.ended("job").status == "succeeded"


def test_list_runs_is_newest_first_and_filters(cli, fleet):
    now = fleet.now()
    for name, hours, code in [("a", 50, 0), ("b", 3, 1), ("a", 1, 0)]:
        start = now - timedelta(hours=hours)
        fleet.sql(
            "INSERT INTO schedule_log (schedule_log_id, server_id, schedule_id, full_command,"
            " start_time, end_time, returncode) VALUES (%s, 1, %s, 'x', %s, %s, %s)",
            *(f"{name}{hours}", name, start, start + timedelta(seconds=90), code),
        )

    def listed(*flags):
        return [run["schedule_log_id"] for run in cli.json("list_runs", *flags)]

    assert listed() == ["a1", "b3", "a50"]
    assert listed("--limit=1") == listed("--since=2h") == listed("--since=1.5h") == ["a1"]
    assert listed("--schedule_id=a") == ["a1", "a50"]
    assert listed("--status=failed") == ["b3"]
    assert listed(f"--since={now - timedelta(hours=24):%Y-%m-%d}") == ["a1", "b3"]
    newest = cli.json("list_runs")[0]
    assert newest.keys() == {*fleet.runs()[0]._fields, "former_hostname"}
    assert datetime.fromisoformat(newest["start_time"]) == now - timedelta(hours=1)
    cells = cli("list_runs").splitlines()[3].split()
    assert cells[2:] == ["b", "node-1", "failed", "1", "1m30s", "1", "b3"]
    bad = {"--status=ok": "succeeded", "--limit=0": "--limit", "--since=soon": "--since"}
    for flag, cause in (bad | {"--since=03/04/2027": "ambiguous"}).items():
        assert cause in cli.error(2, "list_runs", flag)
