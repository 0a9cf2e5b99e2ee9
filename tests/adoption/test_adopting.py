"""`init_db` on a database of Wise's Cicada."""

from datetime import UTC, datetime

import pytest

from tests.store.test_schema import CATALOGUE
from tests.support.postgres import query

LOG = (
    "INSERT INTO {} (schedule_log_id, auto_update_time, server_id, schedule_id, full_command,"
    " start_time, end_time, returncode, error_detail)"
    " VALUES (%s, '2020-01-01', 1, %s, 'true', %s, %s, %s, %s)"
)


def log(fleet, run_id, start, end=None, code=None, detail=None, *, of="job", table="schedule_log"):
    fleet.sql(LOG.format(table), run_id, of, start, end, code, detail)


def catalogue(settings):
    """Less the order of columns, since versions differ in where smart_interval_mask is."""
    lines = query(settings, CATALOGUE.replace("ordinal_position, ", ""))
    return {
        " ".join(sorted(line.replace(",", "").split()))
        if line.startswith("CREATE TRIGGER")
        else line
        for (line,) in lines
        if "FUNCTION public.uuid_" not in line
    }


def test_without_commit_it_only_prints(wise_fleet, one, cli):
    one.add("job", interval_mask="0 0 */2 * 1")
    printed = cli("init_db")
    assert "2 servers, 1 schedule and 0 log rows" in printed
    assert "job: interval_mask '0 0 */2 * 1' becomes '0 0 1-31/2 * 1'" in printed
    assert "cicada init_db --commit" in printed
    assert wise_fleet.value("SELECT to_regclass('cicada_schema')") is None
    assert wise_fleet.schedule("job").interval_mask == "0 0 */2 * 1"


@pytest.mark.parametrize("version", ["old_fleet", "wise_fleet"])
def test_an_adopted_schema_is_a_fresh_one(request, version, cli, fleet):
    theirs = request.getfixturevalue(version)
    assert "Adopted it" in cli("init_db", "--commit")
    adopted, fresh = catalogue(theirs.settings), catalogue(fleet.settings)
    assert fresh - adopted == set()
    (left_for_users_tables,) = adopted - fresh
    assert "set_auto_update_time" in left_for_users_tables
    assert "up to date" in cli("init_db", "--commit")


def test_rows_and_instants_are_kept(wise_fleet, one, cli):
    fleet = wise_fleet
    fleet.sql(f"ALTER DATABASE {fleet.settings['dbname']} SET timezone = 'America/New_York'")
    one.add("job", interval_mask="0 0 * * FRI-SUN", first_run_date="2020-01-01 12:00")
    log(fleet, "a", "2020-07-01 12:00", "2020-07-01 12:01", 0)
    log(fleet, "b", "2020-07-02 12:00", "2020-07-02 12:01", -15, "Cicada abort_running")
    log(fleet, "c", "2020-07-03 12:00")
    log(fleet, "d", "2019-01-01", "2019-01-02", 3, table="schedule_log_historical")
    fleet.sql(
        "INSERT INTO snapshots (snapshot_timestamp) VALUES ('2020-01-01 12:00');"
        "INSERT INTO schedule_backups VALUES ('job', 1, 1, '0 0 * * FRI-SUN', '5 0 * * 1/2');"
        "INSERT INTO schedule_blocklist VALUES ('job', '2020-01-01 12:00', 'why')"
    )
    assert "read as America/New_York" in cli("init_db", "--commit")

    noon = datetime(2020, 1, 1, 17, tzinfo=UTC)
    assert fleet.schedule("job").first_run_date == noon
    assert fleet.value("SELECT snapshot_timestamp FROM snapshots") == noon
    assert fleet.sql("TABLE schedule_blocklist") == [("job", noon, "why")]
    assert fleet.sql("TABLE schedule_backups") == [
        ("job", 1, 1, "0 0 * * 0,5,6", "5 0 * * 0,1,3,5")
    ]
    assert fleet.schedule("job").interval_mask == "0 0 * * 0,5,6"
    runs = fleet.runs()
    assert [run.status for run in runs] == ["succeeded", "aborted", "lost"]
    assert runs[0].start_time == datetime(2020, 7, 1, 16, tzinfo=UTC)
    assert {run.auto_update_time.year for run in runs} == {2020}
    assert fleet.value("SELECT status FROM schedule_log_historical") == "failed"
    assert [run["status"] for run in cli.json("list_runs")] == ["lost", "aborted", "succeeded"]
    one.add("new")
    for zone in ("Pacific/Kiritimati", "Etc/GMT+12"):
        dates = fleet.sql("SET timezone = %s; SELECT last_run_date FROM schedules", zone)
        assert [each.year for (each,) in dates] == [9999, 9999]


def test_tables_of_an_in_between_version_are_kept(old_fleet, cli):
    old_fleet.sql(
        "CREATE TABLE schedule_backups (schedule_id text PRIMARY KEY, original_interval_mask text);"
        "INSERT INTO schedule_backups VALUES ('job', '@daily');"
        "CREATE TABLE schedule_blacklist (schedule_id text, timestamp timestamp, reason text);"
        "INSERT INTO schedule_blacklist VALUES ('job', '2020-01-01', 'why');"
        "DROP TABLE schedule_log_historical"
    )
    assert "kept as wise_schedule_backups" in cli("init_db", "--commit")
    assert old_fleet.sql("TABLE wise_schedule_backups") == [("job", "@daily")]
    assert old_fleet.sql("SELECT schedule_id, reason FROM schedule_blocklist") == [("job", "why")]


def test_obstacles_are_named_and_nothing_changes(wise_fleet, one, cli):
    one.add("never", interval_mask="0 0 31 2 *")
    one.add("fine", interval_mask="0 0 * * FRI-SUN")
    wise_fleet.sql(
        "CREATE VIEW report AS SELECT start_time FROM schedule_log;"
        "CREATE VIEW names AS SELECT hostname FROM servers"
    )
    result = cli.run("init_db", "--commit")
    assert result.returncode == 1
    assert "Nothing was changed. Mend the 2 obstacles" in result.stderr
    assert "never: interval_mask '0 0 31 2 *' needs changing" in result.stdout
    assert "The view report uses a column" in result.stdout
    assert wise_fleet.schedule("fine").interval_mask == "0 0 * * FRI-SUN"

    wise_fleet.sql("DROP VIEW report; DELETE FROM schedules WHERE schedule_id = 'never'")
    cli("init_db", "--commit")
    assert len(wise_fleet.sql("TABLE names")) == 2


def test_a_failure_half_way_changes_nothing(wise_fleet, cli):
    wise_fleet.sql("CREATE TABLE active_runs (theirs text)")
    assert "active_runs" in cli.error(1, "init_db", "--commit")
    assert wise_fleet.value("SELECT auto_update_time FROM servers").tzinfo is None


def test_stuck_flags_and_invalid_schedules_are_named(wise_fleet, one, cli):
    for name in ("no_run", "ancient", "busy"):
        one.add(name, is_running=1)
    one.add("quoted", parameters="it's")
    log(wise_fleet, "a", "2020-01-01", of="ancient")
    log(wise_fleet, "b", wise_fleet.now(), of="busy")
    printed = cli("init_db", "--commit")
    assert "no_run: no run of it is open" in printed
    assert "ancient: running since 2020-01-01" in printed
    assert "quoted: " in printed
    assert "busy" not in printed
