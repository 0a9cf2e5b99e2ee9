import os
import pwd
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psycopg2
import pytest

from cicada.config import load_config
from cicada.core.errors import BadInputError, CicadaError
from cicada.local_db import LocalDatabase, programs, write_config
from cicada.local_db.upkeep import Upkeep, embedded_folder
from cicada.node.state import open_node_folder
from cicada.operations.setup.database import init_db
from tests.support.fleet import CICADA, Fleet, finish
from tests.support.paths import TASKS
from tests.support.postgres import query, short_folder
from tests.support.waiting import wait_until


@pytest.fixture
def new_database():
    """Not yet created, under a private folder whose name a shell would trip on."""
    with short_folder() as folder:
        database = LocalDatabase(f"{folder}/it's é $x/db", durable=False)
        yield database
        database.stop("immediate")


@pytest.fixture
def embedded(own_cluster, private_home):
    """A running database, and a node whose state folder holds it."""
    init_db(own_cluster.settings)
    fleet = Fleet(own_cluster.settings, private_home)
    node = fleet.node(register=False, state_dir=os.path.dirname(own_cluster.folder))
    node.folder = open_node_folder(load_config(node.config_path).node)
    node.cicada("register_server")
    node.server_id = fleet.sql("SELECT server_id FROM servers")[0].server_id
    yield own_cluster, node
    fleet.kill_all()


def power_off(database):
    os.kill(database.pid, signal.SIGQUIT)
    wait_until(lambda: not database.is_running())


def answers(database):
    with suppress(psycopg2.OperationalError):
        return query(database.settings, "SELECT 1")
    return False


def doctors_word(node):
    # With no PATH, it finds no `crontab` to ask.
    return finish(node.start("doctor", env={"PATH": "/nonexistent"}, text=True), 1).stdout


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def keep_a_row(database):
    query(database.settings, "CREATE TABLE kept AS SELECT 'é' AS word")


def has_its_row(database):
    return query(database.settings, "SELECT word FROM kept") == [("é",)]


def test_an_ordinary_role_owns_a_utf8_database(own_cluster):
    assert query(
        own_cluster.settings,
        """SELECT rolname, rolsuper, pg_encoding_to_char(encoding)
           FROM pg_database JOIN pg_roles ON pg_roles.oid = datdba
           WHERE datname = current_database()""",
    ) == [("cicada", False, "UTF8")]


def test_only_the_folders_owner_can_reach_it(new_database):
    os.makedirs(new_database.folder, mode=0o755)
    new_database.start()
    assert mode_of(new_database.folder) == 0o700
    assert query(new_database.admin_settings, "SHOW listen_addresses") == [("",)]


def test_it_is_durable_by_default(own_cluster):
    own_cluster.stop()
    LocalDatabase(own_cluster.folder).start()
    assert query(own_cluster.settings, "SHOW fsync") == [("on",)]


def test_starting_and_stopping_can_be_repeated(new_database):
    assert not new_database.is_running()
    assert not new_database.stop()
    new_database.start()
    keep_a_row(new_database)
    pid = new_database.pid
    new_database.start()
    assert new_database.pid == pid
    assert new_database.stop()
    assert not new_database.is_running()
    assert not new_database.stop()
    new_database.start()
    assert has_its_row(new_database)


def test_several_starts_at_once_make_one_server(new_database):
    def start(_):
        LocalDatabase(new_database.folder, durable=False).start()
        return query(new_database.settings, "SELECT pg_postmaster_start_time()")[0]

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start, range(4)))) == 1


def test_it_recovers_from_being_killed_during_a_transaction(own_cluster):
    keep_a_row(own_cluster)
    with closing(psycopg2.connect(**own_cluster.settings)) as connection:
        connection.cursor().execute("DELETE FROM kept")
        os.kill(own_cluster.pid, signal.SIGKILL)
        own_cluster.start()
    assert has_its_row(own_cluster)


def test_a_reused_pid_is_not_taken_for_the_server(new_database):
    new_database.start()
    new_database.stop("immediate")
    Path(new_database.data_folder, "postmaster.pid").write_text(f"{os.getpid()}\n")
    assert not new_database.is_running()
    assert not new_database.stop()
    new_database.start()
    assert new_database.pid not in (None, os.getpid())


def test_an_interrupted_creation_is_done_again(new_database):
    draft = Path(f"{new_database.data_folder}.new")
    draft.mkdir(parents=True)
    (draft / "PG_VERSION").touch()
    new_database.start()
    assert new_database.is_running()


def test_it_lets_go_of_the_callers_output_and_ignores_its_variables(new_database):
    start = "import sys, cicada.local_db as m; m.LocalDatabase(sys.argv[1], durable=False).start()"
    misleading = {"PGDATA": "/nonexistent", "PGPORT": "1", "PGUSER": "x", "PGOPTIONS": "-c x=y"}
    result = subprocess.run(
        [sys.executable, "-c", start, new_database.folder],
        env=os.environ | misleading,
        capture_output=True,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert query(new_database.settings, "SELECT 1") == [(1,)]


@pytest.mark.root
def test_root_runs_it_as_a_user_that_cannot_enter_the_folder(new_database):
    new_database.start()
    assert os.stat(f"/proc/{new_database.pid}").st_uid == pwd.getpwnam("nobody").pw_uid
    assert [mode_of(path) for path in Path(new_database.data_folder).parents[:3]] == [0o700] * 3
    keep_a_row(new_database)
    query(new_database.admin_settings, "CHECKPOINT")
    assert has_its_row(new_database)


@pytest.mark.root
def test_root_makes_an_account_and_an_agent_hands_an_older_folder_to_it(embedded, tmp_path):
    """The account is made in a copy of /etc, which only this mount namespace sees."""
    database, node = embedded
    keep_a_row(database)
    os.remove(database.account_file)  # As 0.1.0 left it: running, as a shared account.
    script = f"""
        set -e
        cp -a /etc {tmp_path}/etc
        mount --bind {tmp_path}/etc /etc
        {CICADA} exec_server_schedules
        {CICADA} local_db start >/dev/null
        getent passwd cicada-db
    """
    command = ["unshare", "--mount", "--propagation=private", "sh", "-c", script]
    accounts = Path("/etc/passwd").read_text()
    entry = finish(node.fleet.popen(command, node.env, text=True)).stdout.strip().split(":")
    assert Path("/etc/passwd").read_text() == accounts
    assert entry[-1] == "/bin/false"
    owners = {path.lstat().st_uid for path in Path(database.data_folder).rglob("*")}
    assert owners == {os.stat(f"/proc/{database.pid}").st_uid} == {int(entry[2])}
    assert has_its_row(database)


@pytest.mark.root
def test_a_killed_server_is_taken_over_with_its_wal_on_another_disk(own_cluster, monkeypatch):
    keep_a_row(own_cluster)
    own_cluster.stop()
    with short_folder() as disk:
        os.chmod(disk, 0o755)
        wal, other = Path(own_cluster.data_folder, "pg_wal"), Path(disk, "other")
        wal.symlink_to(wal.rename(Path(disk, "wal")))
        other.touch()
        shutil.chown(other, "nobody")
        Path(own_cluster.data_folder, "link").symlink_to(other)
        own_cluster.start()
        os.kill(own_cluster.pid, signal.SIGKILL)
        monkeypatch.setenv("CICADA_LOCAL_DB_USER", "daemon")
        own_cluster.start()
        assert has_its_row(own_cluster)
        assert {path.owner() for path in (wal, *wal.iterdir())} == {"daemon"}
        assert other.owner() == "nobody"


@pytest.mark.root
@pytest.mark.parametrize(("name", "cause"), [("root", "it is root"), ("no-such", "there is none")])
def test_an_account_that_wont_do_leaves_the_server_running(own_cluster, monkeypatch, name, cause):
    pid = own_cluster.pid
    monkeypatch.setenv("CICADA_LOCAL_DB_USER", name)
    with pytest.raises(CicadaError, match=cause):
        own_cluster.start()
    assert (own_cluster.pid, own_cluster.account_name()) == (pid, "nobody")


@pytest.mark.parametrize("command", ["exec_server_schedules", "run_agent"])
def test_an_agent_starts_it_after_a_reboot(embedded, command):
    database, node = embedded
    node.add_due("job")
    power_off(database)
    node.start(command)
    wait_until(lambda: answers(database))
    assert node.fleet.ended("job").status == "succeeded"


def test_run_agent_starts_it_again_after_a_crash(embedded):
    database, node = embedded
    node.start_resident()
    node.settle()
    power_off(database)
    wait_until(lambda: answers(database))
    node.settle()


def test_a_worker_starts_it_after_a_reboot_and_after_a_crash(embedded):
    database, node = embedded
    power_off(database)
    node.start("run_worker", "sample_tasks:router", f"--include={TASKS}")
    wait_until(lambda: answers(database) and query(database.settings, "SELECT 1 FROM workers"))
    power_off(database)
    assert wait_until(lambda: answers(database))


def test_it_stays_stopped_if_a_person_stopped_it(embedded):
    database, node = embedded
    node.cicada("local_db", "stop")
    assert "was stopped. Run: cicada local_db start" in doctors_word(node)
    Upkeep(load_config(node.config_path)).work_and_wait()
    database.keep_running()
    assert not database.is_running()
    node.cicada("local_db", "start")
    power_off(database)
    assert "is not running" in doctors_word(node)
    node.run_pass()
    assert database.is_running()


def test_an_agent_makes_no_new_cluster_in_place_of_a_lost_one(embedded):
    database, _ = embedded
    power_off(database)
    shutil.rmtree(database.data_folder)
    database.keep_running()
    assert not os.path.exists(database.data_folder)


def test_only_the_state_folders_own_database_is_the_embedded_one(tmp_path):
    def folder_for(host, environment=None):
        path = tmp_path / "definitions.yml"
        path.write_text(
            f"db_cicada: {{host: '{host}'}}\nnode: {{state_dir: state}}\nenvironments: {{a: {{}}}}"
        )
        folder = embedded_folder(load_config(str(path), environment))
        return folder and folder.folder

    state = tmp_path / "state"
    (tmp_path / "link").symlink_to(state)
    assert (
        folder_for(f"{state}/db/data") == folder_for(f"{tmp_path}/link/db/data/") == f"{state}/db"
    )
    assert folder_for(f"{state}/db/data", "a") == f"{state}/db"
    assert folder_for(f"{state}/env-a/db/data", "a") == f"{state}/env-a/db"
    assert folder_for(f"{tmp_path}/db/data") is folder_for("localhost") is None


def test_a_pass_bounds_the_log_of_a_running_server(embedded):
    database, node = embedded
    log, pid = Path(database.log_path), database.pid
    query(database.settings, "DO $$ BEGIN RAISE LOG '%last words', repeat('x', 3000000); END $$")
    node.run_pass()
    wait_until(lambda: not database.is_log_full())
    earlier = Path(f"{log}.1").read_bytes()
    assert len(earlier) == 2**20
    assert b"xlast words" in earlier
    query(database.settings, "DO $$ BEGIN RAISE LOG 'afresh'; END $$")
    assert "afresh" in log.read_text()
    assert log.stat().st_size < 10_000
    assert database.pid == pid


@pytest.mark.root
def test_another_users_folder_is_refused(new_database):
    os.makedirs(new_database.folder)
    os.chown(new_database.folder, pwd.getpwnam("nobody").pw_uid, -1)
    with pytest.raises(CicadaError, match="belongs to another user"):
        new_database.start()


def test_the_longest_socket_path_works_and_a_longer_one_is_refused():
    with short_folder() as folder:
        longest = f"{folder}/".ljust(107 - len("/data/.s.PGSQL.5432"), "x")
        with pytest.raises(BadInputError, match="shorter by 1 or more"):
            LocalDatabase(longest + "x").start()
        assert os.listdir(folder) == []
        database = LocalDatabase(longest, durable=False)
        try:
            database.start()
            assert query(database.settings, "SELECT 1") == [(1,)]
        finally:
            database.stop()


def test_a_comma_in_the_path_is_refused(private_home):
    with pytest.raises(BadInputError, match="no comma"):
        LocalDatabase(f"{private_home}/a,b").start()


def test_a_cluster_of_another_version_names_the_package(new_database):
    os.makedirs(new_database.data_folder)
    Path(new_database.data_folder, "PG_VERSION").write_text("99\n")
    with pytest.raises(CicadaError, match="Install the postgresql-99 package"):
        new_database.start()


def test_a_folder_of_other_data_is_left_alone(new_database):
    os.makedirs(new_database.data_folder)
    with pytest.raises(CicadaError, match="not a PostgreSQL data folder"):
        new_database.start()


def test_a_failed_start_gives_postgresqls_reason(own_cluster):
    own_cluster.stop()
    with Path(own_cluster.data_folder, "postgresql.conf").open("a") as settings:
        settings.write("no_such_setting = 1\n")
    with pytest.raises(CicadaError, match=r"contains errors\. See .*postgresql\.log"):
        own_cluster.start()


def test_programs_are_chosen_by_version(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "DEBIAN_FOLDERS", f"{tmp_path}/*/bin")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CicadaError, match="Install the postgresql package"):
        programs.find_programs()
    for version in (9, 14, 16):
        folder = tmp_path / str(version) / "bin"
        folder.mkdir(parents=True)
        for name in ("initdb", "pg_ctl", "pg_isready", "postgres"):
            (folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {version}.1'\n")
            (folder / name).chmod(0o755)
    assert programs.find_programs() == f"{tmp_path}/16/bin"
    monkeypatch.setenv("PATH", f"{tmp_path}/14/bin")
    assert programs.find_programs() == f"{tmp_path}/14/bin"
    assert programs.find_programs(16) == f"{tmp_path}/16/bin"


def test_the_written_config_is_private_and_never_replaced(new_database, tmp_path):
    path = str(tmp_path / "cicada" / "definitions.yml")
    assert write_config(new_database.settings, path)
    assert not write_config({"host": "other"}, path)
    assert load_config(path).database == new_database.settings
    assert mode_of(path) == 0o600
    assert os.listdir(tmp_path / "cicada") == ["definitions.yml"]


def test_the_shared_cluster_clones_a_template(cluster, empty_database):
    query(empty_database, "CREATE TABLE kept AS SELECT 1 AS number")
    clone = cluster.create_database(template=empty_database)
    assert query(clone, "SELECT number, current_setting('is_superuser') FROM kept") == [(1, "off")]
    cluster.drop_database(clone)
