"""What `explain_schedule` and `drain_server` say of a node that can't be heard."""

import pytest

from tests.support.fleet import finish
from tests.support.pools import IN_POOL, make_pool, silence, wait_for_skip, watch


def explain(cli, schedule_id, tick):
    return cli("explain_schedule", f"--schedule_id={schedule_id}", f"--at={tick}")


@pytest.mark.parametrize(
    "edit",
    [
        "SELECT 1",
        "UPDATE schedules SET paused_at = now()",
        "UPDATE schedules SET is_enabled = 0",
        "UPDATE schedules SET interval_mask = '@yearly'",
        "UPDATE servers SET is_enabled = 0",
    ],
)
def test_a_tick_may_have_run_offline(fleet, bare_cli, island, edit):
    cli = bare_cli.use(fleet.node("desk"))
    island.add()
    island.go_offline()
    fleet.sql(edit)
    island.wait_for_more()
    assert "job may have run offline" in explain(cli, "job", island.starts()[-1][1])


def test_a_pause_that_the_node_has_seen_is_certain(cli, fleet, node):
    node.add("job", interval_mask="@manual", run_offline=1, is_enabled=0)
    node.run_pass()
    assert "it is disabled" in explain(cli, "job", fleet.now()).splitlines()[0]


def test_a_step_behind_a_lost_one_names_it(fleet, bare_cli):
    first, second = make_pool(fleet, 2)
    gate, steps = fleet.gate(), {"is_async": 0, **IN_POOL}
    first.add("two", interval_mask="@manual", adhoc_execute=1, schedule_order=2, **steps)
    first.run_pass()
    assert [run.status for run in fleet.runs("two")] == ["succeeded"]
    first.add_due("one", gate.script, schedule_order=1, **steps)
    fleet.sql(
        "UPDATE schedules SET interval_mask = 'every 1s', is_enabled = 1 WHERE schedule_id = 'two'"
    )
    fleet.backdate("two", "2001-01-01")
    first.start()
    gate.wait_for()
    fleet.wait_for_launches()
    fleet.kill_all()
    silence(first)
    watch(fleet)
    second.start()
    wait_for_skip(fleet, "two", "holder_silent")
    (lost,) = fleet.runs("one")
    waiting = fleet.value("SELECT scheduled_for FROM active_runs WHERE schedule_id = 'two'")
    skip = next(skip for skip in fleet.skips("two") if skip.reason == "holder_silent")
    for tick in (waiting, skip.last_tick):
        text = explain(bare_cli.use(second), "two", tick)
        assert f"behind run {lost.schedule_log_id} of one" in text
        assert f"release_run --run_id={lost.schedule_log_id}" in text


@pytest.mark.parametrize("edit", ["is_async = 1", "is_enabled = 0", "server_id = 2"])
def test_a_drain_waits_to_hear_from_a_node_that_runs_offline(fleet, bare_cli, island, edit):
    desk = fleet.node("desk")
    island.add()
    island.go_offline()
    fleet.sql("DELETE FROM active_runs")  # One that the cut caught going would be waited for too.
    fleet.sql(f"UPDATE schedules SET {edit}")
    result = bare_cli.use(desk).run("drain_server", "--server_id=1", "--timeout=0")
    assert (result.returncode, "may still be starting job" in result.stderr) == (1, True)
    drain = desk.start("drain_server", "--server_id=1", text=True)
    assert any("Waiting to hear from the node" in line for line in iter(drain.stdout.readline, ""))
    island.proxy.state = "up"
    assert "Drained" in finish(drain).stdout
    assert {tick for _, tick in island.starts()} <= {run.scheduled_for for run in fleet.runs()}


def test_a_drain_does_not_wait_for_a_silent_node(cli, node):
    node.add("job", run_offline=1)
    silence(node)
    result = cli.run("drain_server")
    assert (result.returncode, "move_schedules --force" in result.stderr) == (1, True)


@pytest.mark.parametrize("on_lost", ["report", "rerun"])
def test_a_run_shows_as_lost_with_no_agent_left_to_say_so(cli, fleet, node, on_lost):
    node.hold(on_lost=on_lost)
    fleet.kill_all()
    (run,) = fleet.runs()
    release = f"release_run --run_id={run.schedule_log_id}"
    assert release not in cli("status")
    silence(node)
    fleet.sql("UPDATE active_runs SET lease_until = lease_until - interval '181 s'")
    fleet.sql("UPDATE fleet_watch SET outage_ended_at = now()")
    assert release not in cli("status")
    fleet.sql("UPDATE fleet_watch SET outage_ended_at = now() - interval '76 s'")
    assert release in cli("status")
    assert "the run is lost: node-1 is silent since" in explain(cli, "held", run.scheduled_for)
    assert release in node.cicada("drain_server", status=1).stderr
    cli(*release.split())
    assert fleet.runs()[0].status == "lost"
