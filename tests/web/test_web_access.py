"""Who may do what, and what no answer may hold."""

import re
import socket
import sys

import pytest

from cicada.web import (
    buttons,
    calendars,
    editor,
    metrics,
    one_offs,
    overview,
    pages,
    pipelines,
    teams,
)
from cicada.web.api import routes as api
from cicada.web.guard import LARGEST_BODY
from tests.support.postgres import query
from tests.support.waiting import wait_until
from tests.support.web import token_for

SECRET = "hunter2"
IDS = {"schedule_id": "job", "run_id": "run", "server_id": 1, "change_id": 2, "name": "api"}
IDS |= {"mute_id": 7, "freeze_id": 8, "command_id": "command:0123456789abcdef"}
QUERY = IDS | {"version": 2, "to_server_id": 1, "pipeline": "job", "shown": "now"}
ROUTES = [
    (method, "/api/v1" * (module in api.SUBJECTS) + re.sub(r":\w+}", "}", route.path).format(**IDS))
    for module in (
        *api.SUBJECTS,
        buttons,
        calendars,
        editor,
        metrics,
        one_offs,
        overview,
        pages,
        pipelines,
        teams,
    )
    for route in module.router.routes
    for method in sorted(route.methods)
] + [("GET", "/api/v1/openapi.json")]
BODIES = {
    "/api/v1/mutes": {"until": "1h"},
    "/api/v1/limits/api": {"max_runs": 1},
    "/api/v1/schedules": {"schedule_id": "new", "exec_command": "id", "interval_mask": "@daily"},
    "/api/v1/schedules/job/move": {"to_server_id": 1},
    "/api/v1/schedules/job/backfill": {"from": "2024-03-05", "to": "2024-03-05"},
}


@pytest.fixture
def job(fleet, node):
    node.add("job", env=f'{{"KEY": "{SECRET}"}}', is_enabled=1)
    fleet.sql("INSERT INTO limits (name, max_runs) VALUES ('api', 1)")
    fleet.sql("INSERT INTO calendars (name) VALUES ('api')")
    fleet.sql("INSERT INTO teams (name) VALUES ('api')")
    fleet.sql(
        "INSERT INTO schedule_log (schedule_log_id, server_id, schedule_id, full_command,"
        " start_time, end_time, returncode) VALUES ('run', 1, 'job', 'sh', now(), now(), 1)"
    )


def send(client, method, path):
    if path.startswith("/api/") and method != "GET":
        return client.request(method, path, json=BODIES.get(path, {}))
    return client.request(method, path, params=QUERY, data={"tags": "x"})


def sign_in(client, fleet, role="admin"):
    client.post("/sign_in", data={"token": token_for(fleet, role, "person")})
    return re.search(r'name="csrf" value="(\w+)"', client.get("/").text)[1]


def test_without_a_token_only_health_and_signing_in_answer(client_for, job):
    client = client_for()
    for headers in ({}, {"Authorization": "Bearer cicada_x"}, {"Cookie": "cicada_session=x"}):
        client.headers = headers
        for method, path in ROUTES:
            answer = send(client, method, path)
            is_turned_away = answer.headers.get("location", "").startswith("/sign_in")
            assert answer.status_code == 401 or is_turned_away, path
    assert client.get("/healthz").json() == {"status": "ok"}
    assert "default-src 'none'" in client.get("/sign_in").headers["content-security-policy"]
    assert {client.get(path).status_code for path in ("/docs", "/openapi.json")} == {404}


def test_an_operator_cannot_choose_parameters_by_any_route(client_for, fleet, job):
    operator = client_for("operator")
    fleet.sql("UPDATE schedule_log SET adhoc_parameters = '-c id'")
    for answer in (
        operator.post("/api/v1/schedules/job/run", json={"parameters": ""}),
        operator.post("/do/run?schedule_id=job", data={"parameters": "-c id"}),
        operator.patch("/api/v1/schedules/job", json={"adhoc_parameters": "-c id"}),
        operator.post("/api/v1/runs/run/retry"),
    ):
        assert answer.status_code == 403
    assert fleet.waiting("job") == []
    assert client_for("admin").post("/api/v1/runs/run/retry").status_code == 202


@pytest.mark.parametrize("role", ["operator", "admin"])
def test_env_values_reach_only_an_admin_who_asks(client_for, fleet, job, role):
    fleet.update("job", env=f'{{"KEY": "{SECRET}", "BAD": ["{SECRET}"]}}')
    client, revealing = client_for(role), set()
    fleet.insert("pinged", interval_mask="@daily", is_external=1)
    form = {"command": "id", "all": "1"}
    admin = client if role == "admin" else client_for("admin")
    asked = admin.post("/do/run_command", data=form, follow_redirects=False)
    command_id = asked.headers["location"].rpartition("/")[2]
    for_admins = ("/edit", "/move", "/run_command", "/api/v1/ping_addresses/pinged")
    for route in (path for method, path in ROUTES if method == "GET"):
        path = route.replace(IDS["command_id"], command_id)
        path = path.replace("ping_addresses/job", "ping_addresses/pinged")
        values = {"schedule_id": "job", "to_server_id": 1}
        answer = client.get(path, params=values)
        assert answer.status_code == (403 if role != "admin" and path in for_admins else 200)
        assert SECRET not in answer.text, path
        if SECRET in client.get(path, params=values | {"show_env": 1}).text:
            revealing.add(path)
    assert bool(revealing) == (role == "admin")
    assert client.get("/api/v1/schedules", params={"q": SECRET}).json()["items"] == []
    assert SECRET not in client.patch("/api/v1/schedules/job", json={"evn": SECRET}).text


def test_a_session_needs_its_csrf_token_and_its_own_site(client_for, fleet, job):
    client = client_for()
    csrf = sign_in(client, fleet)
    pause = "/do/pause?schedule_id=job"
    for refused in (
        client.post(pause),
        client.post("/api/v1/schedules/job/pause"),
        client.post(pause, data={"csrf": "é"}),
        client.post(pause, data={"csrf": csrf}, headers={"Origin": "http://other.test"}),
        client.post(pause, data={"csrf": csrf}, headers={"Sec-Fetch-Site": "same-site"}),
        client.post("/sign_in", data={"token": "x"}, headers={"Origin": "null"}),
    ):
        assert refused.status_code == 403
    assert fleet.schedule("job").paused_at is None
    client.post(pause, data={"csrf": csrf})
    assert fleet.schedule("job").paused_by == "token:person"


@pytest.mark.parametrize("end", ["sign_out", "revoke", "expire"])
def test_a_session_ends(cli, client_for, fleet, end):
    client = client_for()
    csrf = sign_in(client, fleet)
    cookie = client.cookies["cicada_session"]
    assert cookie not in str(fleet.sql("TABLE web_sessions"))
    {
        "sign_out": lambda: client.post("/do/sign_out", data={"csrf": csrf}),
        "revoke": lambda: cli("revoke_token", "--name=person"),
        "expire": lambda: fleet.sql("UPDATE web_sessions SET expires_at = now()"),
    }[end]()
    assert client.get("/metrics", headers={"Cookie": f"cicada_session={cookie}"}).status_code == 401


def test_signing_in_leads_back_but_never_off_the_site(client_for, fleet):
    client, token = client_for(), token_for(fleet, "viewer")
    assert client.get("/schedules/a%2Fb").headers["location"].endswith("=%2Fschedules%2Fa%252Fb")
    for wanted in ("/runs?a=b", "//other.test", "/\\other.test", "http://other.test", "/\t/x"):
        answer = client.post("/sign_in", data={"token": f" {token}\n", "next": wanted})
        assert answer.headers["location"] == (wanted if wanted == "/runs?a=b" else "/")
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert client.post("/sign_in", data={"token": "wrong"}).status_code == 401


def test_a_large_request_is_refused_with_or_without_a_length(admin):
    body = b" " * (LARGEST_BODY + 1)
    for path in ("/api/v1/schedules", "/edit", "/sign_in"):
        assert admin.post(path, content=body).status_code == 413
        assert admin.post(path, content=iter([body])).status_code == 413


def test_it_outlives_its_connections_and_names_no_host_when_they_fail(admin, cluster, fleet):
    name = fleet.settings["dbname"]
    end_all = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
    assert admin.get("/").status_code == 200
    wait_until(lambda: not query(cluster.admin_settings, end_all))
    assert admin.get("/").status_code == 200
    query(cluster.admin_settings, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    wait_until(lambda: not query(cluster.admin_settings, end_all))
    for path in ("/healthz", "/metrics", "/"):
        answer = admin.get(path)
        assert (answer.status_code, name in answer.text) == (503, False)


def test_serve_web_says_why_it_cannot_start(cli, fleet, monkeypatch):
    token_for(fleet, "admin")
    assert "--port" in cli.error(2, "serve_web", "--port=70000")
    assert "--host" in cli.error(2, "serve_web", "--host=")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in cli.error(1, "serve_web", f"--port={taken.getsockname()[1]}")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "cicada-scheduler[web]" in cli.error(1, "serve_web")
