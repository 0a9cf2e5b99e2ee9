"""Jobs that run elsewhere, from the request to the log, the troubles and the steps below."""

import json
from datetime import UTC, datetime, timedelta
from urllib.request import urlopen
from uuid import uuid4

import pytest
from fastapi.testclient import TestClient

from cicada.client import Client
from cicada.config import load_config
from cicada.core.cursor import Cursor
from cicada.core.errors import BadInputError, CicadaError, NotAllowedError
from cicada.core.pings import BODY_BYTES, BURST, tick_of_ping
from cicada.core.schedule.fields import Schedule
from cicada.operations.fleet import Caller, Fleet
from cicada.operations.runs.pings import watch_pings
from cicada.store.connection.database import Database
from cicada.web.app import create_app
from tests.support.endpoints import Endpoint
from tests.support.rewinds import back_up, end_hold, needs_local_server, restore_in_place
from tests.support.waiting import wait_until

KEY = "5bf66975-0000-4bf5-bcc8-b8d8a82ea278"


@pytest.fixture
def login(node):
    with Fleet(load_config(str(node.config_path))) as opened:
        yield opened


def external(login, schedule_id, mask="@manual", **fields):
    given = {"is_external": 1, "is_enabled": 1, "interval_mask": mask, **fields}
    login.upsert_schedule(schedule_id, given)
    return login.ping_address(schedule_id)


def hourly(login, fleet, schedule_id, **fields):
    """It has had three ticks, and the last was 20 minutes ago."""
    last = fleet.now().replace(second=0, microsecond=0) - timedelta(minutes=20)
    address = external(login, schedule_id, f"{last.astimezone(UTC).minute} * * * *", **fields)
    fleet.backdate(schedule_id, last - timedelta(hours=2))
    return address, last


def watch(fleet):
    fleet.sql("UPDATE web_chores SET done_at = now()")
    with Database(fleet.settings) as database:
        watch_pings(database)


def results(fleet, schedule_id):
    return [(run.status, run.returncode) for run in fleet.runs(schedule_id)]


def skips(fleet, schedule_id):
    return [(each.reason, each.tick_count) for each in fleet.skips(schedule_id)]


def troubles(login):
    return [(each.kind, each.subject) for each in login.list_troubles() if each.schedule_ids]


def output(fleet, run):
    sql = "SELECT string_agg(data, '' ORDER BY byte_offset) FROM run_output WHERE run_id = %s"
    return bytes(fleet.value(sql, run.schedule_log_id))


def test_the_protocol(login, fleet, client_for):
    job, web = external(login, "job", ping_key=KEY.upper()), client_for()
    answer = web.get(job)
    assert (job, answer.status_code, answer.text) == (f"/ping/{KEY}", 200, "OK")
    assert answer.headers["Ping-Body-Limit"] == "100000"
    web.head(f"/{KEY}/fail")
    web.post(f"{job}/7/", content=b"\xff\0" + b"x" * BODY_BYTES)
    assert results(fleet, "job") == [("succeeded", 0), ("failed", 1), ("failed", 7)]
    assert output(fleet, fleet.runs("job")[-1]).endswith(b"first 100,000 bytes are kept]\n")
    assert troubles(login) == [("failing", "job")]

    first, second = uuid4(), uuid4()
    web.post(f"{job}/log", content="early ")
    for rid in (first, first, second):
        web.get(f"{job}/start?rid={rid}")
    web.post(f"{job}/log?rid={first}", content="half ")
    assert fleet.schedule("job").is_running == 1
    for _ in range(2):
        web.post(f"{job}/0?rid={first}", content=f"curl {KEY}")
    assert results(fleet, "job")[3:] == [("succeeded", 0), ("running", None)]
    assert output(fleet, fleet.runs("job")[3]) == b"early half curl ***"

    fleet.sql("UPDATE pinged_runs SET expires_at = now() - interval '1 s'")
    watch(fleet)
    assert results(fleet, "job")[4:] == [("timed_out", 999)]
    assert (fleet.schedule("job").is_running, troubles(login)) == (0, [("failing", "job")])
    web.get(f"{job}?rid={second}")
    assert (results(fleet, "job")[4:], troubles(login)) == ([("succeeded", 0)], [])

    refusals = {
        f"/ping/{uuid4()}": 404,
        "/ping/%ff": 404,
        f"{job}/end": 404,
        f"{job}/256": 400,
        f"{job}?rid=1": 400,
    }
    for path, status in refusals.items():
        answer = web.get(path)
        assert (answer.status_code, KEY in answer.text + str(answer.headers)) == (status, False)
    assert web.put(job).status_code == 405
    assert web.post(job, content=b"x" * 3_000_000).status_code == 413
    assert len(fleet.runs("job")) == 5

    web.get(f"{job}/start")
    login.delete_schedule("job")
    watch(fleet)
    assert (results(fleet, "job")[-1][0], web.get(job).status_code) == ("aborted", 404)


def test_the_rate_is_shared_by_all_web_servers(login, fleet, client_for):
    job, other = external(login, "job"), external(login, "other")
    assert all(login.admit_ping(job[6:]) for _ in range(BURST))
    fleet.sql(
        "UPDATE ping_keys SET used_until = used_until + interval '1 min' WHERE schedule_id = 'job'"
    )
    for web in (client_for(), TestClient(create_app(login))):
        answer = web.get(job)
        assert (answer.status_code, answer.headers["Retry-After"]) == (429, "1")
        assert web.get(other).text == "OK"
    assert not fleet.runs("job")


def test_each_tick_has_a_ping_or_a_skip(login, fleet, client_for):
    web = client_for()
    late, tick = hourly(login, fleet, "late", grace="10m")
    hourly(login, fleet, "waits", grace="3h")
    lax, _ = hourly(login, fleet, "lax", grace="3h")
    paused, _ = hourly(login, fleet, "paused", grace="10m")
    fleet.update("paused", paused_at="2020-01-01")
    hourly(login, fleet, "frozen", grace="10m")
    fleet.sql(
        """UPDATE schedule_cursors SET pauses = '[["2020-01-01T00:00Z", "2999-01-01T00:00Z", """
        """"frozen"]]' WHERE schedule_id = 'frozen'"""
    )
    watch(fleet)
    web.get(lax)
    web.get(paused)
    assert {name: skips(fleet, name) for name in ("late", "waits", "lax", "paused", "frozen")} == {
        "late": [("no_ping", 3)],
        "waits": [],
        "lax": [("pinged_later", 2)],
        "paused": [("paused", 3)],
        "frozen": [("frozen", 3)],
    }
    assert [(run.scheduled_for, run.is_alone) for run in fleet.runs("paused")] == [(None, True)]
    assert troubles(login) == [("no_ping", "late")]
    assert "no ping came" in login.explain_schedule("late", tick).sentence
    assert "it has until" in login.explain_schedule("waits", tick).sentence

    for ending in ("/start", "/fail", ""):
        web.get(late + ending)
    watch(fleet)
    assert [(run.scheduled_for, run.attempt) for run in fleet.runs("late")] == [
        (tick, 1),
        (tick, 2),
    ]
    assert (skips(fleet, "late"), troubles(login)) == ([("no_ping", 2)], [])
    assert login.explain_schedule("late", tick).verdict == "succeeded"
    assert fleet.value("SELECT count(*) FROM active_runs") == 0


@pytest.mark.parametrize(
    ("mask", "passed", "at", "tick"),
    [
        ("0 * * * *", "01:00", "02:30:00", "02:00"),
        ("0 * * * *", "02:00", "02:58:59", "02:00"),
        ("0 * * * *", "02:00", "02:59:00", "03:00"),
        ("0 3 * * *", "00:00", "02:59:30", "03:00"),
        ("0 3 * * *", "00:00", "02:00:00", None),
        ("* * * * *", "01:59", "02:00:45", "02:00"),
        ("* * * * *", "02:00", "02:00:10", "02:00"),
        ("* * * * *", "02:00", "02:00:55", "02:01"),
    ],
)
def test_the_tick_of_a_ping(mask, passed, at, tick):
    def instant(clock):
        return clock and datetime.fromisoformat(f"2030-01-01T{clock}Z")

    cursor = Cursor(ticks_from=instant("00:00"), last_tick=instant(passed))
    schedule = Schedule(interval_mask=mask, is_enabled=1, is_external=1)
    assert tick_of_ping(schedule, cursor, instant(at))[0] == instant(tick)


def test_steps_follow_pings(login, fleet, node, client_for):
    web, hook = client_for(), external(login, "hook")
    feed, tick = hourly(login, fleet, "feed", grace="30m")
    for name in ("hook", "feed"):
        node.add(f"after-{name}", interval_mask="@manual", run_after=[name], is_enabled=1)
    fleet.backdate("after-feed", tick)
    web.get(f"{feed}/start")
    node.run_pass()
    assert not fleet.runs("after-feed") + fleet.skips("after-feed")
    web.get(feed)
    web.get(hook)
    fleet.update("hook", paused_at="2020-01-01")
    web.get(hook)
    node.run_pass()
    assert [run.scheduled_for for run in fleet.runs("after-feed")] == [tick]
    assert results(fleet, "after-hook") == [("succeeded", 0)]


def test_explain_does_not_offer_to_start_an_external_upstream(login, fleet, node, client_for):
    feed, tick = hourly(login, fleet, "feed", grace="30m")
    node.add("step", interval_mask="@manual", run_after=["feed"], is_enabled=1)
    fleet.backdate("step", tick)
    client_for().get(f"{feed}/fail")
    node.run_pass()
    answer = node.cicada("explain_schedule", "--schedule_id=step", f"--at={tick}").stdout
    assert "Run feed where it lives" in answer
    assert "retry_run" not in answer


def test_only_admins_see_a_key(login, fleet, client_for, admin):
    external(login, "job", "@daily", ping_key=KEY, grace="5m")
    admin.get(f"/ping/{KEY}")
    run_id = fleet.runs("job")[0].schedule_log_id
    operator = client_for("operator")
    pages = f"/ /schedules /schedules/job /runs /runs/{run_id} /changes /timeline /metrics"
    for path in (*pages.split(), "/api/v1/schedules/job", "/api/v1/changes"):
        answer = operator.get(path)
        assert (path, answer.status_code, KEY in answer.text) == (path, 200, False)
    watch(fleet)
    for path in ("/", f"/runs/{run_id}"):
        text = operator.get(path).text.lower()
        assert ("another system" in text, "worker" in text) == (True, False)
    assert operator.get("/api/v1/ping_addresses/job").status_code == 403
    assert KEY in admin.get("/api/v1/ping_addresses/job").text
    assert KEY in admin.get("/schedules/job").text
    tables = fleet.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    holding = "SELECT count(*) FROM {} t WHERE strpos(t::text, %s) > 0"
    assert [name for (name,) in tables if fleet.value(holding.format(name), KEY)] == ["ping_keys"]

    for given in ({"ping_key": KEY}, {"ping_key": KEY + "0"}):
        with pytest.raises(BadInputError, match="ping_key") as refusal:
            external(login, "other", **given)
        assert KEY not in str(refusal.value)

    exported = login.export_schedules(show_env=True)
    assert ("is_external" in exported, KEY in exported) == (True, False)
    assert admin.patch("/api/v1/schedules/job", json={"ping_key": "new"}).status_code == 200
    assert admin.get(f"/ping/{KEY}").status_code == 404

    login.upsert_team("ours")
    member = login.on_behalf_of(Caller("member", "admin", "ours"))
    assert admin.get(external(member, "theirs")).text == "OK"
    assert [run.schedule_id for run in member.list_runs().items] == ["theirs"]
    with pytest.raises(CicadaError, match="No schedule has the id"):
        member.ping_address("job")
    before = login.ping_address("job")
    with pytest.raises(CicadaError, match="not available"):
        external(member, "job", ping_key=KEY)
    assert login.ping_address("job") == before
    with pytest.raises(NotAllowedError):
        login.on_behalf_of(Caller("member", "operator", "ours")).ping_address("theirs")


def test_a_schedule_goes_elsewhere_and_comes_back(login, fleet, node, tmp_path):
    client = Client(login.config)
    client.add("job", interval_mask="@daily", exec_command="true")
    login.run_schedule("job")
    for given in ({"grace": "1m"}, {"ping_key": KEY}, {"is_external": 1, "retries": 1}):
        with pytest.raises(BadInputError, match=[*given][-1]):
            client.upsert("job", **given)
    assert client.upsert("job", is_external=1, ping_key=KEY).server_id is None
    assert (client.ping_address("job"), fleet.waiting("job")) == (f"/ping/{KEY}", [])
    with pytest.raises(CicadaError, match="runs elsewhere"):
        login.run_schedule("job")

    file = tmp_path / "jobs.yml"
    for fields, count in (({"is_external": True, "grace": "5m"}, 1), ({"exec_command": "true"}, 0)):
        file.write_text(json.dumps({"schedules": {"job": {"interval_mask": "@daily", **fields}}}))
        node.cicada("apply_schedules", str(file), "--commit")
        assert fleet.value("SELECT count(*) FROM ping_keys WHERE key = %s", KEY) == count
    assert client.get("job").server_id == node.server_id
    client.close()


def test_the_history_tells_of_keys_and_a_revert_gives_one_back(login, fleet, admin):
    form = {"schedule_id": "job", "interval_mask": "@daily", "is_external": "1", "ping_key": KEY}
    assert admin.post("/edit", data=form | {"server_id": "", "exec_command": ""}).status_code == 303
    assert login.ping_address("job") == f"/ping/{KEY}"
    assert KEY not in admin.get("/edit?schedule_id=job").text

    def latest():
        return fleet.value("SELECT max(change_id) FROM changes")

    created = latest()
    login.upsert_schedule("job", {"ping_key": KEY})
    assert latest() == created
    login.upsert_schedule("job", {"ping_key": "new"})
    replaced = admin.get("/api/v1/changes").json()["items"][0]
    assert (replaced["schedule_id"], replaced["after"]) == ("job", {"ping_key": "(new key)"})
    with pytest.raises(CicadaError, match="not kept"):
        login.revert_change(latest(), force=True)
    assert f"revert-{latest()}" not in admin.get("/changes").text

    login.upsert_team("ours")
    member = login.on_behalf_of(Caller("member", "admin", "ours"))
    address = external(member, "theirs", ping_key=KEY)
    member.delete_schedule("theirs")
    assert admin.get(address).status_code == 404
    for path in ("/changes", "/api/v1/changes"):
        assert KEY not in admin.get(path).text
    member.revert_change(latest())
    assert admin.get(address).text == "OK"
    member.upsert_schedule("theirs", {"is_external": 0, "task_type": "mail"})
    member.revert_change(latest())
    assert admin.get(address).text == "OK"

    member.delete_schedule("theirs")
    deleted = latest()
    assert external(login, "job", ping_key=KEY) == address
    member.revert_change(deleted)
    assert member.ping_address("theirs") != address == login.ping_address("job")


@needs_local_server
def test_pings_that_a_restore_lost_are_uncertain(login, fleet, client_for):
    job, tick = hourly(login, fleet, "job", grace="10m")
    silent, _ = hourly(login, fleet, "silent", grace="10m")
    going, web = external(login, "going"), client_for()
    web.get(f"{going}/start")
    dump = back_up(fleet)
    for address in (job, going):
        web.get(address)
    restore_in_place(fleet, dump)
    fleet.sql("UPDATE pinged_runs SET expires_at = now()")
    watch(fleet)
    assert not fleet.skips("job")
    end_hold(fleet)
    watch(fleet)
    assert skips(fleet, "job") == skips(fleet, "silent") == [("uncertain", 3)]
    assert "its ping may have been lost" in login.explain_schedule("job", tick).sentence
    assert "its end may have been lost" in fleet.runs("going")[0].error_detail
    (rewind,) = [each for each in login.list_troubles() if each.kind == "database_went_back"]
    assert ("Pings from that span" in str(rewind), "backfill" in str(rewind)) == (True, False)
    assert fleet.value("SELECT count(*) FROM cicada_find_rewind(true)") == 1

    assert web.get(silent).text == "OK"
    assert [run.scheduled_for for run in fleet.runs("silent")] == [tick]
    assert skips(fleet, "silent") == [("uncertain", 2)]


def test_no_ping_is_expected_on_a_holiday(login, fleet, node, client_for):
    tick = fleet.now().astimezone(UTC).replace(second=0, microsecond=0) - timedelta(minutes=20)
    days = [tick - timedelta(days=back) for back in range(4)]
    holidays = [f"--dates={days[0]:%F},{days[2]:%F}", "--until=2199-01-01"]
    node.cicada("upsert_calendar", "--name=ours", "--weekend=none", *holidays)
    job = external(login, "job", f"{tick.minute} {tick.hour} * * *", grace="5m", calendar="ours")
    fleet.backdate("job", days[3])
    watch(fleet)
    (skip,) = fleet.skips("job")
    assert (skip.reason, skip.tick_count, skip.last_tick) == ("no_ping", 2, days[1])
    client_for().get(job)
    assert [run.scheduled_for for run in fleet.runs("job")] == [days[1]]
    assert [each.last_tick for each in fleet.skips("job")] == [days[3]]


def test_a_web_server_alone_alerts(fleet):
    web = fleet.node(register=False)
    with Endpoint() as endpoint:
        web.config |= {"alerts": {"urls": [endpoint.url()], "base_url": "https://cicada.test/"}}
        web.write_config()
        flags = ["--is_external=1", "--is_enabled=1", "--interval_mask=@hourly", "--grace=1s"]
        server = web.start("serve_web", "--port=0", text=True)
        address = server.stdout.readline().split()[-1]
        wait_until(lambda: fleet.value("SELECT isfinite(done_at) FROM web_chores"), "its sign")
        made = web.cicada("upsert_schedule", "--schedule_id=nas", f"--ping_key={KEY}", *flags)
        assert f"https://cicada.test/ping/{KEY}" in made.stdout
        fleet.backdate("nas", fleet.now() - timedelta(hours=2))
        wait_until(lambda: "missed" in " ".join(endpoint.titles()), "the alert")
        with urlopen(f"{address}/ping/{KEY}", b"done") as answer:
            assert answer.read() == b"OK"
        wait_until(lambda: "running again" in " ".join(endpoint.titles()), "the recovery")
        server.terminate()
        assert KEY not in str([server.communicate(), endpoint.taken()])
    assert fleet.value("SELECT count(*) FROM servers") == 0
