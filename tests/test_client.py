"""The Python client."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import psycopg2
import pytest
from psycopg2.extras import RealDictCursor

import cicada
from cicada.core.schedule.fields import FIELDS
from cicada.core.schedule.given_fields import NewSchedule
from cicada.operations.fleet import Fleet
from cicada.store.connection.database import Database
from cicada.store.queries.changes import list_changes
from tests.support.fleet import finish
from tests.support.waiting import wait_until

TASK = {"interval_mask": "@yearly", "task_type": "report"}
PAGE = (Path(__file__).parents[1] / "docs" / "python.md").read_text()


@pytest.fixture
def client(node):
    with cicada.connect(node.config_path) as client:
        yield client


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
def test_the_pages_examples_run(node, monkeypatch, example):
    monkeypatch.setenv("CICADA_CONFIG", str(node.config_path))
    exec(example, {})
    assert node.fleet.value("SELECT count(*) FROM schedules") > 0


def test_every_settable_field_is_a_typed_keyword():
    settable = {name for name, field in FIELDS.items() if field.is_settable}
    assert set(NewSchedule.__annotations__) == settable


def test_python_values_and_text_give_the_same_schedule(client):
    same = {"interval_mask": "@yearly", "exec_command": "true", "timezone": "Asia/Tokyo"}
    typed = client.add(
        "a",
        **same,
        timeout=90,
        delay=timedelta(minutes=1),
        is_async=False,
        tags=["x", "y"],
        env={"A": "1"},
        first_run_date=datetime(2040, 1, 1, 9),
        last_run_date=date(2041, 1, 1),
    )
    text = client.add(
        "b",
        **same,
        timeout="1m30s",
        delay="60",
        is_async="no",
        tags="x,y",
        env="A=1",
        first_run_date="2040-01-01 09:00",
        last_run_date="2041-01-01",
    )
    assert typed[2:] == text[2:]
    assert (typed.first_run_date, typed.is_enabled) == (datetime(2040, 1, 1, tzinfo=UTC), 1)
    assert client.upsert("a", timeout=None).timeout is None
    assert [each.env for each in client.list()] == [{"A": "***"}] * 2


def test_upsert_does_not_enable_what_was_disabled(client):
    client.add("a", **TASK, is_enabled=False)
    assert client.upsert("a", retries=1).is_enabled == 0


def test_errors_have_their_classes_and_change_nothing(client):
    before = client.add("a", **TASK)
    with pytest.raises(cicada.AlreadyExistsError):
        client.add("a", **TASK, retries=5)
    for bad in [{"interval_mask": "61 * * * *"}, {"retrys": 1}, {"is_running": 1}]:
        with pytest.raises(cicada.InvalidScheduleError, match=next(iter(bad))):
            client.add_many([{"schedule_id": "b", **TASK}, {**TASK, **bad}])
    with pytest.raises(cicada.InvalidScheduleError, match="2 times"):
        client.add_many([{"schedule_id": "b", **TASK}] * 2)
    with pytest.raises(cicada.InvalidScheduleError, match="allow_backlog"):
        client.add(
            task_type="t", interval_mask="@hourly", catch_up="all", first_run_date="2020-01-01"
        )
    for call in (
        client.get,
        client.delete,
        client.pause,
        client.resume,
        client.run_now,
        client.abort,
    ):
        with pytest.raises(cicada.NotFoundError):
            call("missing")
    with pytest.raises(cicada.ConfigError):
        cicada.connect("/no/such/file.yml")
    assert client.list() == [before]


def test_none_is_no_schedules_id(client):
    client.add("job", interval_mask="@daily", task_type="t")
    assert not client.exists(None)
    for call in (client.get, client.next_ticks, client.delete, client.run_now):
        with pytest.raises(cicada.NotFoundError):
            call(None)


def test_a_command_is_run_aborted_and_read(fleet, node, client):
    gate = fleet.gate()
    client.add(
        "job", interval_mask="@manual", exec_command=f"echo hello; {gate.script}", shell="sh"
    )
    assert not client.abort("job")
    run_id = client.run_now("job")
    agent = node.start()
    gate.wait_for()
    assert client.abort("job")
    finish(agent)
    assert [(run.schedule_log_id, run.status) for run in client.runs("job")] == [
        (run_id, "aborted")
    ]
    assert client.output(run_id) == b"hello\n"


def test_of_many_threads_adding_one_id_one_wins(client):
    def add(number):
        client.add(f"own-{number}", **TASK)
        try:
            return client.add("shared", **TASK, retries=number).retries
        except cicada.AlreadyExistsError:
            return None

    with ThreadPoolExecutor(8) as pool:
        winners = [each for each in pool.map(add, range(16)) if each is not None]
    assert winners == [client.get("shared").retries]
    assert len(client.list()) == 17


def test_parent_and_child_both_go_on_after_a_fork(fleet, node):
    script = """if True:
        import os, sys, cicada
        client = cicada.connect()
        pid = os.fork()
        for number in range(10):
            client.add(f"{bool(pid)}-{number}", interval_mask="@manual", task_type="t")
        if pid:
            assert os.wait()[1] == 0
            print(len(client.list()))
        client.close()"""
    assert finish(fleet.popen([sys.executable, "-c", script], node.env)).stdout == b"20\n"


def test_it_reconnects_when_the_server_has_dropped_it(fleet, client):
    ours = (
        "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'cicada'"
    )
    # A backend leaves that view a moment before its socket closes, and some turns fall in between.
    for _ in range(20):
        fleet.sql(f"SELECT pg_terminate_backend(pid) {ours}")
        wait_until(lambda: not fleet.value(f"SELECT count(*) {ours}"))
        assert not client.exists("a")


def test_a_joined_transaction_survives_our_errors_and_takes_our_work_with_it(fleet, client):
    with closing(psycopg2.connect(**fleet.settings, cursor_factory=RealDictCursor)) as connection:
        cursor = connection.cursor()
        cursor.execute("SET LOCAL search_path = elsewhere")
        joined = client.within(connection)
        joined.add("a", **TASK)
        with pytest.raises(cicada.InvalidScheduleError, match="cycle"):
            joined.upsert("a", interval_mask=None, run_after=["a"])
        assert joined.get("a").interval_mask == "@yearly"
        cursor.execute("SHOW search_path")
        assert cursor.fetchone() == {"search_path": "elsewhere"}
        connection.rollback()
        assert not client.exists("a")
        connection.autocommit = True
        with pytest.raises(cicada.BadInputError, match="autocommit"):
            joined.exists("a")


def test_it_connects_by_url(fleet):
    with cicada.connect(f"postgresql://?{urlencode(fleet.settings)}") as client:
        client.add("a", **TASK)
    assert fleet.schedule("a").task_type == "report"


def test_local_starts_the_embedded_database_and_keeps_what_it_stored():
    try:
        with cicada.connect(local=True) as client:
            client.add("a", **TASK)
        assert Fleet(os.devnull).stop_local_db()
        with cicada.connect(local=True) as client:
            assert client.exists("a")
    finally:
        Fleet(os.devnull).stop_local_db()


def test_importing_the_package_loads_no_library():
    script = "import sys, cicada; print(*{'psycopg2', 'yaml', 'typer'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"\n"


def test_a_task_type_that_nobody_serves_shows_in_status(node, client):
    client.add("a", **TASK)
    assert node.json("status")["unserved_types"] == [{"task_type": "report", "schedule_count": 1}]
    assert "1 task type with no worker" in node.cicada("status").stdout


def test_changes_are_recorded_under_the_programs_name(node, fleet):
    with cicada.connect(node.config_path, actor="bill's") as client, fleet.connect() as connection:
        client.add("own", **TASK)
        client.pause("own")
        client.within(connection).add("joined", **TASK)
        connection.cursor().execute("UPDATE schedules SET retries = 1 WHERE schedule_id = 'joined'")
        connection.cursor().execute("SET LOCAL cicada.actor = 'ann'")
        client.within(connection).delete("joined")
        connection.commit()
        assert client.get("own").paused_by == "bill's"
    with Database(fleet.settings) as database:
        names = [each.changed_by for each in list_changes(database, limit=5)]
    assert names == ["ann", fleet.settings["user"], *["bill's"] * 3]


def test_a_value_that_sql_put_in_a_variables_name_is_hidden_too(node, client):
    node.add("a", env='{"TOKEN=hunter2": ""}')
    assert client.list()[0].env == {"TOKEN": "***"}
