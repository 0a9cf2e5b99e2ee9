"""One release's routines over another's. Each test's releases add a file to the real routines."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cicada.store import schema
from cicada.store.connection import statements
from cicada.store.upgrade.routines import statements_in
from tests.support.postgres import query
from tests.upgrades.catalog import rights_in, schema_in

FUNCTION = "CREATE OR REPLACE FUNCTION"
VIEW = "CREATE OR REPLACE VIEW"
FIRST = f"""
    {FUNCTION} cicada_n(a int) RETURNS int LANGUAGE sql STABLE AS 'SELECT a';
    {FUNCTION} cicada_text(a int) RETURNS int LANGUAGE sql AS 'SELECT a';
    {FUNCTION} cicada_gone() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$;
    CREATE TRIGGER gone BEFORE UPDATE ON servers FOR EACH ROW EXECUTE FUNCTION cicada_gone();
    {VIEW} shown AS SELECT cicada_n(1) AS a, 2 AS b;
    {VIEW} withdrawn AS SELECT a FROM shown;
    {FUNCTION} cicada_rows() RETURNS SETOF shown LANGUAGE sql STABLE AS 'TABLE shown';
"""
SECOND = f"""
    {FUNCTION} cicada_n(a int, b int = 10) RETURNS int LANGUAGE sql STABLE AS 'SELECT a * b';
    {FUNCTION} cicada_text(a int) RETURNS text LANGUAGE sql STABLE AS 'SELECT a::text';
    {VIEW} shown AS SELECT 3 AS c, cicada_n(1) AS a;
    {FUNCTION} cicada_rows() RETURNS SETOF shown LANGUAGE sql STABLE AS 'TABLE shown';
"""


@pytest.fixture
def become(monkeypatch, tmp_path):
    """Makes this process a release with more routines."""
    folder = tmp_path / "store"
    shutil.copytree(statements.FOLDER, folder)
    ours = schema.ROUTINE_FILES
    for module in (statements, schema):
        monkeypatch.setattr(module, "FOLDER", str(folder))

    def become(text, release=schema.__version__):
        Path(folder, "routines", "more.sql").write_text(text)
        monkeypatch.setattr(schema, "ROUTINE_FILES", ["routines/more.sql", *ours])
        monkeypatch.setattr(schema, "__version__", release)
        schema.routines_digest.cache_clear()

    yield become
    schema.routines_digest.cache_clear()


@pytest.fixture
def analyst(cluster, fleet):
    name = f"analyst_{fleet.settings['dbname']}"
    query(cluster.admin_settings, f"CREATE ROLE {name}")
    return name


def test_every_routine_is_on_record(fleet):
    made = fleet.sql(
        "SELECT 'function', proname::text FROM pg_proc WHERE pronamespace = 'public'::regnamespace"
        " UNION SELECT 'view', viewname FROM pg_views WHERE schemaname = 'public'"
    )
    assert set(made) == set(fleet.sql("SELECT kind, name FROM cicada_routines"))
    tables = fleet.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    assert {name for (name,) in tables} <= set(schema.table_names())


def test_what_was_changed_or_removed_leaves_no_trace(cli, fleet, become, empty_database):
    for text in (FIRST, SECOND):
        become(text)
        assert "older than this Cicada's. Run: cicada init_db" in cli.error(1, "list_servers")
        assert cli("init_db").startswith("Replaced the routines")
        assert cli("init_db").startswith("The schema is up to date")
    cli.use(fleet.node(register=False, database=empty_database))("init_db")
    assert schema_in(fleet.settings) == schema_in(empty_database)
    assert rights_in(fleet.settings) == rights_in(empty_database)


def test_users_objects_and_grants_survive(cli, fleet, become, analyst, as_superuser):
    become(FIRST)
    cli("init_db")
    fleet.sql(f"""
        CREATE FUNCTION cicada_mine() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER mine BEFORE UPDATE ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_mine();
        CREATE VIEW my_changes AS TABLE change_history;
        CREATE VIEW mine WITH (security_barrier) AS SELECT a, cicada_n(2) AS n FROM shown;
        CREATE VIEW over_mine AS TABLE mine;
        GRANT SELECT ON mine, change_history TO {analyst};
        GRANT SELECT (a, b) ON shown TO {analyst};
        GRANT EXECUTE ON FUNCTION cicada_text TO {analyst};
    """)
    mine = {line for line in schema_in(fleet.settings) if "mine" in line}
    become(SECOND)
    assert "Kept" not in cli("init_db")
    assert {line for line in schema_in(fleet.settings) if "mine" in line} == mine
    assert fleet.sql("TABLE over_mine") == [(10, 20)]
    assert fleet.sql("TABLE my_changes") == fleet.sql("TABLE change_history")
    assert not fleet.value("SELECT prosecdef FROM pg_proc WHERE proname = 'cicada_mine'")
    granted = {line.split()[0] for line in rights_in(fleet.settings) if analyst in line}
    assert granted == {"mine", "change_history", "shown.a", "cicada_text(integer)"}


@pytest.mark.parametrize(
    "creation",
    [
        "CREATE VIEW mine AS SELECT b - 1 FROM shown",
        "CREATE VIEW mine AS TABLE withdrawn",
        "CREATE MATERIALIZED VIEW mine AS SELECT a FROM shown",
        """CREATE VIEW mine AS SELECT a FROM shown; ALTER VIEW mine OWNER TO {0};
           GRANT SELECT ON shown TO {0}; GRANT SELECT ON mine TO cicada""",
    ],
)
def test_a_routine_stays_for_a_view_that_cannot_be_moved(
    cli, fleet, become, analyst, as_superuser, creation
):
    become(FIRST)
    cli("init_db")
    admin = as_superuser(fleet.settings)
    query(admin, "SET ROLE cicada;" * ("OWNER" not in creation) + creation.format(analyst))
    become(SECOND)
    for _ in range(2):
        assert "view mine. Change or drop that" in cli("init_db")
    assert fleet.sql("TABLE mine") == [(1,)]
    assert fleet.sql("TABLE shown") == [(3, 10)]
    query(admin, f"DROP {creation.split(' AS ')[0].removeprefix('CREATE ')}")
    assert cli("init_db").startswith("The schema is up to date")
    assert fleet.sql("SELECT * FROM cicada_routines WHERE is_retired") == []


def test_a_users_view_is_not_replaced_by_one_of_ours(cli, fleet, become):
    fleet.sql("CREATE VIEW shown AS SELECT 7 AS a")
    become(FIRST)
    assert "needs the name of your view shown" in cli.error(1, "init_db")
    assert fleet.sql("TABLE shown") == [(7,)]


def test_a_newer_releases_routines_stay(cli, fleet, become):
    become(FIRST, "98.10.0")
    cli("init_db")
    before = schema_in(fleet.settings)
    become(SECOND, "98.9.0")
    assert cli("init_db").startswith("The schema is up to date")
    assert cli.json("list_servers")
    assert schema_in(fleet.settings) == before


def test_an_earlier_checkout_of_a_release_works_with_a_later_ones_routines(cli, node, become):
    become(FIRST)
    cli("init_db")
    assert node.run_now().status == "succeeded"  # By the real code, which has neither.
    become("")
    assert cli("init_db").startswith("Replaced the routines")
    become(FIRST)
    assert "Run: cicada init_db" in cli.error(1, "list_servers")


def test_a_pass_starts_nothing_on_older_routines(fleet, node):
    node.add("job", adhoc_execute=1)
    fleet.sql("UPDATE cicada_schema SET routine_digests = '{earlier}'")
    assert "Run: cicada init_db" in node.cicada("exec_server_schedules", status=1).stderr
    assert fleet.runs() == []


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TRIGGER stamp ON schedules",
        "DROP VIEW change_history",
        "UPDATE pg_proc SET prosrc = prosrc || ' ' WHERE proname = 'cicada_grant'",
    ],
)
def test_a_routine_that_was_damaged_is_put_back(cli, fleet, as_superuser, damage):
    before = schema_in(fleet.settings)
    query(as_superuser(fleet.settings), damage)
    assert cli("init_db").startswith("Replaced the routines")
    assert schema_in(fleet.settings) == before


PARTS = [" a", "';'", "'it''s;'", '";"', "-- it's;\n", "/* ; */", " $$;'$$", " $a$;$$;$a$", " $1"]


@given(st.lists(st.lists(st.sampled_from(PARTS)).map(lambda parts: "".join(parts) + ";")))
def test_a_script_is_split_only_between_statements(wanted):
    assert statements_in("".join(wanted)) == wanted
