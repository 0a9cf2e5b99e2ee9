import subprocess

import pytest
from psycopg2.extensions import make_dsn

from cicada.local_db.programs import find_programs
from tests.support.paths import CHECKOUT
from tests.support.postgres import query
from tests.upgrades.catalog import open_public

SCRIPT = CHECKOUT / "setup" / "db_and_user.sql"


@pytest.fixture
def admin(own_cluster):
    """The superuser's settings for a server that has never heard of Cicada."""
    query(own_cluster.admin_settings, "DROP DATABASE db_cicada")
    query(own_cluster.admin_settings, "DROP ROLE cicada")
    return own_cluster.admin_settings


def run_script(settings, *options):
    result = subprocess.run(
        [f"{find_programs()}/psql", "--no-psqlrc", *options, make_dsn(**settings)],
        input=SCRIPT.read_text(),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def stored_password(admin):
    return query(admin, "SELECT rolpassword FROM pg_authid WHERE rolname = 'cicada'")[0][0]


def test_it_makes_an_ordinary_role_with_no_password(admin):
    assert r"\password cicada" in run_script(admin)
    assert stored_password(admin) is None
    assert query(
        admin,
        """SELECT rolname, rolsuper OR rolcreatedb OR rolcreaterole, pg_encoding_to_char(encoding)
           FROM pg_database JOIN pg_roles ON pg_roles.oid = datdba WHERE datname = 'db_cicada'""",
    ) == [("cicada", False, "UTF8")]


def test_repeating_it_keeps_the_password_and_the_data(admin, own_cluster):
    assert "hunter2" not in run_script(admin, "-v", "password=hunter2 'é' \\ :x")
    password = stored_password(admin)
    query(own_cluster.settings, "CREATE TABLE kept AS SELECT 1")
    run_script(admin)
    assert stored_password(admin) == password is not None
    assert query(own_cluster.settings, "TABLE kept") == [(1,)]


def test_a_hosted_services_administrator_can_run_it(admin, own_cluster):
    query(admin, "CREATE ROLE hosted LOGIN CREATEDB CREATEROLE")
    for _ in range(2):
        run_script(admin | {"user": "hosted"}, "-v", "password=secret")
    query(own_cluster.settings, "CREATE TABLE allowed ()")


def test_it_closes_public_where_the_owner_could_not(admin, own_cluster):
    run_script(admin)
    open_public(admin | {"dbname": "db_cicada"})
    run_script(admin)
    may_create = "SELECT has_schema_privilege(%s, 'public', 'CREATE')"
    assert query(own_cluster.settings, may_create, ["public"]) == [(False,)]
    assert query(own_cluster.settings, may_create, ["cicada"]) == [(True,)]
