"""A node's name wherever its id goes, and the start of a run's id wherever the whole goes."""

import inspect
import re

import httpx
import pytest
import typer

import cicada
from cicada.cli.commands import app
from cicada.core.errors import BadInputError, CicadaError, NotFoundError
from cicada.core.node_names import NodeNames
from cicada.operations.fleet import Fleet
from cicada.store.connection.database import Database
from cicada.store.connection.statements import statement
from cicada.store.queries.servers import Server

JOB = {"interval_mask": "@daily", "exec_command": "true"}
UNKNOWN = "No server is named 'node1'. Did you mean 'node-1'?"
TAKES_A_NODE = re.compile(r"(server|node)_ids?$")
TWINS = [f"abcd123{digit}-0000-4000-8000-00000000000f" for digit in "0f"]
LOG = (
    "INSERT INTO {} (schedule_log_id, server_id, schedule_id, full_command, start_time, end_time,"
    " returncode) VALUES (%s, 1, 'a', 'x', now(), now(), 1)"
)


def test_the_rule():
    names = {1: ("web", "web.a.example"), 2: ("Web", "web.b.example"), 3: ("1", "one.example")}
    blank = Server(*[None] * (len(Server._fields) - len(Server._field_defaults)))
    nodes = NodeNames(
        lambda: [blank._replace(server_id=n, hostname=h, fqdn=f) for n, (h, f) in names.items()]
    )
    meant = {"web": 1, " Web ": 2, "WEB.B.example": 2, "1": 1, "one.example": 3, 9: 9, None: None}
    assert {given: nodes.id_of(given) for given in meant} == meant
    assert [nodes.name_of(each) for each in (1, 2, 3, 9, None)] == ["web", "Web", "3", "9", ""]
    with pytest.raises(NotFoundError, match=r"web \(id 1\), Web \(id 2\). Give its id"):
        nodes.id_of("WEB")


@pytest.mark.parametrize("way", ["login", "api"])
def test_every_flag_that_takes_a_node_takes_its_name(cli, node):
    walked = 0
    for name, command in typer.main.get_command(app).commands.items():
        for flag in (each.opts[0] for each in command.params if TAKES_A_NODE.search(each.opts[0])):
            required = [
                f"{each.opts[0]}=1" if each.param_type_name == "option" else "true"
                for each in command.params
                if each.required and each.opts[0] != flag
            ]
            assert UNKNOWN in cli.error(1, name, f"{flag}=node1", *required), (name, flag)
            walked += 1
    assert walked > 20
    other = node.fleet.node("other")
    cli(
        "upsert_schedule",
        "--schedule_id=a",
        "--server_id=NODE-1",
        *(f"--{k}={v}" for k, v in JOB.items()),
    )
    assert cli("list_schedules", "--server_id=node-1").splitlines()[2].split()[:2] == [
        "a",
        "node-1",
    ]
    moved = cli("move_schedules", "--from_server_id=node-1", "--to_server_id=other", "--commit")
    assert moved.splitlines()[2].split()[:3] == ["a", "node-1", "other"]
    assert cli.json("list_schedules")[0]["server_id"] == other.server_id
    cli("spread_schedules", "--from_server_ids=other,1", "--to_server_ids=node-1, other")
    cli("mute_alerts", "--until=1h", "--server_id=other")
    assert "alerts on server other" in cli("list_mutes")
    assert "server other" in cli("list_changes", "--server_id=other")


def test_every_argument_in_python_takes_a_name(node):
    others = {
        "run_command": {"arguments": ["true"]},
        "create_freeze": {"until": "1h", "reason": "r"},
    }
    node.fleet.node("the-default")
    with cicada.connect(node.config_path) as client:
        assert client.add("a", server_id="node-1", **JOB).server_id == node.server_id
        with pytest.raises(cicada.InvalidScheduleError, match=re.escape(UNKNOWN)):
            client.upsert("a", server_id="node1")
        walked = [
            (name, method, argument)
            for name, method in inspect.getmembers(client, inspect.ismethod)
            for argument in filter(TAKES_A_NODE.search, inspect.signature(method).parameters)
        ]
        assert len(walked) >= 4
        for name, method, argument in walked:
            method(**others.get(name, {}), **{argument: "node-1"})
            with pytest.raises(NotFoundError, match=re.escape(UNKNOWN)):
                method(**others.get(name, {}), **{argument: "node1"})


def test_every_argument_of_the_api_takes_a_name(api_server, node):
    node.add("a")
    needed = {"until": "1h", "reason": "r", "command": ["true"], "schedule_id": "b"}
    with api_server.serving(node.config_path):
        headers = {"Authorization": f"Bearer {api_server.admin_token('tests')}"}
        api = httpx.Client(base_url=api_server.url, headers=headers, trust_env=False)
        described, requests = api_server.app.openapi(), []
        for path, methods in described["paths"].items():
            for method, route in methods.items():
                content = (
                    route.get("requestBody", {}).get("content", {}).get("application/json", {})
                )
                model = content.get("schema", {}).get("$ref", "").rpartition("/")[2]
                schema = described["components"]["schemas"].get(model, {})
                body = {name: needed.get(name) for name in schema.get("required", ())}
                body |= JOB if "exec_command" in schema.get("properties", ()) else {}
                url = path.replace("{server_id}", "node-1").replace("{schedule_id}", "a")
                for each in route.get("parameters", ()):
                    if TAKES_A_NODE.search(name := each["name"]):
                        wrong = path.replace("{server_id}", "node1")
                        query = f"?{name}=node1" * (each["in"] == "query")
                        requests.append((method, wrong + query, body))
                for name in filter(TAKES_A_NODE.search, schema.get("properties", ())):
                    is_list = schema["properties"][name].get("type") == "array"
                    requests.append((method, url, body | {name: ["node1"] if is_list else "node1"}))
        assert len(requests) > 15
        with api:
            for method, url, body in requests:
                answer = api.request(method, url, json=body)
                assert UNKNOWN in answer.json()["error"], (method, url, body)
            assert api.get("/api/v1/servers/node-1").json()["server_id"] == node.server_id
            assert len(api.get("/api/v1/schedules?server_id=node-1").json()["items"]) == 1


@pytest.mark.parametrize("way", ["login", "api"])
def test_a_run_is_named_by_the_start_of_its_id(cli, fleet, node):
    node.add("a")
    fleet.sql(LOG.format("schedule_log"), TWINS[0])
    fleet.sql(LOG.format("schedule_log_historical"), TWINS[1])
    for name, command in typer.main.get_command(app).commands.items():
        if any("--run_id" in each.opts for each in command.params):
            refusal = cli.error(2, name, "--run_id=abcd")
            assert all(text in refusal for text in ["more than one run", *TWINS]), name
    assert "at least the first 4" in cli.error(2, "show_output", "--run_id=ab")
    assert "No run has the id 'abce'" in cli.error(1, "show_output", "--run_id=abce")
    for start in ("ABCD1230", "abcd123f-", TWINS[1][:-1]):
        assert cli("show_output", f"--run_id={start}") == ""
    cli.run("retry_run", "--run_id=abcd1230")
    waiting = fleet.value("SELECT run_id FROM active_runs")
    with Fleet(str(node.config_path)) as login:
        assert login.get_run(waiting[:8])[1].run_id == waiting
        for name, operation in Fleet.operations().items():
            if "run_id" in inspect.signature(operation.function).parameters:
                with pytest.raises(BadInputError, match="more than one run"):
                    getattr(login, name)(run_id="abcd")


def test_the_start_of_an_id_is_found_by_the_indexes(fleet):
    with Database(fleet.settings) as database, database.local_settings({"enable_seqscan": "off"}):
        bounds = {"first": "abcd", "last": "abce", "limit": 6}
        plan = str(database.execute("EXPLAIN " + statement("run_ids.between"), bounds))
    assert plan.count("Index Cond") == 3


def test_errors_in_python_say_what_the_caller_did(node):
    with cicada.connect(node.config_path) as client:
        made = client.add("a", env={"KEY": "hunter2"}, **JOB)
        mistakes = {
            "A new schedule needs interval_mask (when": lambda: client.add(exec_command="true"),
            "interval_mask: Invalid mask": lambda: client.add(**JOB | {"interval_mask": "x"}),
            "new[1]: A new schedule needs": lambda: client.add_many([JOB, {}]),
            "add_many takes a list of dicts": lambda: client.add_many(JOB),
            "cron is not a field that can be set. Did you mean 'interval_mask'?": lambda: (
                client.add(cron="@daily", exec_command="true")
            ),
            "retrys is not a field that can be set. Did you mean 'retries'?": lambda: client.add(
                retrys=1, **JOB
            ),
            "run_id: it must be text, not int.": lambda: client.output(5),
            "limit: 'all' is not a whole number": lambda: client.runs(limit="all"),
            "since: ": lambda: client.runs(since="soon"),
        }
        for beginning, mistake in mistakes.items():
            with pytest.raises(CicadaError, match="^" + re.escape(beginning)):
                mistake()
        for method in (client.get, client.run_now, client.delete, client.pause, client.abort):
            with pytest.raises(BadInputError) as refusal:
                method(made)
            assert str(refusal.value) == "schedule_id: it must be text, not Schedule. Give its id."
        assert client.runs(since="2h", until="today") == []
