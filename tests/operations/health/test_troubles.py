"""One cause is one trouble, it comes and goes at the right time, and all front ends show it."""

import pytest

import cicada
from cicada.store.connection.database import Database
from cicada.store.queries.browsing import last_results
from cicada.store.queries.schedules import list_schedules
from tests.support.pools import IN_POOL, silence, tag
from tests.support.troubles import (
    be_up,
    begin,
    enter,
    kinds,
    report,
    skip,
    told,
    told_after,
    troubles,
)


@pytest.fixture
def node(node):
    be_up(node.fleet)
    return node


def test_a_dead_node_is_one_trouble(cli, fleet, node):
    other = fleet.node("other")
    be_up(fleet)
    tag(node, "pool")
    for name in ("job", "late", "moved"):
        node.add(name, is_enabled=1, run_offline=int(name == "moved"))
    node.add("pooled", is_enabled=1, **IN_POOL)
    other.add("step", is_enabled=1, interval_mask="@manual", run_after=["late"])
    run_id = begin(node, ago="1 hour")
    fleet.update("moved", server_id=other.server_id)
    fleet.sql(
        "UPDATE schedule_cursors SET due_at = now() - interval '9 min' WHERE schedule_id = 'late'"
    )
    silence(node)
    assert told(fleet) == ["node_silent raised"]

    status = cli.json("status")
    (trouble,) = status["troubles"]
    assert (trouble["kind"], trouble["name"], trouble["cause"]) == (
        "node_silent", "node-1", "is silent."
    )  # fmt: skip
    assert trouble["affected"] == {
        "Lost": ["job"],
        "Not yet moved": ["moved"],
        "Can't run": ["late", "pooled"],
        "Steps held back": ["step"],
    }
    assert {
        "text": f"If the job of job is dead: cicada release_run --run_id={run_id}",
        "operation": "release_run",
        "arguments": {"run_id": run_id},
    } in trouble["remedies"]
    for effect in ("lost", "no_live_node", "overdue", "failing", "moving"):
        assert status["counts"][effect] == len(status[effect]) == 1


@pytest.mark.parametrize(
    ("ago", "ticks", "expected"), [("59 min", 9, []), ("30 days", 1, []), ("61 min", 2, ["slow"])]
)
def test_a_first_run_hangs_after_an_hour_and_two_ticks(cli, node, ago, ticks, expected):
    node.add("job", is_enabled=1)
    begin(node, ago=ago)
    skip(node, "overlap", ticks=ticks)
    assert kinds(cli) == expected


def test_a_drain_shows_from_its_first_skipped_tick_and_alerts_after_an_hour(cli, fleet, node):
    node.add("job", is_enabled=1)
    fleet.sql("UPDATE servers SET is_enabled = 0")
    assert (kinds(cli), told_after(fleet, "1 day")) == ([], [])
    skip(node, "server_disabled", ago="1 min")
    assert (kinds(cli), told_after(fleet, "58 min")) == (["drained"], [])
    assert told_after(fleet, "1 min") == ["drained raised"]
    fleet.sql("UPDATE servers SET is_enabled = 1")
    assert (kinds(cli), told(fleet)) == ([], ["drained raised", "drained recovered"])


def test_a_worker_that_restarts_raises_no_alert_unless_that_costs_a_tick(fleet, node):
    task = {"server_id": None, "exec_command": None, "parameters": None, "task_type": "report"}
    node.add("job", is_enabled=1, **task)
    assert told(fleet) == []
    fleet.sql("INSERT INTO workers (worker, task_types) VALUES ('w', '{report}')")
    assert told_after(fleet, "1 hour") == []
    fleet.sql("DELETE FROM workers")
    assert told(fleet) == []
    skip(node, "no_live_node")
    assert told(fleet) == ["no_worker raised"]


def test_a_worker_looks_for_troubles_when_no_node_is_left_to(fleet, node):
    node.add("job", is_enabled=1, **IN_POOL)
    fleet.sql("SELECT cicada_watch(false, is_agent => false)")
    assert fleet.sql("SELECT event FROM alerts") == []
    silence(node)
    fleet.sql("SELECT cicada_watch(false, is_agent => false)")
    assert sorted(fleet.sql("SELECT event FROM alerts")) == [("no_live_node",), ("node_silent",)]


def test_a_pool_has_one_alert_which_the_mutes_of_all_its_schedules_cover(cli, fleet, node):
    for name in ("a", "b"):
        node.add(name, is_enabled=1, tags=["etl"], **IN_POOL)
        skip(node, "no_live_node", name)
    cli("mute_alerts", "--until=1h", "--schedule_id=a")
    cli("mute_alerts", "--until=1h", "--tag=etl")
    assert told(fleet) == []
    cli("unmute_alerts", "--mute_id=2")
    assert told(fleet) == ["no_live_node raised"]
    (alert,) = fleet.sql("SELECT * FROM alerts")
    assert (alert.name, alert.schedule_ids, alert.tags) == ("pool pool", ["a", "b"], ["etl"])
    assert "missed" in alert.causes


def test_a_day_of_a_backlog_that_fails_is_a_gap_until_it_is_mended(cli, fleet, node):
    broken = fleet.folder / "broken"
    first, *_ = node.add_hourly("job", f"[ -e {broken} ] || ! touch {broken}", catch_up="all")
    node.add("step", is_enabled=1, interval_mask="@manual", run_after=["job"], catch_up="all")
    fleet.backdate("job", first), fleet.backdate("step", first)
    node.run_pass()
    failed, *later = fleet.runs("job")
    assert [run.status for run in later] == ["succeeded"] * 2
    (trouble,) = troubles(cli)
    assert (trouble["kind"], trouble["affected"]) == ("gap", {"Steps held back": ["step"]})
    explanation = cli("explain_schedule", "--schedule_id=job", f"--at={first.isoformat()}")
    assert "which left a gap" in explanation
    assert "cicada dismiss_run" in explanation
    assert not any("recovered" in each for each in told(fleet))

    fleet.sql("UPDATE schedule_log SET start_time = start_time - interval '2 days'")
    cli("archive_schedule_log", "--days_to_keep=1")
    cli("retry_run", f"--run_id={failed.schedule_log_id}")
    node.run_pass()
    assert (kinds(cli), told(fleet)[-1]) == ([], "gap recovered")


def test_a_day_of_a_backfill_that_fails_is_a_gap_until_it_is_dismissed(cli, fleet, node):
    node.add("job", is_enabled=1)
    first, second = (report(node, "failed", ago=f"{n} days", origin="redo") for n in (3, 2))
    assert "is failing, and has 2 gaps" in troubles(cli)[0]["cause"]
    report(node, "succeeded", ago="1 day", origin="redo")
    assert (kinds(cli), told(fleet)) == (["gap"], ["failed raised", "gap changed"])
    fleet.sql("UPDATE alert_states SET tell_at = now() WHERE tell_at IS NOT NULL")
    assert told(fleet)[2:] == ["gap reminder"]

    assert cli("dismiss_run", f"--run_id={first}", "--reason=bank holiday") == (
        "Dismissed 1 gap of job.\n"
    )
    assert "nothing left" in cli("dismiss_run", f"--run_id={first}")
    assert kinds(cli) == ["gap"]
    with cicada.connect(node.config_path) as client:
        assert [each.kind for each in client.troubles()] == ["gap"]
        assert len(client.dismiss(second).gaps) == 1
    assert (kinds(cli), told(fleet)[-1]) == ([], "gap recovered")


def test_a_retry_that_is_withdrawn_leaves_a_gap(cli, fleet, node):
    node.add("job", is_enabled=1, catch_up="all", retries=1)
    report(node, "failed")
    assert cli.json("status")["gap"] == []
    cli("abort_schedules", "--schedule_id=job")
    report(node, "succeeded")
    assert kinds(cli) == ["gap"]


def test_an_ordinary_failure_is_no_gap_even_if_it_is_tried_again(cli, fleet, node):
    node.add("job", is_enabled=1)
    run_id = report(node, "failed")
    tick = fleet.runs()[0].scheduled_for
    fleet.sql("UPDATE schedule_cursors SET last_tick = %s", tick)
    report(node, "failed", origin="redo", attempt=2, scheduled_for=tick)
    assert "failing until a run succeeds" in cli.error(1, "dismiss_run", f"--run_id={run_id}")
    cli.error(1, "dismiss_run", "--run_id=nope")
    cli.error(1, "dismiss_run", "--schedule_id=nope")
    cli.error(2, "dismiss_run")
    report(node, "succeeded")
    assert (kinds(cli), told(fleet)) == ([], ["failed raised", "failed recovered"])


def test_missed_ticks_are_one_trouble_until_each_schedule_runs_or_is_dismissed(cli, fleet, node):
    for name in ("job", "yearly"):
        node.add(name, is_enabled=1)
        skip(node, "late", name)
    assert [each["schedule_ids"] for each in troubles(cli)] == [["job", "yearly"]]
    enter(node)
    report(node, "succeeded")
    assert cli("dismiss_run", "--schedule_id=yearly") == "Dismissed 1 missed tick of yearly.\n"
    assert (kinds(cli), told(fleet)[2:]) == ([], ["missed recovered"] * 2)


def test_status_and_doctor_say_when_no_alert_would_reach_anybody(cli, fleet, node):
    notice = "No alert channel exists"
    assert notice in cli("status", "--check")
    assert notice in cli.run("doctor").stdout
    fleet.sql("SELECT cicada_offer_channels(NULL, '{slack-1}', '{slack}')")
    assert notice not in cli("status") + cli.run("doctor").stdout


def test_a_backfill_does_not_mend_the_failure_of_a_later_tick(cli, fleet, node):
    node.add("job", is_enabled=1)
    latest = report(node, "failed", ago="1 hour")
    old = {"origin": "redo", "scheduled_for": "2020-01-01Z"}
    report(node, "failed", **old), report(node, "succeeded", attempt=2, **old)
    (trouble,) = troubles(cli)
    assert (trouble["kind"], trouble["remedies"][1]["arguments"]) == ("failing", {"run_id": latest})
    assert told(fleet) == ["failed raised"]
    assert is_shown_as_failing(fleet) == [True, True]
    report(node, "succeeded")
    assert (kinds(cli), told(fleet)[1:]) == ([], ["failed recovered"])
    assert is_shown_as_failing(fleet) == [False, False]


def is_shown_as_failing(fleet):
    """In the lists of schedules, and in the metrics."""
    with Database(fleet.settings) as database:
        return [each.is_failing for each in (*list_schedules(database), *last_results(database))]


def test_a_dead_node_offers_only_remedies_that_apply(cli, fleet, node):
    tag(node, "pool"), tag(fleet.node("other"), "pool")
    be_up(fleet)
    node.add("everywhere", is_enabled=1, run_on="all", **IN_POOL)
    node.add("pooled", is_enabled=1, **IN_POOL)
    node.add("moved", is_enabled=1, run_offline=1)
    fleet.update("moved", server_id=2)
    run_id = begin(node, "pooled", ago="1 hour")
    silence(node)
    cli("release_run", f"--run_id={run_id}")
    (trouble,) = troubles(cli)
    assert [(each["operation"], *each["arguments"]) for each in trouble["remedies"]] == [
        (None,),
        ("move_schedules", "schedule_id", "to_server_id", "force"),
        ("retry_run", "run_id"),
        ("drain_server", "server_id"),
    ]


@pytest.mark.parametrize("end", ["reboot", "drain", "success"])
def test_a_lost_run_has_its_own_alert_if_it_outlasts_that_of_its_node(cli, fleet, node, end):
    node.add("job", is_enabled=1)
    run_id = begin(node, ago="1 hour")
    silence(node)
    fleet.sql("SELECT cicada_report_silence()")
    assert told(fleet) == ["node_silent raised"]
    if end == "drain":
        fleet.sql("UPDATE servers SET is_enabled = 0")
    else:
        be_up(fleet)
        fleet.sql("SELECT cicada_close_lost(ARRAY[%s], 'Rebooted')", run_id)
    if end == "success":
        report(node, "succeeded")
    assert told(fleet)[1:] == ["node_silent recovered"]
    assert len(troubles(cli)) == (end != "success")
    assert told(fleet)[2:] == ["lost raised"] * (end != "success")


def test_a_broken_channel_is_told_of_whatever_schedule_is_muted(cli, fleet, node):
    node.add("job")
    cli("mute_alerts", "--until=1h", "--schedule_id=job")
    fleet.sql("SELECT cicada_note_channel_tests('{slack-1}', '{slack}', '{Refused}')")
    assert (kinds(cli), told_after(fleet, "14 min")) == (["broken_channel"], [])
    assert told_after(fleet, "1 min") == ["broken_channel raised"]
    fleet.sql("UPDATE alert_channels SET problem = NULL")
    assert (kinds(cli), told(fleet)[1:]) == ([], ["broken_channel recovered"])
