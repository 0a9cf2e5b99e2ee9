"""Many schedules in one call, under the rules of `upsert_schedule`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cicada.core.errors import InvalidScheduleError
from cicada.operations.schedules.editing import upsert_schedules
from cicada.operations.schedules.edits import RefusedScheduleError
from cicada.store.connection.database import Database

JOB = {"interval_mask": "@yearly", "exec_command": "true"}


def after(*upstreams):
    return {"interval_mask": "", "run_after": upstreams, "exec_command": "true"}


def upsert(fleet, batch, **options):
    with Database(fleet.settings) as database:
        return upsert_schedules(database, batch, **options)


def test_upstreams_come_in_any_order_and_a_graph_can_be_turned_round(fleet, node):
    done = upsert(fleet, {"c": after("b"), "b": after("a"), "a": JOB}, defaults={"retries": 2})
    assert [each.is_new for each in done.values()] == [True] * 3
    assert fleet.schedule("b").retries == 2
    upsert(fleet, {"a": after("b"), "b": after("c"), "c": JOB | {"run_after": ""}})
    assert fleet.sql("SELECT * FROM schedule_dependencies ORDER BY 1") == [("a", "b"), ("b", "c")]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (JOB | {"retries": "x"}, "retries"),
        (after("nobody"), "'nobody'"),
        (
            JOB | {"interval_mask": "@hourly", "catch_up": "all", "first_run_date": "2020-01-01"},
            "past",
        ),
    ],
)
def test_one_refusal_names_its_schedule_and_stops_all(fleet, node, bad, words):
    with pytest.raises(RefusedScheduleError, match=words) as refusal:
        upsert(fleet, {"good": JOB, "bad": bad})
    assert refusal.value.schedule_id == "bad"
    assert fleet.value("SELECT count(*) FROM schedules") == 0


def test_a_cycle_within_a_batch_is_refused(fleet, node):
    with pytest.raises(InvalidScheduleError, match="cycle"):
        upsert(fleet, {"a": after("b"), "b": after("a")})


def test_batches_at_once_make_each_schedule_once(fleet, node):
    batch = {f"job-{number}": JOB for number in range(50)}
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: upsert(fleet, batch), range(4)))
    assert sum(each.is_new for done in results for each in done.values()) == 50
