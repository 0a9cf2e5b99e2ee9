import os
import pwd
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import cicada.node.crontab
from cicada.config import user_config_path
from cicada.config.loading import short_host_name
from cicada.core.errors import BadInputError, CicadaError, ConfigError
from cicada.node.crontab import agent_line, install_line

BIN = os.path.dirname(sys.executable)
LINE = f"* * * * * {BIN}/python3 {BIN}/cicada exec_server_schedules"
WISE = "* * * * * /opt/c/venv/bin/python3 /opt/c/venv/bin/cicada exec_server_schedules"

STAND_IN = """#!/bin/sh
table="$0.table"
if [ -e "$0.refuses$1" ]; then /bin/cat "$0.refuses$1" >&2; exit 1; fi
if [ "$1" = - ]; then exec /bin/cat >"$table"; fi
if [ -e "$table" ]; then exec /bin/cat "$table"; fi
echo "no crontab for someone" >&2
exit 1
"""


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, private_home):
    """The file behind a stand-in `crontab`, which is the only program on PATH."""
    program = tmp_path / "crontab"
    program.write_text(STAND_IN)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_dir=private_home))
    return tmp_path / "crontab.table"


def write(path, text="db_cicada: {host: db1, dbname: db_cicada}"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return str(path)


def test_the_line_is_the_documented_one_when_cron_finds_the_config():
    assert agent_line(write(user_config_path()), {}) == LINE


def test_a_config_that_cron_would_not_find_is_named(tmp_path, monkeypatch):
    write(user_config_path())
    monkeypatch.chdir(tmp_path)
    assert agent_line(write("my.yml"), {}) == f"{LINE} --config {tmp_path}/my.yml"


def test_a_config_under_a_borrowed_home_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert agent_line(write(user_config_path()), {}) == f"{LINE} --config {user_config_path()}"


def test_the_variables_that_make_the_node_are_carried(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environ = {"CICADA_NODE": "a", "CICADA_STATE_DIR": "s", "XDG_STATE_HOME": "/x", "OTHER": "1"}
    assert agent_line(None, environ | {"CICADA_ENV": "staging"}) == LINE.replace(
        "* * * * * ",
        f"* * * * * CICADA_NODE=a CICADA_STATE_DIR={tmp_path}/s XDG_STATE_HOME=/x "
        "CICADA_ENV=staging ",
    )


@pytest.mark.parametrize("escapable", ["%", r"%\\"], ids=["cronie", "debian"])
@pytest.mark.parametrize("word", ["a b", "50%", "it's", r"a\%b\\c", "$HOME;`x`", "é#1", "\\"])
def test_any_word_survives_cron_and_the_shell(word, escapable, tmp_path, monkeypatch):
    printer = write(tmp_path / "printer", 'printf "%s\\n" "$CICADA_NODE" "$3"')
    monkeypatch.setattr(cicada.node.crontab, "_interpreter", lambda: "/bin/sh")
    monkeypatch.setattr(cicada.node.crontab, "_script", lambda: printer)
    command = agent_line(f"/{word}", {"CICADA_NODE": word}).removeprefix("* * * * * ")
    assert "%" not in re.sub(r"\\.", "", command)
    command = re.sub(rf"\\([{escapable}])", r"\1", command)
    assert subprocess.check_output(command, shell=True).decode() == f"{word}\n/{word}\n"


def test_a_line_break_is_refused():
    with pytest.raises(BadInputError, match="line break"):
        agent_line("/a\nb", {})


@pytest.mark.parametrize("config", [None, "node: {name: a}", "db_cicada: {host: another}"])
def test_a_database_that_only_the_url_names_is_refused(config, tmp_path):
    path = config and write(tmp_path / "my.yml", config)
    with pytest.raises(ConfigError, match="db_cicada in a config file") as refusal:
        agent_line(path, {"CICADA_DB_URL": "postgresql://cicada:hunter2@db1/db_cicada"})
    assert "hunter2" not in str(refusal.value)


def test_a_url_that_the_file_agrees_with_is_left_out():
    environ = {"CICADA_DB_URL": "postgresql://cicada:hunter2@db1:5432/db_cicada"}
    assert agent_line(write(user_config_path()), environ) == LINE


def test_the_line_is_added_once(table):
    assert install_line(LINE)
    assert not install_line(LINE)
    assert table.read_text() == f"{LINE}\n"


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_every_other_byte_stays(table, ending):
    before = b"MAILTO=''\r\n\n# caf\xe9\n\t5 * * * *  echo it's 100\\% \xff  "
    table.write_bytes(before + ending)
    assert install_line(LINE)
    assert table.read_bytes() == before + f"\n{LINE}\n".encode()


@pytest.mark.parametrize(
    "present",
    [
        WISE,
        f"  {WISE}>/dev/null 2>&1  # it's the scheduler",
        "*/1\t*\t*\t*\t*\tcd /opt && cicada exec-server-schedules",
        f"{WISE} --config=/missing.yml",
        f"CICADA_NODE = '{short_host_name()}'\n{WISE}",
    ],
)
def test_another_line_for_this_node_counts(table, present):
    table.write_text(f"{present}\n")
    assert not install_line(LINE)
    assert table.read_text() == f"{present}\n"


@pytest.mark.parametrize(
    "present",
    [
        f"# {LINE}",
        f"  #{LINE}",
        "* * * * * true # cicada exec_server_schedules",
        "* * * * * cicada list_server_schedules",
        "@reboot cicada exec_server_schedules",
        "* * * * * CICADA_NODE=another-node cicada exec_server_schedules",
        "* * * * * CICADA_ENV=staging cicada exec_server_schedules",
        "* * * * * cicada exec_server_schedules --environment staging",
    ],
)
def test_a_line_that_does_not_run_this_node_does_not_count(table, present):
    table.write_text(f"{present}\n")
    assert install_line(LINE)


def test_configs_tell_nodes_apart(tmp_path):
    def install(file_name, node, host):
        text = f"db_cicada: {{host: {host}}}\nnode: {{name: {node}}}"
        return install_line(agent_line(write(tmp_path / file_name, text), {}))

    assert install("first 100%#.yml", "a", "db1")
    assert install("other node.yml", "b", "db1")
    assert install("other fleet.yml", "a", "db2")
    assert not install("copy.yml", "a", "db1")


@pytest.mark.parametrize("argument", ["-l", "-"])
@pytest.mark.parametrize("complaint", ["", "crontabs/someone: Permission denied"])
def test_a_failure_leaves_the_crontab_as_it_was(table, argument, complaint):
    table.write_text("1 * * * * precious\n")
    table.with_suffix(f".refuses{argument}").write_text(complaint)
    with pytest.raises(CicadaError, match=f"not changed: {complaint or 'crontab exited'}"):
        install_line(LINE)
    assert table.read_text() == "1 * * * * precious\n"


def test_a_first_line_is_installed_with_busyboxs_crontab(table):
    complaint = table.with_suffix(".refuses-l")
    for other in (
        "open 'root': Permission denied",
        "change directory to '/x': No such file or directory",
    ):
        complaint.write_text(f"crontab: can't {other}\n")
        with pytest.raises(CicadaError, match="not changed"):
            install_line(LINE)
    complaint.write_text("crontab: can't open 'root': No such file or directory\n")
    assert install_line(LINE)
    assert table.read_text() == f"{LINE}\n"


def test_a_missing_program_names_the_package(tmp_path):
    (tmp_path / "crontab").unlink()
    with pytest.raises(CicadaError, match="cron package"):
        install_line(LINE)
