"""Each remedy is a button and an API call, and no front end claims what did not happen."""

import ast
import re
from html import unescape
from pathlib import Path

import pytest

import cicada
from cicada.cli.commands import app as command_line
from cicada.core.messages import COMMAND_LINE, AtShell, Command
from cicada.web.api.routes import SUBJECTS
from cicada.web.remedies import REMEDIES, SWITCHES
from cicada.web.wording import API, PAGES
from tests.support.forms import form_in
from tests.support.history import add_history

SOURCE = Path(cicada.__file__).parent
# Only a shell on the machine can do these, and nothing else works until they have been done.
SETTING_UP = {"register_server", "create_token", "import_crontab"}


def named_in_source(callees):
    """The first argument of each such call that is outside an `AtShell`, and where it is."""

    def walk(node):
        callee = isinstance(node, ast.Call) and ast.unparse(node.func)
        if callee in callees and isinstance(node.args[0], ast.Constant):
            yield node.args[0].value, node.lineno
        if callee != "AtShell":
            for child in ast.iter_child_nodes(node):
                yield from walk(child)

    paths = [path for path in SOURCE.rglob("*.py") if SOURCE / "cli" not in path.parents]
    texts = {path: text for path in paths if "cicada.core.messages" in (text := path.read_text())}
    return {
        name: f"{path}:{line}"
        for path, text in texts.items()
        for name, line in walk(ast.parse(text))
    }


def buttons_on(html):
    found = re.findall(r'<a class="button[^"]*" href="([^"]+)"[^>]*>([^<]+)</a>', html)
    return {label: unescape(address) for address, label in found}


def press(client, html, label, **typed):
    """Opens a button's question, and sends it. Returns the page that it ends on."""
    question = client.get(buttons_on(html)[label])
    assert question.status_code == 200, question.text
    address, fields = form_in(question.text.partition("<main")[2], "/")
    if address == "/move":
        return client.get(address, params=fields | typed).text
    return client.post(address, data=fields | typed, follow_redirects=True).text


def repeat(client, html, label):
    """Presses the button of a `Switch`."""
    address = re.search(f'form="again" formaction="([^"]+)">{label}<', html)[1]
    fields = form_in(html[html.rindex("<form", 0, html.index(' id="again"')) :], "").fields
    return client.post(unescape(address), data=fields, follow_redirects=True).text


def notice_in(html):
    tone, text = re.search(r'class="callout (\w+)" role="status">([^<]*)', html).groups()
    return tone, unescape(text)


def lose(fleet, node, schedule_id="job", **columns):
    """A run that began on a node which has been silent for an hour."""
    node.add(schedule_id, is_enabled=1, **columns)
    run_id = fleet.value("SELECT cicada_request(%s, NULL)", schedule_id)
    fleet.sql("SELECT cicada_begin(%s::varchar[], %s, NULL, 'boot', 60)", [run_id], node.server_id)
    hear(fleet, node, "1 hour")
    return run_id


def hear(fleet, node, ago="0 s"):
    fleet.sql(
        "UPDATE agents SET (last_seen, heard_at) = (SELECT t, t FROM (SELECT now() - %s::interval)"
        " s (t)) WHERE server_id = %s",
        ago,
        node.server_id,
    )


def hold_offline(fleet, node, schedule_id):
    node.add(schedule_id, is_enabled=1, run_offline=1)
    held = "UPDATE schedule_cursors SET offline_on = server_id WHERE schedule_id = %s"
    fleet.sql(held, schedule_id)


def test_each_remedy_in_the_source_has_a_button_and_a_request():
    commands = named_in_source({"Command", "case.command"})
    assert {"release_run", "backfill_schedule"} <= commands.keys()
    assert {name: place for name, place in commands.items() if name not in REMEDIES} == {}
    assert named_in_source({"Switch"}).keys() == SWITCHES.keys()
    known = {each.name for each in command_line.registered_commands}
    assert REMEDIES.keys() - known == {"abort_run"}
    routes = {
        f"{method} {re.sub('{[^}]+}', 'ID', route.path_format).removeprefix('/')}"
        for subject in SUBJECTS
        for route in subject.router.routes
        for method in route.methods
    }
    assert routes >= {each.request for ways in REMEDIES.values() for each in ways}


def test_a_page_cannot_fall_back_on_a_shell_command():
    with pytest.raises(KeyError):
        PAGES.of([Command("doctor")])
    advice = ["<b>", AtShell("Run: ", Command("doctor"), otherwise="Check <it>.")]
    assert PAGES.of(advice) == "&lt;b&gt;Check &lt;it&gt;."
    assert API.of(advice) == COMMAND_LINE.of(advice) == "<b>Run: cicada doctor"
    templates = "".join(path.read_text() for path in (SOURCE / "web").rglob("*.html"))
    assert set(re.findall(r"\bcicada ([a-z_]+)", templates)) <= SETTING_UP


def test_each_button_leads_to_its_page_or_states_its_consequence(admin, client_for, fleet, node):
    node.add("job", is_enabled=1)
    add_history(fleet, "job", 1, days_ago=[1])
    values = {
        "schedule_id": "job",
        "run_id": fleet.runs()[0].schedule_log_id,
        "name": "api",
        "server_id": 1,
        "from_server_id": 1,
        "mute_id": 1,
        "freeze_id": 1,
        "is_enabled": 1,
        "force": True,
        "scheduled_for": "2024-01-01",
    }
    viewer = client_for("viewer")
    for name, ways in REMEDIES.items():
        (listing,) = buttons_on(PAGES.of([Command(name)])).values()
        assert admin.get(listing).status_code == 200, name
        for way in ways:
            command = Command(name, **{each: values[each] for each in way.needs})
            assert API.of([command]).startswith(way.request.split()[0] + " /api/v1/")
            address = buttons_on(PAGES.of([command]))[way.label]
            answer = admin.get(address)
            assert answer.status_code == 200, address
            if way.page is None:
                assert re.search(r"</h2>\s*<p>.{40}", answer.text), address
                assert viewer.get(address).status_code == 403
    assert admin.get("/confirm/doctor").status_code == 404


def test_nobody_is_told_that_a_lost_run_was_dealt_with(admin, client_for, cli, fleet, node, caplog):
    other = fleet.node("other")
    hear(fleet, other)
    run_id = lose(fleet, node)
    held_up, unreachable = "job is held up by a run that is lost on node-1", "can't be reached"
    release = {"operation": "release_run", "arguments": {"run_id": run_id}}

    nodes = admin.get("/servers").text
    assert re.search(r'status=running">0</a>.*\s*<div><dt>Lost</dt><dd>1<', nodes)
    choice = admin.get(buttons_on(nodes)["Move schedules"]).text
    assert re.findall(r'<option value="\d"( selected)?>(.*?)<', choice) == [
        ("", "node-1 (silent)"),
        (" selected", "other (up)"),
    ]
    plan = press(admin, nodes, "Move schedules")
    assert held_up in plan
    assert "Release" in buttons_on(plan)
    tone, text = notice_in(admin.post(form_in(plan, "/move").address, follow_redirects=True).text)
    assert (tone, held_up in text) == ("warn", True)

    schedule = admin.get("/schedules/job").text
    assert 'badge lost">Lost</span></h1>' in schedule
    assert "badge running" not in schedule + admin.get("/runs").text
    assert unreachable in notice_in(press(admin, schedule, "Abort"))[1]
    assert unreachable in notice_in(press(admin, admin.get(f"/runs/{run_id}").text, "Abort"))[1]
    waiting = press(admin, schedule, "Run now")
    assert held_up in notice_in(waiting)[1]

    aborted = admin.post("/api/v1/schedules/job/abort").json()
    assert aborted["stopped"] == 0
    for answer in (
        aborted,
        admin.post(f"/api/v1/runs/{run_id}/abort").json(),
        admin.post("/api/v1/schedules/job/run").json(),
    ):
        assert [each["remedy"] for each in answer["warnings"]] == [release]
    printed = cli("abort_schedules", "--schedule_id=job")
    assert "Aborting" not in printed
    assert f"cicada release_run --run_id={run_id}" in printed
    with cicada.connect(node.config_path) as client:
        client.run_now("job")
    assert held_up in caplog.text

    assert 'has operator.">Release' in client_for("operator").get("/servers").text
    assert "two copies can run" in admin.get(buttons_on(waiting)["Release"]).text
    assert notice_in(press(admin, waiting, "Release"))[0] == "good"
    assert admin.post(f"/api/v1/runs/{run_id}/release").status_code == 409
    second = lose(fleet, node, "second")
    assert admin.post(f"/api/v1/runs/{second}/release").json()["status"] == "lost"
    assert fleet.value("SELECT count(started_at) FROM active_runs") == 0


def test_a_node_that_may_run_offline_is_not_called_drained_and_a_move_can_be_forced(
    admin, fleet, node
):
    hear(fleet, fleet.node("other"))
    for name in "abc":
        hold_offline(fleet, node, name)
    hear(fleet, node, "1 hour")
    nodes = press(admin, admin.get("/servers").text.partition("other</h2>")[0], "Drain")
    assert "starts nothing more" not in nodes
    assert "Not safe to stop yet" in nodes
    progress = admin.get("/api/v1/servers/1/drain").json()
    assert progress == {"is_drained": False, "run_ids": [], "offline": [*"abc"]}

    plan = press(admin, admin.get("/schedules/a").text, "Move")
    moving = admin.post(form_in(plan, "/move").address, follow_redirects=True).text
    assert notice_in(moving)[1].startswith("Nothing has moved. With run_offline")
    plan = press(admin, moving, "Force the move")
    assert "these run twice" in plan
    moved = admin.post(form_in(plan, "/move").address, follow_redirects=True).text
    assert notice_in(moved)[1].startswith("Moved 1 schedule.")
    assert "Force the move" not in buttons_on(moved)

    assert "Moved 1 schedule" in repeat(
        admin, press(admin, admin.get("/schedules/b").text, "Move"), "Force it"
    )

    asked = admin.post("/api/v1/servers/1/move", json={"to_server_id": 2}).json()
    assert (asked["moved"], asked["moving"]) == ([], ["c"])
    force = asked["warnings"][0]["remedy"]["repeat_with"]
    forced = admin.post("/api/v1/servers/1/move", json={"to_server_id": 2}, params=force).json()
    assert (forced["moved"], forced["moving"]) == (["c"], [])
    assert "Drained, and safe to stop" in admin.get("/servers").text
    assert admin.get("/api/v1/servers/1/drain").json()["is_drained"]
    assert admin.delete("/api/v1/servers/1").status_code == 204


def test_a_refusal_offers_its_switch_as_a_button(admin, fleet, node):
    node.add("job", schedule_description="one", interval_mask="* * * * *", is_enabled=1)
    fleet.update("job", schedule_description="two")
    older = fleet.value("SELECT max(change_id) FROM changes")
    fleet.update("job", schedule_description="three")
    refusal = admin.post(f"/do/revert?change_id={older}").text
    assert "which overwrites that" in refusal
    assert "Reverted" in repeat(admin, refusal, "Force it")
    assert fleet.schedule("job").schedule_description == "one"

    period = {"from": "2024-03-05", "to": "2024-03-05"}
    refusal = press(admin, admin.get("/schedules/job").text, "Backfill", **period)
    assert not fleet.waiting("job")
    assert "Asked for 1,440 ticks" in repeat(admin, refusal, "Go ahead")

    node.add(
        "late", interval_mask="* * * * *", is_enabled=1, catch_up="all", first_run_date="2024-03-05"
    )
    fleet.sql("DELETE FROM schedules WHERE schedule_id = 'late'")
    deletion = fleet.value("SELECT max(change_id) FROM changes")
    assert "Reverted" in repeat(
        admin, admin.post(f"/do/revert?change_id={deletion}").text, "Go ahead"
    )


def test_run_again_is_offered_only_where_it_can_work_and_starts_a_pending_retry(admin, fleet, node):
    run_id = lose(fleet, node, retries=1, retry_wait="1 hour")
    hear(fleet, node)
    fleet.sql("UPDATE schedule_log SET end_time = now(), returncode = 1, status = 'failed'")
    fleet.sql("SELECT cicada_free_slot(%s, 'failed', true)", run_id)
    address = f"/runs/{run_id}"
    (retry,) = fleet.waiting("job")
    page = admin.get(address).text
    assert "Attempt 2</a> is to start at" in page
    assert "A retry was pending" in notice_in(press(admin, page, "Retry now"))[1]
    (due,) = fleet.waiting("job")
    assert (due.run_id, due.not_before <= fleet.now()) == (retry.run_id, True)

    fleet.sql("UPDATE servers SET is_enabled = 0")
    page = admin.get(address).text
    assert (list(buttons_on(page)), "cicada exec" in page) == (["Enable"], False)
    press(admin, page, "Enable")
    assert list(buttons_on(admin.get(address).text)) == ["Run again"]
    fleet.sql("DELETE FROM schedules")
    assert buttons_on(admin.get(address).text) == {"Changes": "/changes?schedule_id=job"}


def test_muting_and_unmuting(admin, node):
    node.add("job")
    mutes = press(admin, admin.get("/schedules/job").text, "Mute", reason="Known <fault>")
    assert "Known &lt;fault&gt;" in mutes
    assert "Nothing is muted" in press(admin, mutes, "Unmute")
    made = admin.post(
        "/api/v1/mutes", json={"until": "2h", "schedule_id": "job", "tag": "a"}
    ).json()
    assert (made["schedule_ids"], made["tags"], made["muted_by"]) == (["job"], ["a"], "token:admin")
    assert admin.get("/api/v1/mutes").json()["items"] == [made]
    statuses = [admin.delete(f"/api/v1/mutes/{made['mute_id']}").status_code for _ in "12"]
    assert statuses == [204, 404]
