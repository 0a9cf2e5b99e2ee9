import json
import os
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from psycopg2.extensions import parse_dsn

from cicada.config import (
    NodeConfig,
    document,
    find_config,
    libpq,
    load_config,
    load_node_config,
    search,
    user_config_path,
)
from cicada.core.errors import ConfigError
from tests.support.paths import CHECKOUT

EXAMPLE = CHECKOUT / "config" / "example.yml"
WISE = """\
db_cicada:
  host: db1
  port: 5432
  dbname: db_cicada
  user: cicada
  password: hunter2
slack:
  token: xoxb-hunter2
  channel: '#alerts'
  returncodes_alert: '*'
"""


@pytest.fixture(autouse=True)
def no_named_config(monkeypatch, private_home):
    monkeypatch.delenv("CICADA_CONFIG")


def write(path, text=WISE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return str(path)


def load(content):
    with tempfile.NamedTemporaryFile(suffix=".yml") as file:
        Path(file.name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(file.name)._replace(path=None)


def refusal(content):
    """The message, once it is checked that not even a traceback would show the secret."""
    with pytest.raises(ConfigError) as caught:
        load(content)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value, limit=0)).lower()
    return str(caught.value)


def with_password(typed):
    return WISE.replace("password: hunter2", f"password: {typed}")


class TestSearch:
    def test_each_place_hides_the_later_ones(self, tmp_path, monkeypatch):
        assert find_config() is None
        write(f"{search.PACKAGE_PARENT}/pyproject.toml", "")
        in_checkout = f"{search.PACKAGE_PARENT}/config/definitions.yml"
        for path in (search.SYSTEM_CONFIG, user_config_path(), in_checkout):
            assert write(path) == find_config()
        monkeypatch.setenv("CICADA_CONFIG", write(tmp_path / "variable.yml"))
        assert find_config() == f"{tmp_path}/variable.yml"
        assert load_config(write(tmp_path / "flag.yml")).path == f"{tmp_path}/flag.yml"

    def test_neither_the_working_folder_nor_an_installation_is_searched(
        self, tmp_path, monkeypatch
    ):
        monkeypatch.chdir(tmp_path)
        for path in ("definitions.yml", "config/definitions.yml", "pyproject.toml"):
            write(path)
        write(f"{search.PACKAGE_PARENT}/config/definitions.yml")
        with pytest.raises(ConfigError, match=r"No config file .* local_db start"):
            load_config()

    def test_a_named_file_must_exist(self, monkeypatch):
        write(user_config_path())
        monkeypatch.setenv("CICADA_DB_URL", "postgresql://db1")
        with pytest.raises(ConfigError, match=r"--config names /missing\.yml: No such file"):
            load_config("/missing.yml")
        monkeypatch.setenv("CICADA_CONFIG", "/missing.yml")
        with pytest.raises(ConfigError, match=r"\$CICADA_CONFIG names /missing\.yml"):
            load_node_config()

    def test_a_broken_link_is_not_passed_over(self):
        write(search.SYSTEM_CONFIG)
        os.makedirs(os.path.dirname(user_config_path()))
        os.symlink("/missing.yml", user_config_path())
        with pytest.raises(ConfigError, match="Can't read"):
            load_config()


class TestDatabase:
    def test_wises_config_loads_as_it_is(self):
        config = load(WISE)
        assert config.database == yaml.safe_load(WISE)["db_cicada"] | {"port": "5432"}
        assert config.slack == yaml.safe_load(WISE)["slack"]
        assert "hunter2" not in f"{config} {config.database} {config.slack!r}"

    def test_the_example_loads(self):
        assert load_config(str(EXAMPLE)).node == load_node_config()

    def test_libpq_knows_every_keyword(self):
        assert parse_dsn(" ".join(f"{keyword}=x" for keyword in libpq.KEYWORDS))

    @pytest.mark.parametrize("hosts", ["db1,db2", "db1, db2", "[db1, db2]"])
    def test_several_hosts(self, hosts):
        config = load(f"db_cicada:\n  host: {hosts}\n  port: 1, 65535")
        assert config.database == {"host": "db1,db2", "port": "1,65535"}

    def test_the_url_needs_no_file_and_replaces_the_section(self, monkeypatch):
        monkeypatch.setenv("CICADA_DB_URL", "postgresql://me:p%40ss@db9:6432")
        expected = {"user": "me", "password": "p@ss", "host": "db9", "port": "6432"}
        assert load_config().database == load(WISE).database == expected

    @pytest.mark.parametrize(
        "url",
        [
            "hunter2",
            "mysql://me:hunter2@db",
            "postgresql://me:hunter2@db:0/x",
            "postgresql://me:hunter2/x@db/x",
            "postgresql://me:12/hunter2@db/x",
            "postgresql://me:x@hunter2@db/x",
            "postgresql://me:%hunter2@db/x",
            "postgresql://me:%ffhunter2@db/x",
            "postgresql://me:\udcffhunter2@db/x",
            "postgresql://db/x?hunter2=1",
        ],
    )
    def test_a_bad_url_is_not_repeated(self, url, monkeypatch):
        monkeypatch.setenv("CICADA_DB_URL", url)
        assert "$CICADA_DB_URL" in refusal(WISE)


class TestNode:
    def test_defaults_need_no_file(self, private_home):
        assert load_node_config() == NodeConfig(
            socket.gethostname().split(".")[0], f"{private_home}/.local/state/cicada", 1, 10
        )

    def test_only_an_absolute_xdg_folder_counts(self, monkeypatch, private_home):
        monkeypatch.setenv("XDG_STATE_HOME", "/state")
        assert load_node_config().state_dir == "/state/cicada"
        monkeypatch.setenv("XDG_STATE_HOME", "state")
        assert load_node_config().state_dir == f"{private_home}/.local/state/cicada"

    def test_variables_override_the_file(self, tmp_path, monkeypatch, private_home):
        text = "node: {name: 007, state_dir: state, poll_interval: 0.5, kill_after: 1m30s}"
        path = write(tmp_path / "my.yml", text)
        assert load_node_config(path) == NodeConfig("007", f"{tmp_path}/state", 0.5, 90)
        monkeypatch.setenv("CICADA_NODE", "etl-2")
        monkeypatch.setenv("CICADA_STATE_DIR", "~/state")
        assert load_node_config(path) == NodeConfig("etl-2", f"{private_home}/state", 0.5, 90)

    def test_a_bad_name_in_the_variable_is_refused(self, monkeypatch):
        monkeypatch.setenv("CICADA_NODE", "a\nb")
        assert "$CICADA_NODE must be" in refusal(WISE)


class TestSpelling:
    @pytest.mark.parametrize("typed", ["010", "no", "12:30", "1e3", "null", "~", "1_0", "a#b", "é"])
    def test_a_scalar_means_what_was_typed(self, typed):
        assert load(with_password(typed)).database["password"] == typed

    @pytest.mark.parametrize(
        "variant",
        [
            WISE.replace("\n", "\r\n"),
            "\ufeff" + WISE,
            WISE.replace("\n", "  \n\n"),
            WISE.replace("db_cicada:", "DB-Cicada:").replace("host", "HOST"),
            f"---\n{WISE}node:\n  name:\n---\n",
        ],
    )
    def test_another_way_to_save_it_gives_the_same_result(self, variant):
        assert load(variant) == load(WISE)

    def test_an_alias_repeats_a_value(self):
        assert load("db_cicada: {user: &who etl}\nnode: {name: *who}").node.name == "etl"

    @pytest.mark.parametrize("typed", ["[1, -15]", "1,-15", "\n  - 1\n  - '-15'"])
    def test_return_codes(self, typed):
        assert load(WISE.replace("'*'", typed)).slack["returncodes_alert"] == [1, -15]

    @given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
    def test_any_quoted_password_survives(self, password):
        text = yaml.safe_dump({"db_cicada": {"password": password}})
        assert load(text).database == {"password": password}


class TestRefusals:
    @pytest.mark.parametrize(
        ("content", "expected"),
        [
            (WISE.replace("'*'", "*"), "line 10: YAML reserves a leading *, so quote"),
            (WISE.replace("'*'", "[1, x]"), "line 10: slack.returncodes_alert must be a list"),
            (WISE.replace("password", "pasword"), "line 6: unknown key pasword in db_cicada"),
            (WISE.replace("password", "pasword"), "nearest known key is password"),
            (WISE.replace("slack", "slak"), "line 7: unknown key slak in the file"),
            (WISE.replace("  password", "password"), "Indent it under db_cicada"),
            (WISE.replace("user", "Host"), "line 5: host is already on line 2"),
            (WISE + "db_cicada: {}", "line 11: db_cicada is already on line 1"),
            (WISE + "---\nnode: {}", "line 12: a second document"),
            (WISE.replace("  user", "\tuser"), "not tabs"),
            (WISE.replace("user: ", "user:\xa0"), "no-break spaces"),
            (WISE.replace("5432", "65536"), "line 3: db_cicada.port must be a number"),
            (WISE.replace("5432", "hunter2"), "line 3: db_cicada.port must be a number"),
            (WISE + "node: {poll_interval: 0}", "line 11: node.poll_interval must be longer"),
            (WISE + "node: {kill_after: hunter2}", "line 11: node.kill_after must be a duration"),
            (with_password("*hunter2"), "line 6: YAML reserves a leading *"),
            (with_password("&hunter2"), "line 6: YAML reserves a leading &"),
            (with_password("!hunter2"), "line 6: YAML reserves a leading !"),
            (with_password("@hunter2"), "line 6: not valid YAML"),
            (with_password('"hunter2'), "line 6: not valid YAML"),
            (with_password("{hunter2}"), "line 6: db_cicada.password must be one value"),
            (with_password('"hunter2\\0"'), "line 6: db_cicada.password can't hold a NUL"),
            (with_password("hunter2\x07"), "line 6: remove the control character"),
            ("db_cicada: {password:hunter2}", "line 1: unknown key in db_cicada"),
            ("db_cicada: {password: a,hunter2}", "line 1: unknown key in db_cicada"),
            ("db_cicada: postgresql://me:hunter2@db", "line 1: db_cicada must hold 'key: value'"),
            ("- hunter2", "line 1: the file must hold 'key: value'"),
            ("", "names no database"),
            (WISE.encode("utf-16"), "Save it as UTF-8"),
        ],
        ids=lambda value: "" if len(value) > 55 else None,
    )
    def test_the_message_names_the_file_the_line_and_the_cause(self, content, expected):
        message = refusal(content)
        assert expected in message
        assert ".yml" in message

    def test_a_huge_file(self):
        assert "over 256 KiB" in refusal(WISE + "#" * document.MAX_BYTES)

    def test_an_alias_bomb(self):
        levels = [f"k{n}: &a{n} [{f'*a{n - 1}, ' * 9}]" for n in range(1, 30)]
        assert "more than 10,000 values" in refusal("\n".join(["k0: &a0 [x]", *levels]))

    def test_deep_nesting(self):
        assert "nested more than 20 deep" in refusal("[" * 100 + "]" * 100)

    @given(st.integers(0, len(WISE)), st.text("*&!|>%@`'\"#:,-?[]{}\\\t\r\n é\0x", max_size=6))
    def test_a_slip_anywhere_loads_or_is_refused_without_the_secret(self, position, slip):
        try:
            load(WISE[:position] + slip + WISE[position:])
        except ConfigError as error:
            problem = str(error)
        else:
            problem = ""
        assert "hunter2" not in problem

    @given(st.binary())
    def test_any_bytes_load_or_are_refused(self, content):
        with suppress(ConfigError):
            load(content)


def test_loading_imports_nothing_heavy():
    program = (
        "import sys; before = set(sys.modules); import cicada.config, json;"
        "cicada.config.load_config(sys.argv[1]); print(json.dumps([*set(sys.modules) - before]))"
    )
    imported = json.loads(subprocess.check_output([sys.executable, "-c", program, EXAMPLE]))
    assert not {"dataclasses", "difflib", "pathlib", "psutil", "typer"} & set(imported)


ENVIRONMENTS = f"""{WISE}\
node: {{name: a, state_dir: /state}}
defaults: {{retries: 2, timeout: 1h}}
environments:
  staging:
    db_cicada: {{host: db9}}
    defaults: {{retries: 0}}
  own:
    node: {{state_dir: /own}}
  bare:
"""


def test_an_environment_overrides_key_by_key(tmp_path, monkeypatch):
    path = write(tmp_path / "my.yml", ENVIRONMENTS)
    monkeypatch.setenv("CICADA_ENV", "staging")
    config = load_config(path)
    assert (config.database["host"], config.database["user"]) == ("db9", "cicada")
    assert config.defaults == {"retries": "0", "timeout": "1h"}
    assert load_config(path, "bare").database["host"] == "db1"
    with pytest.raises(ConfigError, match="It has: staging, own, bare"):
        load_config(path, "nope")


def test_environments_never_share_a_state_folder(tmp_path, monkeypatch):
    def folders():
        return [load_config(path, name).node.state_dir for name in (None, "staging", "own")]

    path = write(tmp_path / "my.yml", ENVIRONMENTS)
    assert folders() == ["/state", "/state/env-staging", "/own"]
    monkeypatch.setenv("CICADA_STATE_DIR", "/x")
    assert folders() == ["/x", "/x/env-staging", "/x/env-own"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("defaults:\n  overlap: never", "defaults.overlap is not valid: 'never' is not one of"),
        ("defaults:\n  interval_mask: 61 * * * *", "defaults.interval_mask is not valid"),
        ("defaults:\n  env: [hunter2]", "defaults.env is not valid: write each as NAME=VALUE"),
        ("defaults:\n  timezone: [UTC]", "defaults.timezone must be one value"),
        (
            "defaults:\n  retrys: 1",
            "unknown key retrys in defaults. The nearest known key is retries",
        ),
        ("defaults:\n  paused_by: me", "unknown key paused_by"),
        ("environments:\n  ../a: {}", "name an environment"),
        ("environments:\n  a: {db_cicada: {sslmode: hunter2}}", "db_cicada.sslmode must be one of"),
    ],
)
def test_bad_defaults_and_environments_name_their_line(text, cause):
    assert f"line 12: {cause}" in refusal(WISE + text)


def test_fixed_choices_are_checked_in_the_url_too(monkeypatch):
    assert load("db_cicada: {sslmode: Verify-Full}").database == {"sslmode": "verify-full"}
    monkeypatch.setenv("CICADA_DB_URL", "postgresql://cicada:hunter2@db1/db?sslmode=bogus")
    assert "sslmode in $CICADA_DB_URL must be one of" in refusal("")


def test_an_empty_allow_run_as_means_nobody():
    assert load(WISE + "node: {allow_run_as: []}").node.allow_run_as == []
    assert load(WISE).node.allow_run_as is None


def test_a_no_break_space_after_a_key_is_named():
    assert "no-break spaces" in refusal("db_cicada:\n  host:\xa0db1\n  port: 1\n")
