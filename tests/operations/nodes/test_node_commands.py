"""Registering and listing nodes, and the private database."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cicada.core.errors import ConfigError
from cicada.node import state, zone
from tests.support.fleet import finish

ZONES = Path("/usr/share/zoneinfo")
STAND_IN_CRONTAB = """#!/bin/sh
if [ "$1" = - ]; then exec /bin/cat >"$0.table"; fi
exec /bin/cat "$0.table"
"""


def test_registering_again_changes_nothing(bare_cli, fleet, monkeypatch):
    cli = bare_cli.use(fleet.node("web", register=False))
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert "cicada register_server" in cli.error(1, "list_server_schedules")
    assert cli("register_server").startswith("Registered web as server 1.")
    (server,) = cli.json("list_servers")
    assert (server["is_enabled"], server["timezone"]) == (1, "Asia/Tokyo")
    for flags in ([], ["--replace"]):
        assert cli("register_server", *flags) == "web is already registered, as server 1.\n"
    assert cli.json("list_servers") == [server]


def test_registering_takes_a_node_that_sql_made(bare_cli, fleet, monkeypatch):
    fleet.sql("INSERT INTO servers (hostname, fqdn, ip4_address) VALUES ('web', 'web', '')")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert "It is disabled" in bare_cli.use(fleet.node("web", register=False))("register_server")
    assert fleet.sql("SELECT is_enabled, timezone FROM servers") == [(0, "Asia/Tokyo")]


def test_a_namesake_takes_over_only_with_replace(bare_cli, fleet, node):
    node.add_due("job")
    namesake = fleet.node(node.name, register=False)
    assert "--replace" in bare_cli.use(namesake).error(1, "register_server")
    assert "another machine" in namesake.cicada("exec_server_schedules", status=1).stderr
    assert "locked out" in bare_cli("register_server", "--replace")
    assert "another machine" in node.cicada("exec_server_schedules", status=1).stderr
    assert fleet.runs() == []
    namesake.run_pass()
    assert fleet.ended("job").server_id == node.server_id


def test_of_namesakes_that_register_at_once_one_wins(fleet):
    nodes = [fleet.node("web", register=False) for _ in range(3)]
    processes = [node.start("register_server") for node in nodes]
    assert sorted(finish(each, None).returncode for each in processes) == [0, 1, 1]


def test_a_clone_with_the_same_state_folder_is_another_machine(cli, monkeypatch, tmp_path):
    (tmp_path / "machine-id").write_text("another")
    monkeypatch.setattr(state, "MACHINE_ID", str(tmp_path / "machine-id"))
    assert "another machine" in cli.error(1, "register_server")


def test_an_unusable_state_folder_is_named(cli, node, monkeypatch):
    os.chmod(node.folder.path, 0o777)
    assert "0700" in cli.error(1, "register_server")
    monkeypatch.setenv("CICADA_STATE_DIR", f"{node.config_path}/state")
    assert "Can't use the state folder" in cli.error(1, "register_server")


def test_list_servers_shows_nodes_that_share_an_address(cli, fleet, node):
    for name in ("quiet", "off", "new"):
        fleet.node(name)
    fleet.sql("UPDATE agents SET last_seen = now() - interval '181 s' WHERE server_id = 2")
    fleet.sql("UPDATE servers SET is_enabled = 0 WHERE hostname = 'off'")
    gate = fleet.gate()
    node.add_due("job", gate.script)
    node.start()
    gate.wait_for()
    servers = cli.json("list_servers")
    assert len({server["ip4_address"] for server in servers}) == 1
    assert [(each["schedules"], each["running"]) for each in servers] == [(1, 1)] + [(0, 0)] * 3
    states = [line.split()[2] for line in cli("list_servers").splitlines()[2:]]
    assert states == ["up", "silent", "disabled", "no"]


def test_install_crontab_adds_the_line_once(cli, node, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    without_cron = cli.run("register_server", "--install_crontab")
    assert (without_cron.returncode, "cron package" in without_cron.stderr) == (1, True)
    (tmp_path / "crontab").write_text(STAND_IN_CRONTAB)
    (tmp_path / "crontab").chmod(0o755)
    table = tmp_path / "crontab.table"
    table.write_text("# mine\n@daily backup\n")
    line = cli("register_server", "--install_crontab").partition("Added to the crontab: ")[2]
    assert line.endswith(f"exec_server_schedules --config {node.config_path}\n")
    assert "already runs" in cli("register_server", "--install-crontab")
    assert table.read_text() == f"# mine\n@daily backup\n{line}"


def test_local_db_is_ready_to_use_and_keeps_its_data(bare_cli, monkeypatch, private_home):
    cli = bare_cli
    monkeypatch.delenv("CICADA_CONFIG")
    assert "was not running" in cli("local_db", "stop")
    try:
        assert f"Wrote {private_home}/.config/cicada/definitions.yml" in cli("local_db", "start")
        cli("register_server")
        assert "has stopped" in cli("local_db", "stop")
        assert "Can't reach" in cli.error(1, "list_servers")
        assert len(cli("local_db", "start").splitlines()) == 1
        assert len(cli.json("list_servers")) == 1
        other = Path(private_home, "other.yml")
        other.write_text("db_cicada: {host: /elsewhere}")
        assert f"Left {other} as it is" in cli("local_db", "start", "--config", other)
        assert other.read_text() == "db_cicada: {host: /elsewhere}"
    finally:
        cli.run("local_db", "stop")


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("", "UTC"),
        ("UTC0", "UTC"),
        ("Etc/UTC", "UTC"),
        (":Asia/Tokyo", "Asia/Tokyo"),
        ("posix/Asia/Tokyo", "Asia/Tokyo"),
        (f":{ZONES}/Europe/London", "Europe/London"),
        ("/no/such/file", "UTC"),
    ],
)
def test_the_zone_comes_from_tz(monkeypatch, setting, name):
    monkeypatch.setenv("TZ", setting)
    assert zone.local_zone_name() == name


def test_a_zone_with_no_name_is_refused(monkeypatch):
    monkeypatch.setenv("TZ", "XYZ-3")
    with pytest.raises(ConfigError, match="TZ=XYZ-3"):
        zone.local_zone_name()


def test_without_tz_the_zone_is_that_of_the_link_or_the_copy(monkeypatch, tmp_path):
    localtime = tmp_path / "localtime"
    monkeypatch.delenv("TZ")
    monkeypatch.setattr(zone, "LOCALTIME", str(localtime))
    localtime.symlink_to(ZONES / "Europe/Vatican")
    assert zone.local_zone_name() == "Europe/Vatican"
    localtime.unlink()
    shutil.copy(ZONES / "Asia/Tokyo", localtime)
    assert zone.local_zone_name() == "Asia/Tokyo"
    localtime.write_text("no zone")
    with pytest.raises(ConfigError, match="set TZ"):
        zone.local_zone_name()


@pytest.mark.root
def test_a_zone_mounted_over_a_link_to_utc_is_not_taken_for_utc(tmp_path):
    link = tmp_path / "localtime"
    link.symlink_to(ZONES / "Etc/UTC")
    ask = "from cicada.node.zone import local_zone_name; print(local_zone_name())"
    script = f"mount --bind {ZONES}/Asia/Tokyo {link} && TZ=:{link} {sys.executable} -c '{ask}'"
    assert subprocess.check_output(["unshare", "-m", "sh", "-c", script]) == b"Asia/Tokyo\n"
