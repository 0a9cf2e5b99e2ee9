"""A PostgreSQL primary and its synchronous standby."""

import shutil
import subprocess
from contextlib import suppress

import psutil
import psycopg2

from cicada.local_db.programs import find_programs
from tests.chaos.network import DATABASE_ADDRESSES
from tests.support.fleet import is_alive
from tests.support.postgres import query
from tests.support.waiting import wait_until

ACCOUNT = "nobody"
SETTINGS = """
unix_socket_directories = ''
cluster_name = 'twin'
synchronous_standby_names = 'twin'
wal_keep_size = 512MB
wal_retrieve_retry_interval = 200ms
"""


class Databases:
    def __init__(self, folder):
        folder.mkdir()
        shutil.chown(folder, ACCOUNT)
        self._folder = folder
        self._programs = find_programs()
        self._servers = {}
        self._primary, self._standby = DATABASE_ADDRESSES

    def start(self):
        data = self._folder / self._primary
        self._run("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C")
        with open(data / "postgresql.conf", "a") as file:
            file.write(SETTINGS)
        (data / "pg_hba.conf").write_text(
            "host all all samenet trust\nhost replication all samenet trust\n"
        )
        self._serve(self._primary)
        self._rebuild_standby()
        self._administer("CREATE ROLE cicada LOGIN")
        self._administer("CREATE DATABASE cicada OWNER cicada")

    def sql(self, statement, values=None):
        return query(_settings(self._primary, "cicada"), statement, values)

    def kill_primary(self):
        server = self._servers.pop(self._primary)
        postmaster = psutil.Process(server.pid)
        postmaster.suspend()
        wait_until(lambda: postmaster.status() == psutil.STATUS_STOPPED, "the primary to stop")
        processes = [*postmaster.children(), postmaster]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()
        wait_until(lambda: not any(is_alive(each.pid) for each in processes), "the primary to die")

    def restart_primary(self):
        self._serve(self._primary)
        self._wait_for_standby()

    def fail_over(self):
        """Commits wait until the new primary has a standby of its own."""
        self._primary, self._standby = self._standby, self._primary
        self._administer("SELECT pg_promote()")
        self._rebuild_standby()

    def _rebuild_standby(self):
        data = self._folder / self._standby
        shutil.rmtree(data, ignore_errors=True)
        source = ["-h", self._primary, "-U", "postgres", "--checkpoint=fast", "--no-manifest"]
        self._run("pg_basebackup", *source, "-D", data, "--write-recovery-conf")
        self._serve(self._standby)
        self._wait_for_standby()

    def _wait_for_standby(self):
        in_step = (
            "SELECT 1 FROM pg_stat_replication WHERE (sync_state, state) = ('sync', 'streaming')"
        )
        wait_until(lambda: self._administer(in_step), "the standby to catch up")

    def _serve(self, address):
        with open(self._folder / f"{address}.log", "a") as log:
            self._servers[address] = subprocess.Popen(
                [f"{self._programs}/postgres", "-D", self._folder / address, "-h", address],
                stderr=log,
                **self._as_account(),
            )
        wait_until(lambda: _answers(address), f"PostgreSQL at {address}")

    def _administer(self, statement):
        return query(_settings(self._primary, "postgres"), statement)

    def _run(self, program, *arguments):
        command = [f"{self._programs}/{program}", *arguments]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, **self._as_account())

    def _as_account(self):
        return {"user": ACCOUNT, "cwd": self._folder, "env": {"LC_ALL": "C"}}


def _settings(address, name):
    return {"host": address, "port": 5432, "user": name, "dbname": name, "sslmode": "disable"}


def _answers(address):
    with suppress(psycopg2.OperationalError):
        return query(_settings(address, "postgres"), "SELECT 1")
    return False
