"""Reading files of schedules, `--check` and the JSON Schema. None needs a database."""

import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from cicada.config.document import read_document
from cicada.core.schedule.kinds import DATA
from cicada.formats.yaml_schedules import LIMITS, read_file
from cicada.formats.yaml_schema import json_schema
from cicada.formats.yaml_values import FILE_FIELDS, typed
from tests.support.paths import CHECKOUT

ROOT = CHECKOUT
START = "schedules:\n  a:\n    interval_mask: '@daily'\n    exec_command: echo\n"
TRAPS = """\
x-common: &common {interval_mask: '@daily', exec_command: true, retries: 1}
schedules:
  2024:
    <<: *common
    retries: 010
    parameters: 12:30
    schedule_description: no
    Last-Run-Date: 2127-01-31
    working_dir: ~
    timeout: null
    stdin: |
      one
      two
    tags: [1.10, off]
    env: {PIN: 007, on: null}
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.yml"


@pytest.mark.parametrize("text", [TRAPS, "\ufeff" + TRAPS.replace("\n", "\r\n")])
def test_values_mean_what_was_typed(bare_cli, path, text):
    path.write_bytes(text.encode())
    (entry,) = read_file(str(path)).entries
    assert entry.schedule_id == "2024"
    assert entry.fields == {
        "interval_mask": "@daily",
        "exec_command": "true",
        "retries": "010",
        "parameters": "12:30",
        "schedule_description": "no",
        "last_run_date": "2127-01-31",
        "working_dir": "~",
        "timeout": "",
        "stdin": "one\ntwo\n",
        "tags": ["1.10", "off"],
        "env": {"PIN": "007", "on": "null"},
    }
    assert bare_cli("apply_schedules", path, "--check") == "No faults in 1 schedule.\n"


def test_json_keeps_its_own_types(path):
    path.write_text("{n: 3, f: -1.5, ok: true, none: null, s: ['3', 010, no, 12:30]}")
    text = typed("data", DATA, read_document(str(path)))
    expected = {"n": 3, "f": -1.5, "ok": True, "none": None, "s": ["3", "010", "no", "12:30"]}
    assert json.loads(text) == expected


ALIAS_BOMB = "x-0: &a0 [x, x]\n" + "".join(
    f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)
REFUSALS = {
    "line 5: 'exec_command' is already on line 4": START + "    exec_command: again\n",
    "line 5: 'a' is already on line 2": START + "  a: {}\n",
    "line 5: 'A' is already on line 5": START + "    env: {A: hunter2, A: hunter2}\n",
    "line 5: unknown key retris. The nearest known key is retries": START + "    retris: 1\n",
    "line 5: unknown key host. Write server_id": START + "    host: etl-1\n",
    "line 5: unknown key.": START + "    hunter2:\n",
    "line 1: unknown key schedule.": "schedule: {}\n",
    "line 5: adhoc_execute is a request about one run": START + "    adhoc_execute: 1\n",
    "line 5, in 'a': timeout: Can't read": START + "    timeout: soon\n",
    "line 5, in 'a': env: write each as": START + "    env: [hunter2]\n",
    "line 5: parameters must be one value": START + "    parameters: [a]\n",
    "line 3, in 'a': interval_mask": START.replace("@daily", "61 * * * *"),
    "line 3: YAML reserves a leading *": START.replace("'@daily'", "*/5 * * * *"),
    "line 2: an id needs its fields": "schedules:\n  a:\n",
    "line 2: schedules must map": "schedules:\n- a\n",
    "a cycle of": "schedules: {a: &a {run_after: b, exec_command: x}, b: {<<: *a, run_after: a}}",
    "line 6, in 'a': run_on": START
    + "    server_tags: x\n    run_on: all\n  b: {run_after: a, exec_command: x}\n",
    "more than 1,000,000 values": ALIAS_BOMB,
    "more than 16 MiB of text": f"x-a: &a {'x' * 100_000}\nx-b: [{'*a, ' * 200}]\n",
    "over 16 MiB": "#" * (LIMITS.size + 1),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_faults_are_named_with_their_line(bare_cli, path, words):
    path.write_text(REFUSALS[words])
    message = bare_cli.error(2, "apply_schedules", path, "--check")
    assert words in message
    assert "hunter2" not in message


def test_an_id_in_two_files_is_refused(bare_cli, path):
    other = path.with_name("other.yml")
    for each in (path, other):
        each.write_text(START)
    assert f"already in {path}, line 2" in bare_cli.error(2, "apply_schedules", path, other)


def test_check_takes_the_defaults_of_a_config_with_no_database(bare_cli, path):
    path.write_text("schedules: {a: {exec_command: x, server_id: etl-1}}")
    assert "needs interval_mask" in bare_cli.error(2, "apply_schedules", path, "--check")
    config = path.with_name("config.yml")
    config.write_text("defaults: {interval_mask: '@daily'}")
    assert "No faults" in bare_cli("apply_schedules", path, "--check", "--config", config)


def test_the_json_schema_is_current():
    text = (ROOT / "setup" / "schedules.schema.json").read_text()
    assert text == json_schema(), (
        "python -m cicada.formats.yaml_schema >setup/schedules.schema.json"
    )
    schema = json.loads(text)
    Draft7Validator.check_schema(schema)
    keys = schema["properties"]["schedules"]["additionalProperties"]["properties"]
    assert keys.keys() - {"<<"} == FILE_FIELDS.keys()


def test_the_json_schema_and_check_agree(bare_cli, path):
    validator = Draft7Validator(json.loads(json_schema()))
    example = re.search("```yaml\n(.*?)```", (ROOT / "docs" / "git.md").read_text(), re.DOTALL)[1]
    good = ["is_async: no", "tags: a,b", "env: [A=1]", "timeout: 90", "overlap:", "server_id: x"]
    bad = [
        "retry: 1",
        "retries: -1",
        "overlap: maybe",
        "is_async: 2",
        "stdin: [a]",
        "is_running: 1",
    ]
    verdicts = {f"{START}    {line}\n": line in good for line in good + bad} | {example: True}
    for text, is_good in verdicts.items():
        path.write_text(text)
        assert validator.is_valid(yaml.safe_load(text)) == is_good, text
        assert (bare_cli.run("apply_schedules", path, "--check").returncode == 0) == is_good, text
