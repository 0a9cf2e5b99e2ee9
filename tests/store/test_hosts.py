"""Encryption by default, and several hosts."""

import pytest

from cicada.core.errors import ConfigError, DatabaseUnavailableError
from cicada.store.database import Database
from cicada.store.hosts import settings_by_host
from tests.support.postgres import query


@pytest.mark.parametrize(
    ("settings", "modes"),
    [
        ({}, [None]),
        ({"host": "localhost,127.0.0.2,::1,/run/postgresql"}, [None] * 4),
        ({"host": "db1, localhost, 127.example.com"}, ["require", None, "require"]),
        ({"host": "localhost", "hostaddr": "192.0.2.1"}, ["require"]),
        ({"service": "anywhere"}, ["require"]),
        ({"host": "db1", "sslmode": "verify-full"}, ["verify-full"]),
    ],
)
def test_sslmode_is_require_except_on_this_machine(settings, modes):
    assert [host.get("sslmode") for host in settings_by_host(settings)] == modes


def test_libpqs_variables_count(monkeypatch):
    monkeypatch.setenv("PGHOST", "db1")
    assert settings_by_host({})[0]["sslmode"] == "require"
    monkeypatch.setenv("PGSSLMODE", "verify-full")
    assert "sslmode" not in settings_by_host({})[0]


def test_hosts_share_one_port_or_have_one_each():
    for ports, expected in [("1", ["1", "1"]), ("1, 2", ["1", "2"])]:
        hosts = settings_by_host({"host": "a,b", "port": ports})
        assert [host["port"] for host in hosts] == expected
    with pytest.raises(ConfigError, match="one for each host"):
        settings_by_host({"host": "a,b", "port": "1,2,3"})


def test_a_connect_timeout_must_be_a_number():
    with pytest.raises(ConfigError, match="connect_timeout"):
        settings_by_host({"connect_timeout": "soon"})


def test_a_dead_host_is_passed_over_and_so_is_a_read_only_one(empty_database, private_home):
    settings = empty_database | {"host": f"{private_home},{empty_database['host']}"}
    with Database(settings) as database:
        assert database.execute("SELECT 1 AS one") == [{"one": 1}]
    query(settings, f"ALTER DATABASE {settings['dbname']} SET default_transaction_read_only = on")
    with Database(settings) as database, pytest.raises(DatabaseUnavailableError, match="read-only"):
        database.execute("SELECT 1")
