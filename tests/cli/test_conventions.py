"""What all commands share: help, exit statuses, and errors of one line."""

import os
import subprocess

import pytest

from cicada import __version__
from cicada.cli.commands import app
from tests.support.fleet import CICADA

COMMANDS = [command.name for command in app.registered_commands]
LISTINGS = ["list_schedule_ids", "list_schedules", "list_server_schedules", "list_runs"]
ON_ONE_SCHEDULE = [
    *("show_schedule", "delete_schedule", "exec_schedule", "run_schedule"),
    *("list_runs", "show_output"),
]
NEED_A_DATABASE = [
    *([name] for name in [*LISTINGS, "list_servers", "register_server", "status", "stop_agent"]),
    *([f"{verb}_schedules", "--all"] for verb in ["pause", "resume", "abort", "restart", "kill"]),
    *([name, "--schedule_id=a"] for name in [*ON_ONE_SCHEDULE, "upsert_schedule"]),
]


def test_help_lists_every_command_in_full_sentences(bare_cli):
    listing = bare_cli().partition("Get started:")[2]
    assert "..." not in listing
    for name in COMMANDS:
        assert f"  {name}  " in listing
        assert bare_cli(name.replace("_", "-"), "-h").startswith(f"Usage: cicada {name} ")


def test_version(bare_cli):
    assert bare_cli("version") == f"{__version__}\n"
    assert bare_cli.json("version") == {"version": __version__}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nope", "No such command 'nope'"),
        ("--config=x", "Missing command"),
        ("show_schedule", "--schedule_id=ID. See: cicada show_schedule --help"),
        ("list_runs --limt 3", "--limit"),
        ("list_runs --limit", "requires an argument"),
        ("local_db", "start"),
        ("local_db restart", "'restart'"),
        ("version extra", "extra"),
        ("upsert_schedule --schedule_id=a --is_running=1", "--is_running"),
        ("show_output", "either"),
        ("show_output --run_id=a --schedule_id=b", "either"),
        ("list_servers --environment=nope", "'nope' is not under environments"),
        ("--environment nope exec_server_schedules", "'nope' is not under environments"),
        ("list_servers", "names no database"),
        ("list_servers --config=/no/such.yml", "/no/such.yml"),
        ("--config /no/such.yml list_servers", "/no/such.yml"),
        ("exec_server_schedules --config /no/such.yml", "/no/such.yml"),
        ("exec-server-schedules --config=/no/such\n.yml", "/no/such"),
    ],
)
def test_a_usage_error_is_one_line(bare_cli, line, cause):
    assert cause in bare_cli.error(2, *line.split(" "))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("db_cicada: {password: hunter2, hots: x}", "hots"),
        ("db_cicada: {password: 'hunter2}", "line"),
        ("db_cicada: {password: hunter2}\nnoed: {}", "noed"),
    ],
)
def test_a_broken_config_is_bad_input(bare_cli, tmp_path, text, cause):
    (tmp_path / "config.yml").write_text(text)
    for arguments in [*NEED_A_DATABASE, ["init_db"], ["exec_server_schedules"]]:
        message = bare_cli.error(2, *arguments, "--config", tmp_path / "config.yml")
        assert cause in message
        assert "hunter2" not in message


def test_no_database_is_exit_1_without_the_password(bare_cli, monkeypatch, private_home):
    monkeypatch.setenv("CICADA_DB_URL", f"postgresql://cicada:hunter2@/db?host={private_home}")
    for arguments in [*NEED_A_DATABASE, ["init_db"]]:
        message = bare_cli.error(1, *arguments)
        assert "Can't reach the database" in message
        assert "hunter2" not in message


def test_a_missing_schema_says_what_to_run(bare_cli, fleet, empty_database):
    bare_cli.use(fleet.node(register=False, database=empty_database))
    for arguments in NEED_A_DATABASE:
        assert "restored, wait. Otherwise run: cicada init_db" in bare_cli.error(1, *arguments)
    assert bare_cli("init_db").startswith("Created the schema")
    assert "up to date" in bare_cli("init_db")
    assert bare_cli.json("list_servers") == []


def test_a_schema_that_is_too_new_says_what_to_run(cli, fleet):
    fleet.sql("UPDATE cicada_schema SET version = version + 2, oldest_program = version + 1")
    for arguments in [*NEED_A_DATABASE, ["init_db"]]:
        assert "Upgrade Cicada" in cli.error(1, *arguments)


def test_an_unknown_schedule_is_exit_1(cli):
    for name in ON_ONE_SCHEDULE:
        if name != "exec_schedule":
            for schedule_id in ("nope", ""):
                assert "No schedule has the id" in cli.error(1, name, "--schedule_id", schedule_id)
            assert "UTF-8" in cli.error(2, name, "--schedule_id=\udcff")
    for run_id in ("nope", ""):
        assert "No run has the id" in cli.error(1, "show_output", "--run_id", run_id)


def test_an_empty_listing_is_its_heading_or_an_empty_array(cli):
    for name in LISTINGS:
        assert len(cli(name).splitlines()) == 2
        assert cli.json(name) == []


def test_a_reader_that_has_left_causes_no_complaint():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([CICADA, "version"], stdout=writer, stderr=subprocess.PIPE, env={})
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        result = subprocess.run([CICADA, "version"], stdout=full, stderr=subprocess.PIPE, env={})
    assert result.returncode == 1
    assert result.stderr == b"cicada: [Errno 28] No space left on device\n"


def test_next_runs_needs_no_database(bare_cli, monkeypatch):
    flags = ["next_runs", "--interval_mask=0 9 * * *", "--after=2027-03-27", "--count=2"]
    assert bare_cli.json(*flags, "--timezone=Europe/London") == [
        "2027-03-27T09:00:00+00:00",
        "2027-03-28T08:00:00+00:00",
    ]
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    words, _, ticks = bare_cli(*flags).partition("\n")
    assert words == "At 09:00, every day (Asia/Tokyo)."
    assert ticks == "2027-03-27 09:00:00+09:00  Sat\n2027-03-28 09:00:00+09:00  Sun\n"
    assert len(bare_cli.json("next_runs", "--interval_mask=@daily")) == 5


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--interval_mask=0 0 31 2 *", "Invalid mask"),
        ("--timezone=London", "Europe/London"),
        ("--count=0", "--count"),
        ("--after=03/04/2027", "ambiguous"),
        ("--after=9999-12-31T23:59:59.999999", "9998"),
    ],
)
def test_next_runs_refuses_bad_input(bare_cli, flag, cause):
    assert cause in bare_cli.error(2, "next_runs", "--interval_mask=@daily", flag)
