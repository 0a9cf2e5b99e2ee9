"""What no front end lets an edit do: cut a command in half, lose a secret, or cross a source."""

# ruff: noqa: F811

import json

import pytest

import cicada
from cicada.core.errors import InvalidScheduleError, NotFoundError
from cicada.core.schedule.fields import Schedule
from cicada.core.schedule.shell_syntax import shell_needs
from cicada.operations.schedules.edits import FleetFacts, change
from cicada.store.connection.statements import read_sql
from tests.core.schedule.test_shell_syntax import random_lines
from tests.operations.files.test_apply_command import JOB, file, ids  # noqa: F401
from tests.web.conftest import admin, app, client_for  # noqa: F401

UPSERT = "upsert_schedule", "--schedule_id=job"
API = "/api/v1/schedules/job"
HALF = "echo dump && upload"


@pytest.fixture
def client(node):
    with cicada.connect(node.config_path) as connected:
        yield connected


@pytest.fixture(params=["cli", "yaml", "python", "api", "page"])
def edit(request, cli, client, admin, file):
    """Sets fields of `job` by one front end, and returns its refusal or None."""

    def by_cli(*arguments):
        return cli.run(*arguments).stderr or None

    def set_fields(**fields):
        pairs = [f"{name}={value}" for name, value in fields.get("env", {}).items()]
        match request.param:
            case "cli":
                flags = [f"--{name}={value}" for name, value in fields.items() if name != "env"]
                return by_cli(*UPSERT, *flags, *(f"--env={each}" for each in pairs))
            case "yaml":
                stored = client.get("job")
                kept = {name: getattr(stored, name) for name in ("exec_command", "shell")}
                return by_cli("apply_schedules", file(job=JOB | kept | fields), "--commit")
            case "python":
                try:
                    client.upsert("job", **fields)
                except InvalidScheduleError as error:
                    return str(error)
                return None
            case "api":
                return admin.patch(API, json=fields).json().get("error")
        version = admin.get(API).headers["etag"].strip('"')
        form = fields | ({"env": "\r\n".join(pairs)} if pairs else {})
        answer = admin.post(f"/edit?schedule_id=job&version={version}", data=form)
        return answer.text if answer.is_error else None

    return set_fields


def test_half_a_command_is_refused_unless_it_is_stored_already(edit, fleet, node):
    node.add("job", exec_command="echo")
    for fields in ({"exec_command": HALF}, {"parameters": "> log"}, {"exec_command": "A=1 run"}):
        assert "set shell to /bin/sh" in edit(**fields).lower()
    assert fleet.schedule("job").exec_command == "echo"
    assert edit(exec_command="echo '&&'") is None
    assert edit(exec_command=HALF, shell="/bin/sh") is None
    assert "quote it" in edit(shell="")
    assert fleet.schedule("job").shell == "/bin/sh"

    fleet.update("job", shell=None)
    assert edit(exec_command=HALF, retries="2") is None
    assert fleet.schedule("job").retries == 2
    assert "quote it" in edit(exec_command=f"{HALF} more")


def test_half_a_command_is_refused_for_a_new_schedule_or_one_run(cli, client, admin, node, file):
    half = JOB | {"exec_command": HALF}
    assert "'&&'" in cli.error(2, *UPSERT, "--interval_mask=@daily", f"--exec_command={HALF}")
    assert "line 4" in cli.error(2, "apply_schedules", file(job=half), "--check")
    with pytest.raises(InvalidScheduleError, match=r"'b'.*&&"):
        client.add_many([JOB | {"schedule_id": "a"}, half | {"schedule_id": "b"}])
    node.add("job", parameters="a > b")
    assert "adhoc_parameters: " in cli.error(2, *UPSERT, "--adhoc_parameters=a | b")
    assert "'|'" in cli.error(2, "run_schedule", "--schedule_id=job", "--parameters=a | b")
    assert admin.post(f"{API}/run", json={"parameters": "a | b"}).is_client_error
    assert node.fleet.waiting("job") == []
    client.run_now("job", parameters="a > b")
    assert len(node.fleet.waiting("job")) == 1


def test_a_stored_half_command_runs_and_is_listed_and_comes_back(cli, admin, fleet, node):
    node.add("job", exec_command=HALF, parameters=None, adhoc_execute=1)
    node.add("fine", exec_command=HALF, shell="/bin/sh")
    node.run_pass()
    assert fleet.output(fleet.ended("job")) == b"dump && upload\n"
    assert "1 in need of a shell" in cli("status")
    assert [each["schedule_id"] for each in cli.json("status")["needs_shell"]] == ["job"]
    assert "'&&' is only an argument" in cli("show_schedule", "--schedule_id=job")
    assert cli.json("show_schedule", "--schedule_id=job")["problem"] is None
    for path in ("/", "/schedules/job", API):
        assert "is only an argument" in admin.get(path).text

    cli(*UPSERT, "--shell=/bin/sh")
    assert cli.json("status")["counts"]["needs_shell"] == 0
    cli("revert_change", f"--change_id={fleet.value('SELECT max(change_id) FROM changes')}")
    assert cli.json("status")["counts"]["needs_shell"] == 1


def test_status_misses_no_command_that_needs_a_shell(cli, fleet, node):
    lines = [line for line, _ in random_lines(1_500)]
    rows = [
        {"schedule_id": str(n), "exec_command": "run", "parameters": "x"}
        | {("exec_command", "parameters", "adhoc_parameters")[n % 3]: line}
        for n, line in enumerate(lines)
    ]
    columns = "schedule_id, exec_command, parameters, adhoc_parameters"
    fleet.sql(
        f"INSERT INTO schedules ({columns}, server_id, interval_mask)"
        f" SELECT {columns}, 1, '@yearly' FROM json_populate_recordset(NULL::schedules, %s)",
        json.dumps(rows),
    )
    expected = {row["schedule_id"] for row in rows if shell_needs(Schedule(**row))}
    assert 100 < len(expected) < len(rows)
    assert {each["schedule_id"] for each in cli.json("status")["needs_shell"]} == expected


def test_the_placeholder_keeps_a_value(edit, fleet, node):
    node.add("job", env='{"TOKEN": "hunter2", "OLD": "1"}')
    assert edit(env={"TOKEN": "***", "NEW": "2"}) is None
    assert "nothing is stored for OTHER" in edit(env={"OTHER": "***"})
    assert fleet.schedule("job").env == {"TOKEN": "hunter2", "NEW": "2"}


def test_the_placeholder_is_never_stored(cli, client, fleet, file):
    client.add("job", **JOB, env={"TOKEN": "hunter2"})
    (listed,) = client.list()
    assert client.upsert("job", env={**listed.env, "Y": "2"}).env == {"TOKEN": "hunter2", "Y": "2"}
    with pytest.raises(InvalidScheduleError, match="nothing is stored for TOKEN"):
        client.add_many([JOB | {"schedule_id": "copy", "env": listed.env}])
    path = file(job=JOB | {"env": {"TOKEN": "***", "Y": "***"}})
    assert "No faults" in cli("apply_schedules", path, "--check")
    assert "No changes" in cli("apply_schedules", path, "--commit")
    assert ids(fleet) == ["job"]


def test_a_role_that_can_not_read_a_secret_does_not_overwrite_it(fleet):
    setting = FleetFacts(fleet.now(), {}, may_read_env=False)
    seen = Schedule(schedule_id="job", server_tags=("a",), env={"TOKEN": "***"}, **JOB)
    assert change(setting, seen, {"env": seen.env}).values == {}
    with pytest.raises(InvalidScheduleError, match="may not read"):
        change(setting, seen, {"env": seen.env | {"Y": "2"}})


def test_a_named_source_keeps_its_schedules(cli, fleet, file):
    cli("apply_schedules", file(a=JOB, b=JOB), "--source=billing", "--commit")
    assert "No changes" in cli("apply_schedules", file(a=JOB), "--source=web", "--commit")
    other = JOB | {"exec_command": "false"}
    theirs = file("web.yml", new=JOB, a=other, b=other)
    for flags in (["--source=web"], ["--source=web", "--commit"], ["--commit"]):
        refusal = cli.error(2, "apply_schedules", theirs, *flags)
        assert all(each in refusal for each in ("'a'", "'b'", "'billing'", "--adopt"))
    assert (ids(fleet), fleet.schedule("a").exec_command) == (["a", "b"], "true")

    cli("apply_schedules", theirs, "--source=web", "--adopt", "--commit")
    assert fleet.schedule("a").exec_command == "false"
    assert "'web'" in cli.error(2, "apply_schedules", file(a=JOB), "--source=billing")


def test_a_file_that_moves_still_applies(cli, fleet, file):
    cli("apply_schedules", file(a=JOB), "--commit")
    cli("apply_schedules", file("moved.yml", a=JOB | {"retries": 1}), "--commit")
    assert fleet.schedule("a").retries == 1


def test_an_upgrade_tells_named_sources_from_paths(fleet, node):
    sources = {"jobs": True, "https://git/x": True, "git@host:/x": True, "ci-1:/srv/a.yml": False}
    for number, source in enumerate(sources):
        node.add(str(number))
        fleet.sql("INSERT INTO schedule_sources VALUES (%s, %s)", str(number), source)
    fleet.sql("ALTER TABLE schedule_sources DROP is_named; DROP TABLE adopted_masks")
    fleet.sql(read_sql("migrations/0015_named_sources_and_adopted_masks.sql"))
    assert dict(fleet.sql("SELECT source, is_named FROM schedule_sources")) == sources


def test_deleting_if_it_exists(cli, client, admin, fleet, node):
    for name in ("a", "b", "job"):
        node.add(name)
    for printed, existed in (("Deleted a.\n", True), ("There is no a.\n", False)):
        assert cli("delete_schedule", "--schedule_id=a", "--if_exists") == printed
        assert client.delete("b", if_exists=True) is existed
        assert admin.delete(API, params={"if_exists": True}).status_code == 204
        assert ids(fleet) == []
    cli.error(1, "delete_schedule", "--schedule_id=a")
    assert admin.delete(API).status_code == 404
    with pytest.raises(NotFoundError):
        client.delete("b")


def test_explain_schedule_tells_of_a_command_that_needs_a_shell(cli, node):
    node.add("job", exec_command="echo dump && upload", parameters=None)
    assert "&&" in " ".join(cli.json("explain_schedule", "--schedule_id=job")["evidence"])
