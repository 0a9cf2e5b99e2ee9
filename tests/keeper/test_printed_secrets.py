"""A secret that a job prints is replaced before it is stored anywhere."""

import json
from pathlib import Path

import pytest

from cicada.agent.launch import keeper_link
from cicada.keeper.spool import HEAD_BYTES
from cicada.store.connection.database import wait_for_descriptor
from tests.support.fleet import kill
from tests.support.waiting import wait_until

SECRET = "Zq9-hunter-Xw7"
ENV = json.dumps({"TOKEN": SECRET})


def wait_for_output(fleet, expected):
    wait_until(lambda: fleet.output(fleet.runs()[0]) == expected, f"the output {expected}")


def test_set_x_shows_names_in_the_output_and_the_detail(fleet, node):
    (fleet.folder / "vars").write_text("HOOK=https://example.com/T0/B0\nMODE=production\n")
    env = json.dumps({"TOKEN": SECRET, "DB": "postgres://app:hunter22@db"})
    script = "set -x; : $TOKEN $DB $HOOK $MODE; printf Zq9; exit 3"
    node.add("job", script, env=env, env_file=str(fleet.folder / "vars"))
    printed = node.cicada("exec_schedule", "--schedule_id=job", status=3).stdout
    run = fleet.ended("job")
    assert printed.startswith("+ : ${TOKEN} postgres://app:${DB}@db ${HOOK} production\n")
    assert printed == fleet.output(run).decode() == run.error_detail + "\n"


def test_neither_the_cap_nor_the_details_limit_leaves_a_part_of_one(fleet, node):
    script = (
        f"head -c {HEAD_BYTES - 6} /dev/zero; yes $TOKEN | head -n 150000;"
        "printf %0248d 0; printf Zq; exit 1"
    )
    run = node.run_now(script, env=ENV)
    assert run.output_bytes == HEAD_BYTES - 6 + 150000 * len("${TOKEN}\n") + 250
    assert set(fleet.output(run)) == set(b"\0${TOKEN}\n0Zq")
    assert run.error_detail == "KEN}\n" + "0" * 248 + "Zq"


def test_live_output_waits_only_for_the_rest_of_a_secret(fleet, node):
    gate = fleet.gate()
    script = f"printf 'at %.6s' $TOKEN; {gate.script}; echo ${{TOKEN#??????}}; sleep 600"
    node.add_due("job", script, env=ENV)
    node.start()
    gate.wait_for()
    wait_for_output(fleet, b"at ")
    gate.open()
    wait_for_output(fleet, b"at ${TOKEN}\n")
    stored = [each.read_bytes() for each in Path(node.folder.path).rglob("*") if each.is_file()]
    assert b"${TOKEN}" in b"".join(stored)
    assert b"hunter" not in b"".join(stored)


@pytest.mark.parametrize("keeps_variables", [True, False])
def test_a_new_keeper_goes_on_replacing_or_else_stores_nothing(fleet, node, keeps_variables):
    gate = fleet.gate()
    (fleet.folder / "rest").write_text(f'{gate.script}; echo "${{1#??????}} $1"; sleep 600')
    launcher = "" if keeps_variables else "env -u TOKEN"
    node.add_due("job", f"printf 'at %.6s' $TOKEN; exec {launcher} sh rest $TOKEN", env=ENV)
    node.start()
    gate.wait_for()
    wait_for_output(fleet, b"at ")
    kill(node.keeper())
    wait_until(node.keeper, "a new keeper")
    gate.open()
    withheld = (
        b"at \ncicada: The job outlived its keeper, and its secrets are no longer known,"
        b" so the rest of its output is dropped.\n"
    )
    wait_for_output(fleet, b"at ${TOKEN} ${TOKEN}\n" if keeps_variables else withheld)


def test_runs_that_start_offline_are_covered(fleet, island):
    island.script += "; echo $TOKEN"
    island.add(env=ENV)
    island.go_offline("cut")
    assert {fleet.output(run) for run in island.come_back()} == {b"${TOKEN}\n"}


def test_a_keeper_of_another_release_is_replaced_once_it_has_no_job(fleet, node, monkeypatch):
    monkeypatch.setattr(keeper_link, "__version__", "0.1.0")
    link = keeper_link.KeeperLink(node.folder, node.env, wait_for_descriptor)
    link.connect()
    old, gate = node.keeper(), fleet.gate()
    # Its child holds the pipe, so this keeper would never leave by itself.
    node.add_due("job", f"({fleet.gate('child').script}) & {gate.script}")
    node.start_resident()
    gate.wait_for()
    node.settle()
    assert node.keeper() == old
    gate.open()
    wait_until(lambda: node.keeper() not in (None, old), "a new keeper")
    new = node.keeper()
    node.settle()
    assert (fleet.ended("job").status, node.keeper()) == ("succeeded", new)
    link.disconnect()
