"""What `show_pipeline` puts in each round, after real nodes have run the pipeline."""

from datetime import timedelta

import pytest

import cicada
from cicada.operations.pipelines import graph, view
from tests.agent.test_pipelines import HOUR, fails_at, redo, run_now, step


@pytest.fixture
def client(node):
    with cicada.connect(node.config_path) as connected:
        yield connected


def grid(client, name, **options):
    """Oldest first: each round's state, and its cells'."""
    return [
        (each.state, {name: f"{c.state} {c.tally}".strip() for name, c in each.cells.items()})
        for each in reversed(client.pipeline(name, **options).rounds)
    ]


def ticks_in(cell):
    return [each.scheduled_for for each in cell.outcomes]


def test_a_clean_up_never_turns_a_round_green(client, fleet, node):
    ticks = node.add_hourly("a", count=2, catch_up="all")
    fleet.update("a", parameters=f"-c '{fails_at(ticks[0])}'")
    step(node, "b", "a", catch_up="all")
    step(node, "tidy", "b", run_when="ended", catch_up="all")
    step(node, "alarm", "b", run_when="failed", catch_up="all")
    node.run_pass()
    good = {"a": "succeeded", "b": "succeeded", "tidy": "succeeded", "alarm": "not_needed"}
    bad = {"a": "failed", "b": "upstream_failed", "tidy": "succeeded", "alarm": "succeeded"}
    for name in good:
        assert grid(client, name) == [("failed", bad), ("succeeded", good)]
    run_now(fleet, node, "tidy")
    assert grid(client, "tidy")[-1] == ("ended", {"tidy": "succeeded"})

    redo(fleet, "a", ticks[0])
    assert grid(client, "b")[0] == ("waiting", dict.fromkeys(good, "waiting"))
    node.run_pass()
    assert grid(client, "b") == [("succeeded", good)] * 2


def test_a_round_holds_the_paired_ticks_where_masks_differ(client, fleet, node):
    later, earlier = node.add_due("a", minutes_ago=1), node.add_due("b", minutes_ago=3)
    step(node, "join", "a", "b")
    node.run_pass()
    for name in ("a", "b", "join"):
        (only,) = client.pipeline(name).rounds
        found = {name: ticks_in(cell) for name, cell in only.cells.items()}
        assert (only.state, found) == ("succeeded", {"a": [later], "b": [earlier], "join": [later]})


def test_a_frequent_step_has_all_its_ticks_in_a_rare_upstreams_round(
    client, fleet, node, monkeypatch
):
    (tick,) = node.add_hourly("a", count=1, catch_up="all")
    own = [tick + HOUR / 4 * number for number in range(4)]
    timing = {"interval_mask": "every 15m", "first_run_date": tick, "last_run_date": own[-1]}
    step(node, "b", "a", script=fails_at(own[0]), catch_up="all", **timing)
    node.run_pass()
    assert grid(client, "a") == [("failed", {"a": "succeeded", "b": "failed 1/4"})]
    assert [state for state, _ in grid(client, "b")] == ["failed", *["succeeded"] * 3]
    assert [ticks_in(each.cells["a"]) for each in client.pipeline("b").rounds] == [[tick]] * 4

    monkeypatch.setattr(view, "MOST_TICKS", 4)
    assert grid(client, "a") == [("unknown", {"a": "succeeded", "b": "succeeded 2/2+"})]


def test_a_rare_step_is_only_in_the_round_that_it_read(client, node):
    ticks = node.add_hourly("a", catch_up="all")
    own = ticks[1] + HOUR / 2
    step(node, "b", "a", interval_mask="every 1d", first_run_date=own, catch_up="all")
    step(node, "c", "b", catch_up="all")
    node.run_pass()
    assert [[*cells] for _, cells in grid(client, "a")] == [["a"], ["a", "b", "c"], ["a"]]


def test_a_round_waits_for_a_step_whose_tick_is_to_come(client, fleet, node):
    node.add_due("a")
    soon = fleet.now() + HOUR
    step(node, "b", "a", interval_mask=f"{soon.minute} {soon.hour} {soon.day} {soon.month} *")
    step(node, "c", "b")
    node.run_pass()
    assert grid(client, "a") == [("waiting", {"a": "succeeded", "b": "to_come", "c": "to_come"})]


def test_a_run_that_mends_a_tick_is_in_that_ticks_round(client, fleet, node):
    node.add_due("a", "false")
    step(node, "b", "a")
    node.run_pass()
    run_now(fleet, node, "a")
    assert grid(client, "a") == [("succeeded", {"a": "mended", "b": "succeeded"})]
    (mended,) = client.pipeline("b").rounds[0].cells["a"].outcomes
    assert mended.run_id == fleet.runs("a")[-1].schedule_log_id


def test_rounds_with_no_tick(client, fleet, node):
    for name in "ab":
        node.add(name, interval_mask="@manual")
    step(node, "join", "a", "b")
    step(node, "tidy", "join", run_when="ended")
    run_now(fleet, node, "a")
    waiting = {"a": "succeeded", "join": "waiting", "tidy": "waiting"}
    assert grid(client, "a") == [("waiting", waiting)]
    run_now(fleet, node, "b")
    good = ("succeeded", dict.fromkeys(["a", "b", "join", "tidy"], "succeeded"))
    for name in good[1]:
        assert grid(client, name) == [good]
    run_now(fleet, node, "b")
    run_now(fleet, node, "a", "false")
    bad = ("failed", {"a": "failed", "join": "upstream_failed", "tidy": "succeeded"})
    assert grid(client, "a") == grid(client, "tidy") == [good, bad]
    assert grid(client, "b")[-1][0] == "waiting"


def test_a_masked_step_shows_the_manual_run_that_it_read(client, fleet, node):
    node.add("a", interval_mask="@manual")
    run_now(fleet, node, "a")
    node.add_due("b", run_after=["a"])
    node.run_pass()
    for name in "ab":
        assert grid(client, name) == [("succeeded", {"a": "succeeded", "b": "succeeded"})]


def test_a_step_on_every_node_has_an_outcome_for_each(client, fleet, node):
    other = fleet.node("node-2")
    fleet.sql("UPDATE servers SET tags = '{web}'")
    node.add_hourly("a", count=1, catch_up="all")
    script = f"test $HOME = {node.env['HOME']}"
    step(node, "b", "a", script=script, server_id=None, server_tags=["web"], run_on="all")
    node.run_pass()
    assert grid(client, "a") == [("waiting", {"a": "succeeded", "b": "to_come 1/2"})]
    other.run_pass()
    outcomes = client.pipeline("a").rounds[0].cells["b"].outcomes
    assert [(each.server_id, each.state) for each in outcomes] == [(2, "failed"), (1, "succeeded")]


def test_skipped_ticks_are_rounds_too_and_at_goes_back(client, fleet, node):
    ticks = node.add_hourly("a", count=6)
    step(node, "b", "a")
    for name in "ab":
        fleet.backdate(name, ticks[0])
    node.run_pass()
    assert grid(client, "a", limit=9) == [("skipped", {"a": "late", "b": "upstream_skipped"})] * 6
    first = client.pipeline("a", at=ticks[4] + timedelta(minutes=1), limit=3)
    second = client.pipeline("a", at=first.earlier, limit=3)
    assert [each.at for each in first.rounds + second.rounds] == ticks[4::-1]
    assert second.earlier is None


def test_a_tick_that_an_upstream_never_had(client, node):
    node.add("a", interval_mask="0 0 1 1 *")
    node.add_due("b", run_after=["a"])
    node.run_pass()
    assert grid(client, "b") == [("skipped", {"a": "no_record", "b": "upstream_skipped"})]


def test_schedules_that_are_invalid_or_disabled_are_still_shown(client, fleet, node):
    node.add_due("a")
    step(node, "b", "a")
    step(node, "off", "b", is_enabled=0)
    node.run_pass()
    fleet.update("b", interval_mask="61 * * * *")
    assert [each.state for each in client.pipeline("a").schedules][1:] == ["invalid", "disabled"]
    assert grid(client, "a") == [("succeeded", {"a": "succeeded", "b": "succeeded"})]
    run_now(fleet, node, "a")
    assert grid(client, "a")[-1] == ("skipped", {"a": "succeeded", "b": "invalid"})


def test_a_request_that_a_paused_step_did_not_follow_is_not_green(client, fleet, node):
    node.add("a", interval_mask="@manual")
    step(node, "b", "a", paused_at=fleet.now())
    run_now(fleet, node, "a")
    assert grid(client, "a") == [("skipped", {"a": "succeeded", "b": "paused"})]


def test_a_pipeline_that_is_cut_short_is_never_green(client, node, monkeypatch):
    node.add_due("0")
    for number in range(1, 5):
        step(node, str(number), str(number - 1))
    node.run_pass()
    monkeypatch.setattr(graph, "MOST_SCHEDULES", 3)
    found = client.pipeline("2")
    assert [(each.schedule_id, each.run_after) for each in found.schedules] == [
        ("1", []),
        ("2", ["1"]),
        ("3", ["2"]),
    ]
    assert (found.left_out, [each.state for each in found.rounds]) == (2, ["unknown"])


def test_the_command_and_the_api_agree(cli, client_for, node):
    tick = node.add_due("a", "false")
    step(node, "b", "a")
    node.add("apart")
    assert "no tick or run yet" in node.cicada("show_pipeline", "--schedule_id=b").stdout
    node.run_pass()
    viewer = client_for("viewer")
    row = viewer.get("/api/v1/pipeline?schedule_id=b").json()
    assert row == cli.json("show_pipeline", "--schedule_id=b")
    assert [each["schedule_id"] for each in row["schedules"]] == ["a", "b"]
    assert row["rounds"][0]["scheduled_for"] == tick.isoformat()
    lines = node.cicada("show_pipeline", "--schedule_id=b").stdout.splitlines()
    assert [line.split() for line in lines[-3:]] == [
        ["(round)", "failed"],
        ["a", "failed"],
        ["b", "upstream_failed"],
    ]
    assert "No schedule has the id" in cli.error(1, "show_pipeline", "--schedule_id=nope")
    for name, value in (("at", "soon"), ("limit", "0")):
        assert f"--{name}: " in cli.error(
            2, "show_pipeline", "--schedule_id=b", f"--{name}={value}"
        )
        assert viewer.get(f"/api/v1/pipeline?schedule_id=b&{name}={value}").status_code == 400
