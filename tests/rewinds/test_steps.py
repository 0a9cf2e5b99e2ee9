"""Steps that may have followed a result in a lost span: none runs twice, or lacks its record."""

import pytest

import cicada
from tests.support.fleet import finish
from tests.support.rewinds import (
    Witness,
    back_up,
    needs_local_server,
    point_at,
    recover,
    restore,
    restore_in_place,
)

pytestmark = needs_local_server

REASONS = "SELECT schedule_id, reason FROM skipped_ticks ORDER BY 1"


class Pipeline:
    """`above` is on the fleet's first node. Each step has a node of its own, of the same name."""

    def __init__(self, fleet, node, empty_database):
        self.fleet, self.head, self.witness = fleet, node, Witness(fleet)
        self.nodes = {"above": node}
        self.tick = None
        self.empty_database = empty_database

    def add_step(self, name, upstream, **columns):
        node = self.nodes[name] = self.fleet.node(name)
        step = {"run_after": [upstream], "interval_mask": None, "is_enabled": 1}
        node.add(name, self.witness.script, **step, **columns)
        if self.tick:
            self.fleet.backdate(name, self.tick)

    def add_task(self, name, upstream, **columns):
        step = {"run_after": [upstream], "interval_mask": None, "is_enabled": 1}
        self.fleet.insert(name, task_type=name, **step, **columns)
        if self.tick:
            self.fleet.backdate(name, self.tick)

    def serves(self, name):
        """Whether a worker is given that task."""
        with cicada.connect(self.head.config_path) as client:
            if task := client.poll(name):
                task.finish()
        return bool(task)

    def run(self, *names):
        for name in names or self.nodes:
            self.nodes[name].run_pass()

    def retry_above(self):
        (self.fleet.folder / "mended").touch()
        self.head.cicada("retry_run", f"--run_id={self.fleet.ended('above').schedule_log_id}")

    def restore(self, dump, *reporting):
        """The other nodes miss the hold."""
        self.fleet = restore(dump, self.empty_database)
        point_at(self.empty_database, *self.nodes.values())
        recover(self.fleet, *(self.nodes[name] for name in ("above", *reporting)))

    def attempts(self, name):
        return [(run.attempt, run.status) for run in self.fleet.runs(name)]


@pytest.fixture
def pipeline(fleet, node, empty_database):
    return Pipeline(fleet, node, empty_database)


@pytest.fixture
def failed(pipeline):
    """With a tick of `above` that fails until it is mended, and a step below it."""
    pipeline.tick = pipeline.head.add_due("above", "test -e mended")
    pipeline.add_step("step", "above")
    return pipeline


def test_a_mended_tick_whose_run_was_waiting_has_one_record(failed):
    failed.run()
    assert failed.fleet.sql(REASONS) == [("step", "upstream_failed")]
    failed.retry_above()
    failed.run("above")
    assert failed.fleet.waiting("step")

    failed.restore(back_up(failed.fleet))
    assert failed.attempts("step") == [(1, "lost")]
    assert failed.fleet.sql(REASONS) == []


def test_a_tick_that_was_mended_since_the_backup_is_uncertain_until_its_node_reports(failed):
    failed.add_step("last", "step")
    failed.run()
    dump = back_up(failed.fleet)
    failed.retry_above()
    failed.run()

    failed.restore(dump)
    assert failed.fleet.sql(REASONS) == [("last", "upstream_skipped"), ("step", "uncertain")]
    failed.run("step")
    assert failed.fleet.sql(REASONS) == [("last", "uncertain")]
    failed.run("last")
    assert failed.fleet.sql(REASONS) == []
    assert failed.attempts("step") == failed.attempts("last") == [(1, "succeeded")]
    assert failed.witness.counts() == {"step": 1, "last": 1}


def test_a_task_below_a_step_that_is_reported_late_does_not_run_again(failed):
    failed.add_task("last", "step")
    failed.run()
    assert not failed.serves("last")
    dump = back_up(failed.fleet)
    failed.retry_above()
    failed.run()
    assert failed.serves("last")

    failed.restore(dump)
    failed.run("step")
    assert not failed.serves("last")
    assert failed.fleet.sql(REASONS) == [("last", "uncertain")]


@pytest.mark.parametrize("is_request_lost", [True, False])
@pytest.mark.parametrize("has_followed", [True, False])
def test_a_step_that_was_to_be_done_again_is_logged_as_lost(failed, has_followed, is_request_lost):
    (failed.fleet.folder / "mended").touch()
    failed.run()
    dump = back_up(failed.fleet)
    failed.retry_above()
    dump = dump if is_request_lost else back_up(failed.fleet)
    failed.run("above", *["step"] * has_followed)

    failed.restore(dump)
    assert failed.attempts("step") == [(1, "succeeded"), (2, "lost")]
    failed.run("step")
    assert failed.attempts("step")[1:] == [(2, "succeeded" if has_followed else "lost")]
    assert failed.witness.counts() == {"step": 1 + has_followed}


def test_a_step_still_follows_an_attempt_that_is_made_after_the_hold(failed):
    (failed.fleet.folder / "mended").touch()
    failed.run()
    failed.retry_above()

    failed.restore(back_up(failed.fleet))
    failed.run("step")
    assert failed.attempts("step") == [(1, "succeeded"), (2, "succeeded")]


@pytest.mark.parametrize("has_followed", [True, False])
def test_a_step_below_a_request_is_logged_as_lost(pipeline, has_followed):
    pipeline.head.add("above", interval_mask="@manual", is_enabled=1)
    pipeline.add_step("step", "above")
    pipeline.run()
    dump = back_up(pipeline.fleet)
    pipeline.fleet.update("above", adhoc_execute=1)
    pipeline.run("above", *["step"] * has_followed)

    pipeline.restore(dump)
    assert pipeline.attempts("step") == [(1, "lost")]
    pipeline.run("step")
    assert pipeline.attempts("step") == [(1, "succeeded" if has_followed else "lost")]
    assert len(pipeline.witness.starts()) == has_followed


@pytest.mark.parametrize("reporting", [["step"], ["step", "clean-up"]])
def test_a_clean_up_two_steps_below_a_failed_request_is_not_repeated(pipeline, reporting):
    pipeline.head.add("above", "false", interval_mask="@manual", is_enabled=1)
    pipeline.add_step("step", "above")
    pipeline.add_step("clean-up", "step", run_when="failed")
    pipeline.run()
    dump = back_up(pipeline.fleet)
    pipeline.fleet.update("above", adhoc_execute=1)
    pipeline.run()

    pipeline.restore(dump, *reporting)
    pipeline.run()
    assert pipeline.attempts("clean-up") == [(1, "succeeded")]
    assert pipeline.witness.counts() == {"clean-up": 1}


@pytest.mark.parametrize("has_followed", [True, False])
def test_a_step_follows_an_attempt_whose_request_was_lost_once(failed, has_followed):
    (failed.fleet.folder / "mended").touch()
    failed.run()
    dump = back_up(failed.fleet)
    failed.retry_above()
    failed.run("above", *["step"] * has_followed)

    # The step's node reports first, so the upstream's report finds the step's second attempt.
    restored = failed.fleet = restore(dump, failed.empty_database)
    point_at(failed.empty_database, *failed.nodes.values())
    recover(restored, failed.nodes["step"])
    failed.run()
    assert failed.attempts("step") == [(1, "succeeded"), (2, "succeeded")]
    assert failed.witness.counts() == {"step": 2}


def test_a_task_that_cleans_up_after_a_step_that_is_logged_as_lost_is_not_repeated(failed):
    failed.add_task("last", "step", run_when="ended")
    (failed.fleet.folder / "mended").touch()
    failed.run()
    assert failed.serves("last")
    failed.retry_above()
    dump = back_up(failed.fleet)
    failed.run()
    assert failed.serves("last")

    failed.restore(dump)
    assert not failed.serves("last")
    assert failed.attempts("last") == [(1, "succeeded"), (2, "lost")]


def test_nor_is_one_after_a_request_that_the_backup_has_as_going(pipeline):
    gate = pipeline.fleet.gate()
    silent = pipeline.fleet.node("silent")
    silent.add("request", gate.script, interval_mask="@manual", is_enabled=1)
    pipeline.add_task("last", "request", run_when="ended")
    pipeline.run()
    assert not pipeline.serves("last")
    pipeline.fleet.update("request", adhoc_execute=1)
    agent = silent.start()
    gate.wait_for()
    dump = back_up(pipeline.fleet)
    gate.open()
    finish(agent)
    assert pipeline.serves("last")

    pipeline.restore(dump)
    pipeline.fleet.sql("SELECT cicada_close_lost(ARRAY[run_id], 'Released') FROM active_runs")
    pipeline.run()
    assert not pipeline.serves("last")
    assert pipeline.attempts("last") == [(1, "lost")]


@pytest.mark.parametrize(("reporting", "status"), [(["a", "b"], "succeeded"), (["a"], "lost")])
def test_a_step_on_each_node_is_accounted_for_on_each(pipeline, reporting, status):
    fleet = pipeline.fleet
    pipeline.nodes |= {name: fleet.node(name) for name in "ab"}
    fleet.sql("UPDATE servers SET tags = '{each}' WHERE hostname IN ('a', 'b')")
    for name in ("one", "two"):
        pipeline.head.add(name, interval_mask="@manual", is_enabled=1)
    each = {"server_id": None, "server_tags": ["each"], "run_on": "all", "interval_mask": None}
    pipeline.head.add("step", run_after=["one", "two"], is_enabled=1, **each)
    pipeline.run()
    dump = back_up(fleet)
    fleet.sql("UPDATE schedules SET adhoc_execute = 1 WHERE run_after IS NULL")
    pipeline.run("above", "a")

    pipeline.restore(dump, *reporting)
    pipeline.run(*reporting)
    by_node = "SELECT hostname, status FROM schedule_log JOIN servers USING (server_id)"
    assert pipeline.fleet.sql(f"{by_node} WHERE schedule_id = 'step' ORDER BY 1") == [
        ("a", "succeeded"),
        ("b", status),
    ]


def test_a_report_replaces_the_records_of_an_earlier_rewind_too(pipeline):
    pipeline.head.add("above", interval_mask="@manual", is_enabled=1)
    pipeline.add_step("step", "above")
    pipeline.run()
    pipeline.nodes["step"].add("flag", adhoc_execute=1)
    dump = back_up(pipeline.fleet)
    pipeline.fleet.update("above", adhoc_execute=1)
    pipeline.run()

    pipeline.restore(dump)
    assert pipeline.attempts("step") == pipeline.attempts("flag") == [(1, "lost")]
    restore_in_place(pipeline.fleet, back_up(pipeline.fleet))
    recover(pipeline.fleet, pipeline.head)
    pipeline.run("step")
    assert pipeline.attempts("step") == pipeline.attempts("flag") == [(1, "succeeded")]
