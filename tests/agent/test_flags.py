"""The columns by which people turn schedules on and off, and ask for runs."""

from datetime import timedelta

import pytest

from tests.support.fleet import finish
from tests.support.waiting import wait_until

DAY = timedelta(days=1)


def test_a_disabled_schedule_has_no_ticks_even_once_enabled(fleet, node):
    node.add("off", interval_mask="* * * * *")
    node.add_due("was-on", minutes_ago=2)
    fleet.update("was-on", is_enabled=0)
    node.run_pass()
    fleet.update("was-on", is_enabled=1)
    node.run_pass()
    assert fleet.runs() == fleet.skips("off") == []
    assert [skip.reason for skip in fleet.skips("was-on")] == ["changed"]


def test_a_disabled_server_skips_ticks_and_keeps_requests(fleet, node):
    node.add_due("tick")
    node.add("asked", adhoc_execute=1)
    fleet.sql("UPDATE servers SET is_enabled = 0")
    node.run_pass()
    assert fleet.runs() == []
    assert [skip.reason for skip in fleet.skips("tick")] == ["server_disabled"]
    fleet.sql("UPDATE servers SET is_enabled = 1")
    node.run_pass()
    assert [run.schedule_id for run in fleet.runs()] == ["asked"]


def test_the_date_window_includes_both_its_ends(fleet, node):
    second = timedelta(seconds=1)
    for name, column, shift in [
        ("from-tick", "first_run_date", 0),
        ("until-tick", "last_run_date", 0),
        ("too-early", "first_run_date", 1),
        ("too-late", "last_run_date", -1),
    ]:
        tick = node.add_due(name)
        fleet.update(name, **{column: tick + shift * second})
        fleet.backdate(name, tick)
    node.run_pass()
    assert {run.schedule_id for run in fleet.runs()} == {"from-tick", "until-tick"}


def test_adhoc_runs_once_even_if_disabled_or_outside_its_dates(fleet, node):
    node.add("disabled", adhoc_execute=1)
    node.add("early", adhoc_execute=1, is_enabled=1, first_run_date=fleet.now() + DAY)
    node.add("expired", adhoc_execute=1, is_enabled=1, last_run_date=fleet.now() - DAY)
    node.run_pass()
    node.run_pass()
    assert [(run.status, run.scheduled_for) for run in fleet.runs()] == [("succeeded", None)] * 3
    assert fleet.value("SELECT sum(adhoc_execute) FROM schedules") == 0


def test_adhoc_waits_for_the_run_that_is_going(fleet, node):
    agent, gate = node.hold()
    fleet.update("held", adhoc_execute=1)
    node.add("later", adhoc_execute=1)
    fleet.ended("later")
    assert len(fleet.runs("held")) == 1
    gate.open()
    finish(agent)
    first, second = fleet.runs("held")
    assert first.end_time <= second.start_time
    assert second.scheduled_for is None


def test_a_due_tick_serves_for_adhoc_too(fleet, node):
    tick = node.add_due("both", adhoc_execute=1)
    node.run_pass()
    assert [run.scheduled_for for run in fleet.runs()] == [tick]
    assert fleet.schedule("both").adhoc_execute == 0


@pytest.mark.parametrize("is_adhoc", [0, 1])
def test_adhoc_parameters_serve_one_run(fleet, node, is_adhoc):
    add = node.add if is_adhoc else node.add_due
    add("say", exec_command="echo", parameters="usual", adhoc_parameters="'a  b'")
    for asks in (is_adhoc, 1):
        fleet.update("say", adhoc_execute=asks)
        node.run_pass()
    assert [(run.full_command, fleet.output(run)) for run in fleet.runs()] == [
        ("echo 'a  b'", b"a  b\n"),
        ("echo usual", b"usual\n"),
    ]


def runs_in_one_minute(fleet, node, prepare):
    """How often this minute's tick runs. It starts afresh if the minute ends meanwhile."""

    def attempt():
        minute = fleet.now().replace(second=0, microsecond=0)
        name = f"at-{minute:%M}"
        prepare(name, f"{minute.minute} {minute.hour} {minute.day} {minute.month} *")
        node.run_pass()
        node.run_pass()
        return fleet.now() < minute + timedelta(minutes=1) and [len(fleet.runs(name))]

    return wait_until(attempt, "a whole attempt within one minute")[0]


@pytest.mark.parametrize(
    ("story", "runs"),
    [
        ("create", 1),
        ("create_disabled enable", 1),
        ("create pass disable enable", 1),
        ("create pass delete create", 1),
        ("create delete create", 1),
        ("create_elsewhere move", 0),
        ("create_long_ago retime", 0),
    ],
)
def test_the_tick_of_the_minute_of_a_change(fleet, node, story, runs):
    other = fleet.node("other")

    def prepare(name, mask):
        def create_long_ago():
            node.add(name, is_enabled=1, interval_mask="0 0 29 2 *")
            fleet.backdate(name, fleet.now())

        steps = {
            "create": lambda: node.add(name, interval_mask=mask, is_enabled=1),
            "create_disabled": lambda: node.add(name, interval_mask=mask),
            "create_elsewhere": lambda: other.add(name, interval_mask=mask, is_enabled=1),
            "create_long_ago": create_long_ago,
            "enable": lambda: fleet.update(name, is_enabled=1),
            "disable": lambda: fleet.update(name, is_enabled=0),
            "move": lambda: fleet.update(name, server_id=node.server_id),
            "retime": lambda: fleet.update(name, interval_mask=mask),
            "delete": lambda: fleet.sql("DELETE FROM schedules WHERE schedule_id = %s", name),
            "pass": node.run_pass,
        }
        for step in story.split():
            steps[step]()

    assert runs_in_one_minute(fleet, node, prepare) == runs
