"""What a team's token does, where the walk can't tell right from wrong."""

import pytest

import cicada
from cicada.alerts.channels import channels_of
from cicada.alerts.messages import as_told_to, is_wanted
from cicada.config import load_config
from cicada.core.errors import (
    AlreadyExistsError,
    BadInputError,
    NotAllowedError,
    NotFoundError,
    NotSignedInError,
)
from cicada.operations.fleet import Caller, Fleet
from cicada.operations.runs.output import WithdrawnError
from cicada.operations.setup.database import init_db
from tests.support.pgbouncer import pgbouncer

JOB = {"interval_mask": "@daily", "exec_command": "true", "is_enabled": 1}


def fail(fleet, owner, schedule_id):
    (run_id,) = owner.run_schedule(schedule_id).run_ids
    fleet.sql("SELECT cicada_begin(%s::varchar[], 1, NULL, 'boot', 1)", [run_id])
    fleet.sql(
        "DELETE FROM active_runs WHERE run_id = %s;"
        "UPDATE schedule_log SET end_time = now(), returncode = 1 WHERE schedule_log_id = %s;"
        "SELECT cicada_take_alert_news()",
        *[run_id] * 2,
    )
    return run_id


def test_a_team_applies_files_and_cannot_leave_itself(fleet, node, owner, billing, tmp_path):
    def apply(text):
        path = tmp_path / "jobs.yml"
        path.write_text(text)
        files = owner.read_schedule_files([str(path)], "repo")
        return billing.apply_schedules(files, commit=True, prune=True)

    owner.upsert_limit("db", 1)
    text = (
        "limits: {db: 1}\nschedules: {a: {interval_mask: '@daily', exec_command: id, limits: [db]}}"
    )
    assert len(apply(text).edits) == 1
    assert not apply(text).edits
    with pytest.raises(NotAllowedError, match="limit needs a role in the whole fleet"):
        apply(text.replace("db: 1", "db: 2"))

    files = owner.read_schedule_files([str(tmp_path / "jobs.yml")], "repo")
    with pytest.raises(BadInputError, match="belongs to the team billing"):
        owner.apply_schedules(files, commit=True)

    billing.edit_schedule("a", {"team": "", "limits": "", "retries": ""})
    assert (fleet.schedule("a").team, fleet.schedule("a").limits) == ("billing", None)
    for name in ("web", "typo"):
        with pytest.raises(BadInputError, match=f"no team is named '{name}'"):
            billing.edit_schedule("a", {"team": name})

    (tmp_path / "jobs.yml").write_text(text.replace("exec_command", "team: '', exec_command"))
    owner.apply_schedules(
        owner.read_schedule_files([str(tmp_path / "jobs.yml")], "repo"), commit=True
    )
    assert fleet.schedule("a").team is None


def test_the_fleets_secret_defaults_do_not_reach_a_team(fleet, node, owner):
    node.config["defaults"] = {"env": {"KEY": "hunter2"}, "retries": 2}
    node.write_config()
    with Fleet(load_config(str(node.config_path))) as login:
        login.on_behalf_of(Caller("bill", "admin", "billing")).create_schedule("a", JOB)
    assert (fleet.schedule("a").env, fleet.schedule("a").retries) == (None, 2)


def test_history_keeps_its_team_when_an_id_passes_on(fleet, owner, billing, web):
    billing.create_schedule("job", JOB | {"env": {"KEY": "hunter2"}})
    with pytest.raises(AlreadyExistsError, match="not available"):
        web.upsert_schedule("job", JOB)
    run_id = fail(fleet, owner, "job")
    (going,) = billing.run_schedule("job").run_ids
    fleet.sql("SELECT cicada_begin(%s::varchar[], 1, NULL, 'boot', 1)", [going])
    billing.delete_schedule("job")
    with pytest.raises(BadInputError, match="not available"):
        web.create_schedule("job", JOB)
    fleet.sql("DELETE FROM active_runs")
    web.create_schedule("job", JOB)

    # A node that was offline reports a run of the old schedule only now.
    result = '[{"schedule_log_id": "late", "schedule_id": "job", "team": "billing", "attempt": 1,'
    result += '"full_command": "true", "status": "succeeded", "start_time": "now"}]'
    fleet.sql("SELECT cicada_finish(1, %s, '{}', '{}', '{}')", result)

    assert {run.schedule_log_id for run in billing.list_runs().items} == {run_id, going, "late"}
    assert web.list_runs().items == web.last_results() == web.list_alerts(None, 9) == []
    assert [each.action for each in web.list_changes(show_env=True).items] == ["created"]
    assert [each.run_id for each in billing.list_alerts(None, 9)] == [run_id]


def test_a_pipeline_across_teams_is_the_fleets_to_make(fleet, owner, billing, web):
    web.create_schedule("export", JOB)
    billing.create_schedule("other", JOB)
    step = {"run_after": "export", "exec_command": "true", "is_enabled": 1}
    with pytest.raises(BadInputError, match="no schedule has the id 'export'"):
        billing.create_schedule("import", step)
    owner.create_schedule("import", step | {"team": "billing"})
    run_id = fail(fleet, owner, "export")

    billing.edit_schedule("import", {"run_after": "export,other", "retries": 1})
    seen = [
        *(billing.show_pipeline("import"), billing.explain_schedule("import")),
        *(billing.show_schedule("import"), billing.forecast(), billing.list_troubles()),
        *(billing.export_schedules(), billing.run_schedule("import")),
    ]
    assert run_id not in repr(seen)
    seen = [web.show_pipeline("export"), web.list_troubles(), web.show_schedule("export")]
    assert "import" not in repr([*seen, web.retry_run(run_id), web.explain_schedule("export")])
    with pytest.raises(BadInputError, match="a step outside the team"):
        web.delete_schedule("export")


def test_a_wait_for_another_teams_run_is_explained_without_it(fleet, owner, billing, web):
    owner.upsert_limit("db", 1)
    web.create_schedule("hog", JOB | {"limits": "db"})
    billing.create_schedule("job", JOB | {"limits": "db"})
    fleet.sql(
        "SELECT cicada_begin(%s::varchar[], 1, NULL, 'boot', 1)", web.run_schedule("hog").run_ids
    )
    billing.run_schedule("job")
    assert [run.waits_for for run in billing.get_limit("db").waiting] == ["limit"]
    answer = repr(billing.explain_schedule("job"))
    assert "outside the team" in answer
    assert "hog" not in answer


def test_alerts_are_routed_and_muted_by_team(fleet, node, owner, billing, web):
    billing.create_schedule("invoice", JOB)
    web.create_schedule("site", JOB)
    billing.mute_alerts("1h")
    fail(fleet, owner, "invoice")
    fail(fleet, owner, "site")
    fleet.sql("UPDATE agents SET last_seen = now() - interval '1 hour'")
    fleet.sql("SELECT cicada_look_for_troubles()")
    alerts = [row[0] for row in fleet.sql("SELECT to_json(a) FROM alerts a ORDER BY alert_id")]

    def told(team):
        node.config["alerts"] = {"routes": [{"teams": [team], "urls": ["json://localhost"]}]}
        node.write_config()
        (channel,) = channels_of(load_config(str(node.config_path)).alerts, {})
        wanted = [as_told_to(channel, each) for each in alerts if is_wanted(channel, each)]
        return [(each["event"], each["schedule_ids"]) for each in wanted]

    assert told("web") == [("failed", ["site"]), ("node_silent", ["site"])]
    assert told("billing") == [("node_silent", ["invoice"])]


def test_a_teams_tokens_end_with_it(cli, owner):
    cli("upsert_team", "--name=data", "--description=Warehouse")
    token = cli("create_token", "--name=ci", "--role=admin", "--team=data").strip()
    assert cli.json("list_teams")[1]["description"] == "Warehouse"
    assert "1 to 64" in cli.error(2, "create_token", "--name=all", "--role=admin", "--team=")
    member = owner.on_behalf_of(owner.caller_with_token(token))
    assert owner.caller_with_token(member.create_token("more", "viewer")).team == "data"
    with pytest.raises(NotFoundError):
        member.create_token("other", "viewer", team="web")
    cli("delete_team", "--name=data")
    with pytest.raises(NotAllowedError, match="No team is named"):
        member.list_schedules()
    cli("upsert_team", "--name=data")
    with pytest.raises(NotSignedInError):
        owner.caller_with_token(token)


def test_init_db_makes_the_fence_again(fleet, owner, billing):
    billing.create_schedule("job", JOB)
    fleet.sql("UPDATE cicada_schema SET catalog_checksum = ''")
    fleet.sql("DROP VIEW cicada_team.schedule_definitions CASCADE")
    init_db(fleet.settings)
    assert billing.get_definition("job").team == "billing"
    told = []
    init_db(fleet.settings, told.append)
    assert not told


def test_a_pooler_passes_no_team_on_to_the_next_client(fleet, node, owner, api_server):
    tokens = {
        team: owner.create_token(f"of-{team}", "admin", team=team)
        for team in ("billing", "web", None)
    }
    with pgbouncer(fleet.settings) as pooled:
        node.config["db_cicada"] = pooled
        node.write_config()
        with api_server.serving(node.config_path):
            clients = {
                team: cicada.connect(api_server.url, token=each) for team, each in tokens.items()
            }
            for team, client in clients.items():
                client.add(f"of-{team}", **JOB)
            for team in ("web", None, "billing", None, "web"):
                seen = [each.team for each in clients[team].list()]
                assert seen == [team] if team else len(seen) == 3


def test_a_team_is_told_that_the_run_it_follows_was_withdrawn(billing):
    billing.upsert_schedule("job", JOB)
    (run_id,) = billing.run_schedule("job").run_ids
    billing.abort_run(run_id)
    with pytest.raises(WithdrawnError):
        billing.follow_attempts(run_id, print)
