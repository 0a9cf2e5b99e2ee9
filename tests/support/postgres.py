"""Real PostgreSQL servers for tests."""

import itertools
import os
import shutil
import tempfile
from contextlib import closing, contextmanager

import psycopg2

from cicada.local_db import LocalDatabase


def query(settings, statement, parameters=None):
    """Runs one statement on a connection of its own, and returns its rows if it has any."""
    with closing(psycopg2.connect(**settings)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None


class Cluster:
    """Hands out databases that belong to `cicada`, which is no superuser, as in production."""

    def __init__(self, admin_settings, owner_settings):
        self.admin_settings = admin_settings
        self._owner_settings = owner_settings
        self._numbers = itertools.count(1)

    def create_database(self, template=None):
        """`template` is the settings, or the name, of a database that nobody is connected to."""
        name = f"test_{next(self._numbers)}"
        source = template["dbname"] if isinstance(template, dict) else template or "template0"
        query(self.admin_settings, f'CREATE DATABASE {name} OWNER cicada TEMPLATE "{source}"')
        return self._owner_settings | {"dbname": name}

    def drop_database(self, settings):
        query(self.admin_settings, f'DROP DATABASE IF EXISTS "{settings["dbname"]}" WITH (FORCE)')


@contextmanager
def short_folder():
    """pytest's own temporary folders can be too long a path for a Unix socket."""
    folder = tempfile.mkdtemp(prefix="cicada-", dir="/tmp")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def local_database():
    with short_folder() as folder:
        database = LocalDatabase(os.path.join(folder, "db"), durable=False)
        try:
            database.start()
            yield database
        finally:
            database.stop("immediate")


@contextmanager
def local_cluster():
    with local_database() as database:
        yield Cluster(database.admin_settings, database.settings)


@contextmanager
def container_cluster(image):
    from testcontainers.postgres import PostgresContainer

    password = os.urandom(12).hex()
    container = PostgresContainer(image, username="postgres", password=password, dbname="postgres")
    with container.with_command("postgres -c fsync=off"):
        admin_settings = {
            "host": container.get_container_host_ip(),
            "port": str(container.get_exposed_port(5432)),
            "dbname": "postgres",
            "user": "postgres",
            "password": password,
            "sslmode": "disable",
        }
        query(admin_settings, "CREATE ROLE cicada LOGIN PASSWORD %s", [password])
        yield Cluster(admin_settings, admin_settings | {"user": "cicada"})
