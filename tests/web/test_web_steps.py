"""Asking for steps' runs and editing steps, from the API, the pages and Python."""

import cicada
from tests.operations.runs.test_asking_for_steps import DAY, HOUR, daily, step, ticks_run

SCHEDULES = "/api/v1/schedules"
TICK = DAY + 2 * HOUR


def test_the_api_runs_ticks_from_any_step(admin, fleet, node):
    daily(node, "a", 2, timezone="UTC")
    step(node, "b", "a")
    step(node, "c", "b")
    wrong = admin.post(f"{SCHEDULES}/b/run", json={"scheduled_for": "2024-03-05 03:00"})
    assert f"nearest past tick is {TICK}" in wrong.text
    asked = admin.post(f"{SCHEDULES}/b/run", json={"scheduled_for": "2024-03-05 02:00"}).json()
    assert asked["followers"] == ["c"]
    assert [(p["upstream_id"], p["outcome"]) for p in asked["unmet_pairs"]] == [("a", "skipped")]
    node.run_pass()
    retried = admin.post(f"/api/v1/runs/{asked['run_ids'][0]}/retry", json={"alone": True})
    assert retried.json()["followers"] == []
    period = {"from": "2024-03-06", "to": "2024-03-06"}
    backfill = admin.post(f"{SCHEDULES}/a/backfill", json=period).json()
    assert (backfill["entered"], backfill["followers"]) == (1, ["b", "c"])
    node.run_pass()
    assert ticks_run(fleet, "c") == [TICK, TICK + 24 * HOUR]


def test_python_runs_ticks_from_any_step(fleet, node):
    daily(node, "a", 2, timezone="UTC")
    step(node, "b", "a")
    with cicada.connect(node.config_path) as client:
        run_id = client.run_now("a", scheduled_for=TICK, alone=True)
        node.run_pass()
        client.retry(run_id)
        node.run_pass()
        assert (ticks_run(fleet, "a"), ticks_run(fleet, "b")) == ([TICK, TICK], [])
        assert client.backfill("a", "2024-03-05", "2024-03-06") == 2
    node.run_pass()
    assert ticks_run(fleet, "b") == [TICK, TICK + 24 * HOUR]


def test_the_editor_and_the_api_show_pairs_and_refuse_a_guess(admin, fleet, node):
    for name, hour in {"a": 2, "b": 3, "far": 14}.items():
        node.add(name, interval_mask=f"0 {hour} * * *", timezone="UTC", is_enabled=1)
    form = {"schedule_id": "join", "exec_command": "true", "run_after": "a, b"}
    preview = admin.post("/preview", data=form).text
    assert "When a and b have succeeded" in preview
    assert preview.count("02:00:00; b at") == 5
    guess = form | {"run_after": "a, far"}
    assert "would be a guess" in admin.post("/preview", data=guess).text
    assert "would be a guess" in admin.post("/edit", data=guess).text
    assert "would be a guess" in admin.post(SCHEDULES, json=guess).text
    assert "no schedule has the id" in admin.post("/preview", data={"run_after": "nope"}).text
    made = admin.post(SCHEDULES, json=form).json()
    assert [list(each["pairs"]) for each in made["next_pairs"]] == [["a", "b"]] * 3
    fleet.update("join", run_after=["a", "far"], is_enabled=1)
    assert "Give it an interval_mask" in admin.get("/").text
