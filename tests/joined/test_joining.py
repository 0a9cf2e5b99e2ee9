"""Joining as users do it, and a joined node at work."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import httpx
import psycopg2
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from psycopg2.extensions import make_dsn

import cicada
from cicada.config.writing import naming_database
from cicada.core.errors import BadInputError, ConfigError
from cicada.core.join_string import JoinString, read_join_string
from cicada.local_db.programs import find_programs
from cicada.operations.setup.database import init_db
from tests.support.endpoints import Endpoint
from tests.support.fleet import Fleet
from tests.support.joining import allow_joining
from tests.support.paths import TASKS
from tests.support.pgbouncer import tls_pgbouncer
from tests.support.postgres import local_database, make_certificate, query, reopen_with_tls
from tests.support.rewinds import recover
from tests.support.waiting import wait_until
from tests.support.web import token_for


def machine(fleet, name):
    """One whose config has only its name and its state folder."""
    node = fleet.node(name, register=False)
    del node.config["db_cicada"]
    node.write_config()
    return node


def login_of(node):
    return yaml.safe_load(node.config_path.read_text())["db_cicada"]


@pytest.fixture
def admin(fleet):
    return fleet.node("admin", register=False)


@pytest.fixture
def token(bare_cli, admin):
    return lambda *flags: bare_cli.use(admin)("create_join_token", *flags).strip()


def test_joining_and_its_refusals(bare_cli, fleet, admin, token, monkeypatch):
    def join(node, string, *flags):
        return bare_cli.use(node).run("register_server", f"--join={string}", *flags)

    web, twice = machine(fleet, "web"), token("--tags=web", "--uses=2")
    assert "has the tags of its token" in join(web, twice, "--tags=db").stderr
    assert "Registered web as server 1" in join(web, twice, "--max_jobs=3").stdout
    assert web.config_path.stat().st_mode & 0o777 == 0o600
    assert "already registered" in join(web, twice).stdout
    assert "reaches only that node's work" in bare_cli.error(1, "list_runs")
    assert "can't change its own" in bare_cli.error(1, "register_server", "--tags=db")
    monkeypatch.setenv("PATH", str(fleet.folder))  # It has no crontab program to find.
    checks = {
        each["name"]: each["result"] for each in json.loads(bare_cli.run("doctor", "--json").stdout)
    }
    assert checks["registration"] == checks["doubles"] == checks["alerts"] == "ok"

    namesake = machine(fleet, "web")
    before = namesake.config_path.read_text()
    assert "A node is named web already" in join(namesake, twice, "--replace").stderr
    assert "is for server 1" in join(machine(fleet, "other"), token("--server_id=1")).stderr
    assert "add --replace" in join(admin, twice).stderr
    assert namesake.config_path.read_text() == before
    assert sorted(path.name for path in namesake.config_path.parent.iterdir()) == [
        "definitions.yml",
        "state",
    ]

    # With no config at all, and the string in the environment.
    path = fleet.folder / "new" / "definitions.yml"
    with monkeypatch.context() as patch:
        for name, value in {"JOIN": twice, "NODE": "bare", "CONFIG": str(path)}.items():
            patch.setenv(f"CICADA_{name}", value)
        assert f"Wrote {path}" in bare_cli("register_server")
    expired, revoked = token(), token()
    fleet.sql("UPDATE join_tokens SET expires_at = now() WHERE join_token_id = 3")
    bare_cli("revoke_join_token", "--join_token_id=4")
    assert [each["server_id"] for each in bare_cli.json("list_join_tokens")] == [1]
    assert " web " in bare_cli("list_join_tokens")
    for string in (twice, expired, revoked):
        assert "used up, expired or revoked" in join(machine(fleet, "late"), string).stderr
    assert join(web, twice[:-9]).returncode == 2

    old = login_of(web)
    assert "The old one is locked out" in join(namesake, token("--server_id=1")).stdout
    with pytest.raises(psycopg2.OperationalError, match="not permitted to log in"):
        query(old, "SELECT 1")
    listed = bare_cli.use(admin).json("list_servers")
    assert [(each["tags"], each["max_jobs"], each["login"]) for each in listed] == [
        (["web"], 3, "own"),
        (["web"], None, "own"),
    ]


def test_a_joined_node_does_all_of_a_nodes_work_until_it_is_revoked(bare_cli, fleet, admin):
    node = fleet.node(joined={"tags": "gpu", "task_types": "echo,polled"}, lease="20s")
    other = fleet.node("other", joined={})
    fleet.sql("INSERT INTO limits VALUES ('db', 1)")
    env, pool = json.dumps({"TOKEN": "hunter2"}), {"server_id": None, "server_tags": ["gpu"]}
    kinds = {
        "job": {"limits": ["db"]},
        "leased": {"on_lost": "rerun"},
        "any": pool,
        "each": pool | {"run_on": "all"},
        "offline": {"run_offline": 1},
    }
    for name, columns in kinds.items():
        node.add_due(name, "echo A=1 >$CICADA_RESULT_FILE; echo $TOKEN", env=env, **columns)
    other.add("step", "echo $CICADA_INPUT_A", run_after=["any"], interval_mask=None, is_enabled=1)
    agent = node.start_resident()
    for name in kinds:
        assert fleet.output(fleet.ended(name)) == b"hunter2\n"
    assert node.cicada("exec_schedule", "--schedule_id=any").stdout == "hunter2\n"
    _, gate = other.hold(limits=["db"])
    assert fleet.output(fleet.ended("step")) == b"1\n"
    for name, refusal in {"job": "Its limits are full", "step": "has no command 'step'"}.items():
        assert refusal in node.cicada("exec_schedule", f"--schedule_id={name}", status=1).stderr
    gate.open()

    for name in ("echo", "polled", "forbidden"):
        fleet.insert(name, task_type=name, interval_mask="@manual", adhoc_execute=1)
    with cicada.connect(node.joined_config_path) as client:
        task = client.poll("polled")
        task.heartbeat()
        task.finish()
        with pytest.raises(cicada.CicadaError, match="may not serve tasks of the type forbidden"):
            client.poll("forbidden")
    assert fleet.ended("polled").status == "succeeded"
    fleet.sql("UPDATE joined_logins SET task_types = '{*}' WHERE server_id = 1")
    node.start("run_worker", "sample_tasks:router", f"--include={TASKS}")
    assert b"attempt 1" in fleet.output(fleet.ended("echo"))

    # An upgrade makes the guards anew.
    fleet.sql("UPDATE cicada_schema SET routine_digests = routine_digests || '{later}'")
    assert bare_cli.use(admin)("init_db").startswith("Replaced the routines")
    node.settle()

    # A session that holds the node's rows can't keep its access, or hold the command up.
    with closing(psycopg2.connect(**fleet.settings | node.login)) as held:
        held.cursor().execute("SELECT cicada_joined.cicada_note_boot(1, 'other', 1)")
        assert "Revoked and disabled" in bare_cli("revoke_server", "--server_id=1")
        with pytest.raises(psycopg2.Error):
            held.commit()
    assert "revoked" in bare_cli("list_servers")
    assert "revoked; server 1" in bare_cli("status")
    assert (
        "not permitted to log in"
        in node.cicada("exec_schedule", "--schedule_id=job", status=1).stderr
    )
    assert agent.poll() is None


def test_a_revoked_node_gives_up_its_offline_schedules(bare_cli, fleet, admin):
    node = fleet.node(joined={})
    node.add("job", run_offline=1, is_enabled=1, interval_mask="every 1s")
    agent, copy = node.start(), Path(node.folder.path, "offline.json")
    fleet.ended("job")
    assert copy.exists()
    bare_cli.use(admin)("revoke_server", "--server_id=1")
    wait_until(lambda: not copy.exists(), "the copy to be dropped")
    agent.kill()
    refused = node.cicada("exec_schedule", "--schedule_id=job", status=1)
    assert "revoked or replaced" in refused.stderr


def test_a_session_that_began_as_its_login_was_closed_is_ended(bare_cli, cluster, fleet, admin):
    node = fleet.node(joined={})
    with closing(psycopg2.connect(**fleet.settings | node.login)) as late:
        query(cluster.admin_settings, f"ALTER ROLE {node.login['user']} NOLOGIN")
        bare_cli.use(admin)("revoke_server", "--server_id=1")
        with pytest.raises(psycopg2.OperationalError):
            late.cursor().execute("SELECT pg_sleep(30)")


def test_an_admin_lets_nodes_in_and_revokes_them_through_the_web_server(
    api_server, bare_cli, fleet, admin, monkeypatch
):
    node, secret = machine(fleet, "web"), token_for(fleet, "admin")
    root = make_certificate(fleet.folder, "root", "DNS:db.example.com")
    monkeypatch.setenv("CICADA_URL", api_server.url)
    monkeypatch.setenv("CICADA_TOKEN", secret)
    with api_server.serving(admin.config_path):
        flags = ("--host=db.example.com", f"--sslrootcert={root}")
        far = read_join_string(bare_cli("create_join_token", *flags))
        assert (far.settings["host"], far.certificate) == ("db.example.com", Path(root).read_text())
        key = root.replace(".crt", ".key")
        assert "no key in it" in bare_cli.error(2, "create_join_token", f"--sslrootcert={key}")
        node.cicada("register_server", env={"CICADA_JOIN": bare_cli("create_join_token")})
        with httpx.Client(base_url=api_server.url, trust_env=False) as web:
            web.headers["Authorization"] = f"Bearer {secret}"
            assert "revoke_server" in web.get("/servers").text
            assert "Revoke web?" in web.get("/confirm/revoke_server?server_id=1").text
            assert web.post("/api/v1/servers/1/revoke").json()["login"] == "revoked"
            assert "revoke_server" not in web.get("/servers").text


def test_runs_of_a_copy_that_was_taken_away_are_logged_and_no_later_ones(fleet):
    node, heir = fleet.node(joined={}), fleet.node("heir")
    node.add("job", run_offline=1)
    node.run_pass()
    fleet.sql("UPDATE agents SET heard_at = now() - interval '1 hour'")
    fleet.update("job", server_id=heir.server_id)
    fleet.sql("SELECT cicada_release_offline(1, '{job}')")
    run = {"schedule_id": "job", "slot": 0, "origin": "tick", "attempt": 1, "full_command": "x"}
    for run_id in ("first", "later"):
        node.run_pass()
        runs = [run | {"run_id": run_id, "start_time": "2020-01-01", "scheduled_for": "2020-01-01"}]
        upload = "SELECT cicada_joined.cicada_upload(1, '', 'job', NULL, NULL, '[]', %s)"
        assert query(fleet.settings | node.login, upload, [json.dumps(runs)]) == [(True,)]
    assert [each.schedule_log_id for each in fleet.runs()] == ["first"]


def test_the_web_server_does_what_joined_nodes_leave(bare_cli, fleet, admin):
    def troubles():
        return [each["kind"] for each in bare_cli.use(admin).json("status")["troubles"]]

    node = fleet.node(joined={})
    node.add_due("deserted", minutes_ago=30, server_id=None, server_tags=["arm"])
    with Endpoint() as endpoint:
        for each in (node, admin):
            each.config |= {"alerts": {"urls": [endpoint.url()]}, "retention": {"runs": "1d"}}
            each.write_config()
        node.run_now("false")
        fleet.sql(
            "INSERT INTO schedule_log (schedule_log_id, schedule_id, full_command, status,"
            " start_time, end_time) SELECT n, 'old', 'x', 'succeeded', t, t"
            " FROM generate_series(1, 200) n, (SELECT now() - interval '9 days') long_ago (t)"
        )
        assert fleet.skips("deserted") == endpoint.taken() == []
        assert "no_sender" in troubles()
        admin.start("serve_web", "--port=0")
        wait_until(lambda: "job" in " ".join(endpoint.titles()), "the alert")
        assert wait_until(lambda: fleet.skips("deserted"))[0].reason == "no_live_node"
        wait_until(lambda: len(fleet.runs("old")) < 200, "old runs to be deleted")
        assert "no_sender" not in troubles()


def test_over_tls_through_pgbouncer_and_after_a_restore(bare_cli, private_home):
    def run_on(node):
        node.add(name := f"job-{len(fleet.runs())}", adhoc_execute=1, server_id=node.server_id)
        node.run_pass()
        assert fleet.ended(name).status == "succeeded"

    def join(name, server_id, *flags):
        node, string = machine(fleet, name), bare_cli.use(admin)("create_join_token", *flags)
        node.server_id = server_id
        return node, bare_cli.use(node).run("register_server", f"--join={string}")

    programs, dump = find_programs(), f"{private_home}/dump"
    with local_database() as database:
        init_db(database.settings)
        allow_joining(database.admin_settings, database.settings)
        query(database.admin_settings, "CREATE ROLE pooler SUPERUSER LOGIN PASSWORD 'pw'")
        rules = "host all cicada all trust\nhost all all all scram-sha-256\n"
        port, _ = reopen_with_tls(database, "IP:127.0.0.1", rules)
        server = {"host": "127.0.0.1", "port": port, "dbname": "db_cicada"}
        fleet = Fleet(server | {"user": "cicada"}, private_home)
        admin = fleet.node("admin", register=False)
        try:
            target = server | {"user": "pooler", "password": "pw"}
            with tls_pgbouncer(target, "IP:127.0.0.1", looks_up_logins=True) as (pooled, root):
                stranger = make_certificate(private_home, "stranger", "IP:127.0.0.1")
                _, refused = join("misled", None, f"--port={pooled}", f"--sslrootcert={stranger}")
                assert "certificate verify failed" in refused.stderr
                nodes = [
                    join(f"node-{n}", n, f"--port={pooled}", f"--sslrootcert={root}")[0]
                    for n in (1, 2)
                ]
                for node in nodes:
                    assert Path(login_of(node)["sslrootcert"]).read_text() == Path(root).read_text()
                    run_on(node)
                bare_cli.use(admin)("revoke_server", "--server_id=2")
                direct = login_of(nodes[1]) | {"port": port, "sslmode": "disable"}
                with pytest.raises(psycopg2.OperationalError, match="not permitted to log in"):
                    query(direct, "SELECT 1")
                for login in (login_of(nodes[1]), login_of(nodes[0]) | {"password": "wrong"}):
                    with pytest.raises(psycopg2.OperationalError):
                        query(login, "SELECT 1")
            subprocess.run(
                [f"{programs}/pg_dump", "-Fc", "-f", dump, make_dsn(**fleet.settings)], check=True
            )
        finally:
            fleet.kill_all()

    with local_database() as database:
        restore = [f"{programs}/pg_restore", "--no-owner", "--no-acl", "--dbname"]
        subprocess.run([*restore, make_dsn(**database.settings), dump], check=True)
        told = []
        init_db(database.settings, told.append)
        assert "Run setup/joining.sql" in " ".join(told)
        allow_joining(database.admin_settings, database.settings)
        port, _ = reopen_with_tls(database, "IP:127.0.0.1", rules)
        fleet.settings["port"] = port
        try:
            for node in nodes:
                node.config["db_cicada"] = login_of(node) | {"port": port, "sslmode": "disable"}
                node.write_config()
            recover(fleet, nodes[0])
            run_on(nodes[0])
            with pytest.raises(psycopg2.OperationalError):
                query(login_of(nodes[1]), "SELECT 1")
        finally:
            fleet.kill_all()


@given(st.text(), st.text(), st.none() | st.text(), st.integers(1, 80))
def test_a_join_string_reads_back_even_if_it_was_wrapped(host, password, certificate, width):
    token = JoinString({"host": host}, "user", password, certificate)
    text = token.written()
    lines = [text[start : start + width] for start in range(0, len(text), width)]
    assert read_join_string("\ufeff" + "\r\n".join(lines) + "\n") == token
    for wrong in (text[:-4], host, token._replace(settings={"passfile": host}).written()):
        with pytest.raises(BadInputError, match="not a whole join string"):
            read_join_string(wrong)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "db_cicada:\n  user: new\n"),
        ("# Mine\nnode: {name: a}", "# Mine\nnode: {name: a}\ndb_cicada:\n  user: new\n"),
        (
            (
                "\ufeffDB_Cicada:\r\n  host: [a, b]\r\n  user: old  # x\r\n"
                "\r\n# Mine\r\nnode: {name: a}\r\n"
            ),
            "db_cicada:\n  user: new\n\n# Mine\nnode: {name: a}\n",
        ),
        ("db_cicada:\nnode: {name: a}\n", "db_cicada:\n  user: new\nnode: {name: a}\n"),
        (
            "db_cicada:\n  user: |\n    old\nnode: {name: a}\n",
            "db_cicada:\n  user: new\nnode: {name: a}\n",
        ),
        ("{node: {name: a}}", None),
    ],
)
def test_the_rest_of_a_config_stays_as_it_was(tmp_path, before, after):
    path = tmp_path / "definitions.yml"
    path.write_bytes(before.encode())
    try:
        with naming_database(str(path), {"user": "new"}):
            assert path.read_bytes() == before.encode()
    except ConfigError:
        assert after is None
    assert path.read_bytes() == (after or before).encode()
    assert list(tmp_path.iterdir()) == [path]
