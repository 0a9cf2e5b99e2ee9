"""What explain_schedule and show_pipeline say of steps that failed, were skipped or were edited."""

from cicada.operations.fleet import Fleet
from tests.agent.test_pipelines import HOUR, step


def test_a_step_that_has_just_failed_leads_with_its_failure(node):
    node.add_due("a", "true")
    step(node, "b", "a", script="exit 3")
    node.run_pass()
    with Fleet(str(node.config_path)) as login:
        assert login.explain_schedule("b").verdict == "failed"


def test_a_paired_step_that_was_skipped_is_not_said_to_have_failed(node):
    node.add_due("a", "exit 1")
    step(node, "b", "a")
    step(node, "c", "b")
    node.run_pass()
    with Fleet(str(node.config_path)) as login:
        for name, words in [("b", "which failed"), ("c", "which was skipped as upstream_failed")]:
            assert words in " ".join(login.explain_schedule(name).evidence)


def test_a_new_mask_adds_no_ticks_to_a_range_that_was_skipped(fleet, node):
    start = fleet.now().replace(minute=0, second=0, microsecond=0) - 3 * HOUR
    node.add("a", interval_mask="0 * * * *", is_enabled=1, catch_up="all")
    other = fleet.node("node-2")
    step(other, "b", "a", catch_up="all")
    for name in "ab":
        fleet.backdate(name, start)
    node.run_pass()
    fleet.update("b", interval_mask="30 * * * *")
    other.run_pass()
    with Fleet(str(node.config_path)) as login:
        rounds = [each for name in "ab" for each in login.show_pipeline(name).rounds]
    outcomes = [one for each in rounds for cell in each.cells.values() for one in cell.outcomes]
    assert {one[0].minute for one in outcomes if one.state == "changed"} == {0}
