"""What set-up does about `public`, and about sequences that a copy left behind."""

import subprocess
from pathlib import Path

import pytest
from psycopg2.extensions import make_dsn

from cicada.local_db.programs import find_programs
from tests.adoption.conftest import old_fleet  # noqa: F401
from tests.support.postgres import query
from tests.upgrades.catalog import open_public, rights_in

SETUP = Path(__file__).parents[2] / "setup"
CLOSING = "GRANT CREATE ON SCHEMA public TO cicada; REVOKE CREATE ON SCHEMA public FROM PUBLIC;"


def is_open(settings):
    return query(settings, "SELECT has_schema_privilege('public', 'public', 'CREATE')")[0][0]


def psql(settings, script):
    command = [f"{find_programs()}/psql", "-Xq", "--set=ON_ERROR_STOP=1", make_dsn(**settings)]
    return subprocess.run(
        [*command, "-f", SETUP / script], check=True, capture_output=True, text=True
    )


def test_an_owner_who_cannot_close_public_is_told_what_to_run(
    bare_cli, fleet, empty_database, as_superuser
):
    open_public(as_superuser(empty_database))
    cli = bare_cli.use(fleet.node(register=False, database=empty_database))
    for _ in range(2):
        assert cli.error(1, "init_db").endswith(CLOSING)
    assert cli.json("list_servers") == []
    query(as_superuser(empty_database), CLOSING)
    assert cli("init_db").startswith("The schema is up to date")
    assert rights_in(empty_database) == rights_in(fleet.settings)


@pytest.mark.parametrize("who", ["superuser", "owner of public"])
def test_whoever_can_closes_public(cli, fleet, as_superuser, who):
    before, admin = rights_in(fleet.settings), as_superuser(fleet.settings)
    open_public(admin)
    fleet.sql("UPDATE cicada_schema SET routine_digests = '{}'; DROP FUNCTION cicada_grant")
    if who == "superuser":
        cli.use(fleet.node(register=False, database=admin))
    else:
        query(admin, "ALTER SCHEMA public OWNER TO cicada")
    assert "Revoked CREATE on the schema public from PUBLIC." in cli("init_db")
    assert rights_in(fleet.settings) == before  # So the superuser owns nothing.
    fleet.sql("CREATE TABLE allowed ()")


def test_the_scripts_close_public_or_say_how(empty_database, as_superuser):
    open_public(as_superuser(empty_database))
    assert CLOSING in psql(empty_database, "schema.sql").stderr
    psql(as_superuser(empty_database), "roles.sql")
    assert not is_open(empty_database)


def test_adoption_waits_until_public_is_closed(bare_cli, old_fleet, as_superuser):  # noqa: F811
    cli = bare_cli.use(old_fleet.node(register=False))
    open_public(as_superuser(old_fleet.settings))
    refused = cli.run("init_db", "--commit")
    assert (refused.returncode, CLOSING in refused.stdout) == (1, True)
    assert old_fleet.value("SELECT to_regclass('cicada_schema')") is None
    query(as_superuser(old_fleet.settings), "ALTER SCHEMA public OWNER TO cicada")
    assert "Adopted it" in cli("init_db", "--commit")
    assert not is_open(old_fleet.settings)


def test_a_login_that_may_create_nothing_is_told_the_grant(
    bare_cli, fleet, empty_database, as_superuser
):
    open_public(as_superuser(empty_database))
    query(as_superuser(empty_database), "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    cli = bare_cli.use(fleet.node(register=False, database=empty_database))
    assert cli.error(1, "init_db").endswith("GRANT USAGE, CREATE ON SCHEMA public TO cicada;")


def test_a_role_that_the_server_lacks_is_named(cli, fleet):
    fleet.sql("UPDATE cicada_schema SET roles = '{cicada_absent}'")
    assert "cicada_absent had rights here" in cli("init_db")


def test_numbers_of_deleted_rows_are_not_given_again(cli, fleet, node):
    gone = fleet.node("gone").server_id
    cli("delete_server", f"--server_id={gone}")
    fleet.sql("INSERT INTO alert_channels (channel_key, label, sent_through) VALUES ('k', 'l', 70)")
    fleet.sql("ALTER SEQUENCE servers_server_id_seq RESTART")
    fleet.sql("CREATE TABLE mine (id serial); INSERT INTO mine VALUES (9)")
    assert cli("init_db").startswith("Moved alerts_alert_id_seq and servers_server_id_seq past")
    assert fleet.node("new").server_id == gone + 1
    assert fleet.value("SELECT nextval('alerts_alert_id_seq')") == 71
    assert cli("init_db").startswith("The schema is up to date")
