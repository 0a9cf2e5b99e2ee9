"""Every tick that does not run is accounted for."""

from datetime import timedelta

import pytest

from tests.support.fleet import finish, kill
from tests.support.waiting import wait_until

MINUTE = timedelta(minutes=1)


class Ticker:
    """A schedule for every minute, whose past ticks fall due when the test says."""

    def __init__(self, fleet, node, minutes_ago, script="true", **columns):
        self._fleet = fleet
        self.first = fleet.now().replace(second=0, microsecond=0) - minutes_ago * MINUTE
        columns |= {"interval_mask": "* * * * *", "last_run_date": self.first}
        node.add("often", script, is_enabled=1, **columns)
        fleet.backdate("often", self.first)

    def release(self, number):
        # One transaction, so that no agent sees the new dates as a re-timing.
        self._fleet.sql(
            "UPDATE schedules SET last_run_date = %s WHERE schedule_id = 'often';"
            "UPDATE schedule_cursors SET ticks_from = %s, superseded = '[]'"
            " WHERE schedule_id = 'often'",
            self.first + number * MINUTE,
            self.first,
        )

    def skips(self):
        """Each as its reason, the number of its first tick, and its count."""
        rows = self._fleet.skips("often")
        assert all(row.last_tick - row.first_tick == (row.tick_count - 1) * MINUTE for row in rows)
        return [
            (row.reason, (row.first_tick - self.first) / MINUTE, row.tick_count) for row in rows
        ]


def test_ticks_that_find_the_run_going_are_one_row(fleet, node):
    gate = fleet.gate()
    ticker = Ticker(fleet, node, 3, gate.script)
    agent = node.start()
    gate.wait_for()
    for number in (1, 2):
        ticker.release(number)
        wait_until(lambda count=number: ticker.skips() == [("overlap", 1, count)])
    gate.open()
    finish(agent)
    ticker.release(3)
    node.run_pass()
    assert [run.scheduled_for for run in fleet.runs()] == [ticker.first, ticker.first + 3 * MINUTE]


def test_rows_merge_only_for_one_reason(fleet, node):
    ticker = Ticker(fleet, node, 60)
    for number, is_async in [(4, 1), (9, 1), (11, 7), (12, 7), (13, 1)]:
        fleet.update("often", is_async=is_async)
        ticker.release(number)
        node.run_pass()
    assert ticker.skips() == [("late", 0, 10), ("invalid", 10, 3), ("late", 13, 1)]
    assert fleet.runs() == []


def test_a_tick_runs_up_to_five_minutes_late(fleet, node):
    node.add_due("in-time", minutes_ago=3)
    node.add_due("too-late", minutes_ago=6)
    node.run_pass()
    assert [run.schedule_id for run in fleet.runs()] == ["in-time"]
    assert [skip.reason for skip in fleet.skips("too-late")] == ["late"]


def test_ticks_left_overdue_by_an_edit_are_recorded(fleet, node):
    ticker = Ticker(fleet, node, 10)
    ticker.release(8)
    fleet.update("often", interval_mask="0 0 29 2 *")
    node.run_pass()
    assert (ticker.skips(), fleet.runs()) == ([("changed", 0, 9)], [])


def test_what_sql_got_wrong_harms_that_schedule_alone(fleet, node):
    wrong = {
        "never": {"interval_mask": "0 0 31 2 *"},
        "gibberish": {"interval_mask": "% ' é"},
        "quote": {"parameters": "it's"},
        "empty": {"exec_command": ""},
        "flag": {"is_enabled": 2},
    }
    for name, columns in wrong.items():
        node.add_due(name, **columns)
    node.add_due("no-time", first_run_date="infinity", last_run_date="-infinity")
    node.add_due("sound", first_run_date="0044-03-15 BC", last_run_date="20000-01-01")
    node.add_due("one-run", adhoc_parameters="it's")
    node.run_pass()
    results = {run.schedule_id: run.returncode for run in fleet.runs()}
    assert results == {"sound": 0, "one-run": 2}
    reported = fleet.sql("SELECT schedule_id FROM schedule_cursors WHERE problem IS NOT NULL")
    assert {row.schedule_id for row in reported} >= wrong.keys()
    assert [skip.reason for skip in fleet.skips("quote")] == ["invalid"]


@pytest.mark.parametrize("count", [1, 5])
def test_a_run_that_ended_unreported_is_no_overlap(fleet, node, count):
    """Five full outputs are more than one upload carries."""
    gate = fleet.gate()
    for number in range(count):
        script = f"{gate.script}; head -c 1100000 /dev/zero"
        node.add_due(f"job-{number}", script, minutes_ago=2)
    agent = node.start()
    gate.wait_for(count)
    kill(agent)
    gate.open()
    wait_until(lambda: not fleet.processes(), "the keeper to leave")
    tick = fleet.now().replace(second=0, microsecond=0)
    for number in range(count):
        fleet.update(f"job-{number}", interval_mask=f"{tick.minute} * * * *")
        fleet.backdate(f"job-{number}", tick)
    node.run_pass()
    assert fleet.sql("SELECT * FROM skipped_ticks") == []
    assert len(fleet.runs()) == 2 * count
