"""One-off commands, and requests that are reported by node and expire."""

import json
import random
import re
import shlex
import signal
import sys

import psycopg2
import pytest

import cicada
from cicada.core.schedule.command import split_words
from tests.support.fleet import finish
from tests.support.rewinds import back_up, needs_local_server, point_at, recover, restore
from tests.support.waiting import wait_until

LEFTOVERS = "active_runs rolls schedules schedule_cursors alert_signals alert_states gaps"


@pytest.fixture
def other(fleet, node):
    other = fleet.node("other")
    fleet.sql("UPDATE servers SET tags = '{web}'")
    return other


@pytest.fixture
def client(node):
    with cicada.connect(node.config_path) as client:
        yield client


def statuses(one_off):
    return [each.status for each in one_off.nodes]


def assert_nothing_is_left(fleet):
    for table in LEFTOVERS.split():
        assert fleet.value(f"SELECT count(*) FROM {table}") == 0, table


def test_any_arguments_are_split_as_they_were_joined():
    dice = random.Random(1)
    for _ in range(3000):
        words = ["".join(dice.choices("a '\"\\\n\t$#é\r", k=dice.randrange(5))) for _ in range(3)]
        assert split_words(shlex.join(words)) == words


@pytest.mark.parametrize("way", ["login", "api"])
def test_each_node_runs_it_as_typed_and_is_reported_by_name(cli, fleet, node, other, tmp_path):
    node.start_resident()
    other.start_resident()
    words = ["a b", "", "it's", "$HOME", "--all", "--", "--config=x", "-h", "a-b", "\\", "%s\n"]
    script = "import json, sys; print(json.dumps(sys.argv[1:]), end='')"
    done = cli.run("run_command", "--server_tags=web", "--", sys.executable, "-c", script, *words)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == [
        f"{name} | {json.dumps(words)}" for name in ("node-1", "other ")
    ]
    assert done.stderr.endswith("Succeeded on 2 of 2 nodes.\n")

    (tmp_path / "env").write_text("API_TOKEN=correct-horse-battery\n")
    script = f'echo "$API_TOKEN"; [ "$HOME" = {other.env["HOME"]} ] || exit 3'
    done = cli.run("run_command", "--all", f"--env_file={tmp_path}/env", "--", "sh", "-c", script)
    assert done.returncode == 3
    assert re.search("node-1  failed with status 3.*\nother   succeeded", done.stderr)
    assert "horse" not in done.stdout + done.stderr
    assert {run["requested_by"] for run in cli.json("list_runs")} == {cli.actor}
    assert not any(each["schedule_ids"] for each in cli.json("status")["troubles"])
    assert_nothing_is_left(fleet)


def test_bad_requests_are_refused(cli, fleet, node, other):
    fleet.sql("UPDATE servers SET is_enabled = 0 WHERE hostname = 'other'")
    for status, flags, said in [
        (2, "-- true", "exactly one of"),
        (2, "--all --server_tags=web -- true", "exactly one of"),
        (2, "--server_tags= -- true", "exactly one of"),
        (2, "--all -- ''", "no program"),
        (2, "--all --stop_on_failure -- true", "needs --at_once"),
        (2, "--all --at_once=0 -- true", "at_once"),
        (2, "--all --expires_in=0 -- true", "from 1s to 1d"),
        (2, "--all --working_dir=here -- true", "relative"),
        (1, "--server_tags=db -- true", "No enabled node"),
        (1, "--server_id=other -- true", "other is disabled"),
    ]:
        assert said in cli.error(status, "run_command", *shlex.split(flags))
    with pytest.raises(psycopg2.IntegrityError, match="kept for one-off commands"):
        node.add("command:0123456789abcdef")
    assert_nothing_is_left(fleet)


def test_an_absent_node_never_runs_what_has_expired(cli, client, fleet, node, other, tmp_path):
    touch = ["touch", f"{tmp_path}/ran"]
    done = cli.run("run_command", "--all", "--expires_in=1s", "--", *touch)
    assert done.returncode == 1
    assert done.stderr.count("not started: it expired") == 2

    # Nobody follows this one, and the watch has no turn, so only the start can refuse it.
    asked = client.run_command(touch, everything=True)
    fleet.sql("UPDATE active_runs SET expires_at = now()")
    fleet.sql("UPDATE fleet_watch SET chores_done_at = now() + '1 hour'")
    other.run_pass()
    assert statuses(client.command(asked.command_id)) == ["expired", "not_started"]
    fleet.sql("UPDATE fleet_watch SET chores_done_at = '-infinity'")
    other.run_pass()
    assert statuses(client.command(asked.command_id)) == ["not_started"] * 2
    assert not (tmp_path / "ran").exists()
    assert_nothing_is_left(fleet)


def test_a_followed_schedule_on_all_nodes_gives_up_on_an_absent_one(cli, fleet, node, other):
    pool = {"server_id": None, "server_tags": ["web"], "run_on": "all"}
    script = "echo try $CICADA_ATTEMPT; [ $CICADA_ATTEMPT = 2 ]"
    node.add("job", script, retries=1, retry_wait="0", **pool)
    node.start_resident()
    follower = node.start("run_schedule", "--schedule_id=job", "--follow", text=True)
    fleet.ended("job", 2)
    assert fleet.value("SELECT expires_at < now() + '2 min' FROM active_runs")
    fleet.sql("UPDATE active_runs SET expires_at = now()")
    done = finish(follower, 1)
    assert done.stdout == "node-1 | try 1\nnode-1 | try 2\n"
    assert re.search("node-1  succeeded.*\nother   not started", done.stderr)
    other.run_pass()
    assert len(fleet.runs("job")) == 2

    node.add("fails", "exit 7", **pool)
    follower = node.start("run_schedule", "--schedule_id=fails", "--follow")
    fleet.ended("fails")
    fleet.sql("UPDATE active_runs SET expires_at = now()")
    finish(follower, 7)


def test_a_roll_needs_no_caller_and_can_be_stopped(client, fleet, node, other):
    node.start_resident()
    other.start_resident()

    def roll(script, **options):
        asked = client.run_command(["sh", "-c", script], server_tags="web", at_once=1, **options)
        return asked.command_id

    gate = fleet.gate()
    command_id = roll(f"{gate.script}; false")
    gate.wait_for()
    assert statuses(client.command(command_id)) == ["running", "queued"]
    gate.open()
    wait_until(lambda: statuses(client.command(command_id)) == ["failed"] * 2, "the roll")

    stopped = client.command(roll("false", stop_on_failure=True), wait=True)
    assert statuses(stopped) == ["failed", "not_started"]
    assert "stopped at a failure" in stopped.nodes[1].detail
    assert client.command(roll("true", stop_on_failure=True), wait=True).succeeded

    gate = fleet.gate("second")
    arguments = ("run_command", "--all", "--at_once=1", "--", "sh", "-c", f"echo up; {gate.script}")
    caller = node.start(*arguments, text=True)
    gate.wait_for()
    assert caller.stdout.readline() == "node-1 | up\n"
    caller.send_signal(signal.SIGINT)
    command_id = re.search(r"abort_command --command_id=(\S+)", finish(caller, 130).stderr)[1]
    assert statuses(client.command(command_id)) == ["running", "not_started"]
    client.abort_command(command_id)
    assert statuses(client.command(command_id, wait=True)) == ["aborted", "not_started"]
    assert_nothing_is_left(fleet)


def test_a_lost_run_stops_a_roll_and_can_be_released(cli, client, fleet, node, other):
    gate = fleet.gate()
    asked = client.run_command(
        ["sh", "-c", gate.script], everything=True, at_once=1, stop_on_failure=True
    )
    node.start()
    gate.wait_for()
    fleet.wait_for_launches()
    fleet.kill_all()
    fleet.sql(
        "UPDATE agents SET heard_at = now() - interval '1 hour' WHERE server_id = %s",
        node.server_id,
    )
    shown = cli.run("show_command", f"--command_id={asked.command_id}", "--follow")
    assert shown.returncode == 1
    assert re.search("node-1  lost\nother   not started: the roll stopped", shown.stderr)
    assert asked.nodes[0].run_id in cli.run("status").stdout
    cli("release_run", f"--run_id={asked.nodes[0].run_id}")
    assert not any(each.schedule_ids for each in client.troubles())
    assert_nothing_is_left(fleet)


def test_a_roll_does_not_go_on_after_an_outage(client, fleet, node, other):
    asked = client.run_command(["true"], everything=True, at_once=1)
    fleet.sql("UPDATE active_runs SET expires_at = now() - interval '1 hour'")
    fleet.sql("UPDATE rolls SET asked_at = now() - interval '2 hours'")
    assert "stood still" in client.command(asked.command_id, wait=True).nodes[1].detail
    assert_nothing_is_left(fleet)


def test_a_roll_does_not_wait_for_a_node_that_has_left(cli, client, fleet, node, other):
    asked = client.run_command(["true"], everything=True, at_once=1, expires_in="1d")
    cli("delete_server", "--server_id=other")
    node.run_pass()
    ended = client.command(asked.command_id)
    assert statuses(ended) == ["succeeded", "not_started"]
    assert ended.nodes[1].detail == "Not started: its node was deleted"
    assert_nothing_is_left(fleet)


def test_a_hold_does_not_put_off_the_expiry(client, fleet, node, other):
    fleet.sql("SELECT cicada_open_rewind('restore', now(), now())")
    brief = client.run_command(["touch", f"{fleet.folder}/ran"], server_id=1, expires_in="1s")
    patient = client.run_command(["true"], server_id=1)
    assert statuses(patient) == ["waiting"]
    wait_until(lambda: fleet.sql("SELECT 1 FROM active_runs WHERE expires_at < now()"))
    fleet.sql("UPDATE rewinds SET held_until = now()")
    node.run_pass()
    assert statuses(client.command(brief.command_id, wait=True)) == ["not_started"]
    assert client.command(patient.command_id, wait=True).succeeded
    assert not (fleet.folder / "ran").exists()


def test_a_command_whose_request_was_lost_has_not_succeeded(cli, client, fleet, node, other):
    asked = client.run_command(["true"], everything=True)
    node.run_pass()
    # This is what a restore leaves, once the node that ran it has reported.
    fleet.sql("DELETE FROM active_runs")
    assert not client.command(asked.command_id, wait=True).succeeded
    shown = cli.run("show_command", f"--command_id={asked.command_id}", "--follow")
    assert shown.returncode == 1
    assert "Succeeded on 1 of 2 nodes. The database has no record of 1 of them." in shown.stderr


@needs_local_server
def test_a_restore_repeats_nothing_and_stops_a_roll(client, fleet, node, other, empty_database):
    witness = fleet.folder / "witness"
    command = ["sh", "-c", f"echo ran >>{witness}"]
    plain = client.run_command(command, everything=True)
    roll = client.run_command(command, everything=True, at_once=1)
    dump = back_up(fleet)
    node.run_pass()
    other.run_pass()
    assert witness.read_text() == "ran\n" * 4

    restored = restore(dump, empty_database)
    point_at(empty_database, node, other)
    recover(restored, node)
    with cicada.connect(node.config_path) as later:
        for asked in (plain, roll):
            assert statuses(later.command(asked.command_id, wait=True)) == ["succeeded", "lost"]
        other.run_pass()
        assert later.command(plain.command_id).succeeded
        assert later.command(roll.command_id).succeeded
    assert witness.read_text() == "ran\n" * 4
    assert restored.sql("SELECT run_id FROM active_runs UNION SELECT command_id FROM rolls") == []
