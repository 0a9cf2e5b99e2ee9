"""Steps that may have followed a result in a lost span: none runs twice, or lacks its record."""

import pytest

import cicada
from tests.support.rewinds import Witness, back_up, needs_local_server, point_at, recover, restore

pytestmark = needs_local_server

REASONS = "SELECT schedule_id, reason FROM skipped_ticks ORDER BY 1"


class Pipeline:
    """`above` is on the fleet's first node. Each step has a node of its own, of the same name."""

    def __init__(self, fleet, node, empty_database):
        self.fleet, self.head, self.witness = fleet, node, Witness(fleet)
        self.nodes = {"above": node}
        self.tick = None
        self._empty_database = empty_database

    def add_step(self, name, upstream, **columns):
        node = self.nodes[name] = self.fleet.node(name)
        step = {"run_after": [upstream], "interval_mask": None, "is_enabled": 1}
        node.add(name, self.witness.script, **step, **columns)
        if self.tick:
            self.fleet.backdate(name, self.tick)

    def run(self, *names):
        for name in names or self.nodes:
            self.nodes[name].run_pass()

    def retry_above(self):
        (self.fleet.folder / "mended").touch()
        self.head.cicada("retry_run", f"--run_id={self.fleet.ended('above').schedule_log_id}")

    def restore(self, dump, *reporting):
        """The other nodes miss the hold."""
        self.fleet = restore(dump, self._empty_database)
        point_at(self._empty_database, *self.nodes.values())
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
    failed.fleet.insert("last", task_type="t", run_after=["step"], interval_mask=None, is_enabled=1)
    failed.fleet.backdate("last", failed.tick)

    def serves_a_task():
        with cicada.connect(failed.head.config_path) as client:
            if task := client.poll("t"):
                task.finish()
        return bool(task)

    failed.run()
    assert not serves_a_task()
    dump = back_up(failed.fleet)
    failed.retry_above()
    failed.run()
    assert serves_a_task()

    failed.restore(dump)
    failed.run("step")
    assert not serves_a_task()
    assert failed.fleet.sql(REASONS) == [("last", "uncertain")]


@pytest.mark.parametrize("has_followed", [True, False])
def test_a_step_that_was_to_be_done_again_is_logged_as_lost(failed, has_followed):
    (failed.fleet.folder / "mended").touch()
    failed.run()
    failed.retry_above()
    dump = back_up(failed.fleet)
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
