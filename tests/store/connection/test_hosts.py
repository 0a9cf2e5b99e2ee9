"""Which server is believed, and several hosts and addresses."""

import shutil
import socket
from pathlib import Path

import pytest

from cicada.config.libpq import parse_database_url
from cicada.core.errors import ConfigError, DatabaseUnavailableError
from cicada.operations.setup.database import init_db
from cicada.store.connection import libpq_sources, server_proof
from cicada.store.connection.database import Database
from cicada.store.connection.hosts import settings_by_host
from tests.support.pgbouncer import tls_pgbouncer
from tests.support.postgres import make_certificate, query, tls_server
from tests.support.proxy import Proxy

NAMES = "DNS:db1.test"
BINDING = ("require", "require")
UNTOUCHED = (None, None)


@pytest.fixture(scope="module")
def server():
    with tls_server(NAMES) as started:
        yield started


@pytest.fixture
def root(server):
    return server[1]


@pytest.fixture
def wrong_root(tmp_path):
    return make_certificate(tmp_path, "other", NAMES)


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """The only names that exist. A name other than `localhost` counts as beyond loopback."""
    names = {name: ["127.0.0.1"] for name in ("db1.test", "db2.test", "localhost", "127.0.0.1")}

    def look_up(name, port, *_, **__):
        name = name.decode() if isinstance(name, bytes) else name
        if name not in names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (a, port or 0)) for a in names[name]]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(libpq_sources, "_SYSTEM_FOLDERS", ())
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    return names


@pytest.fixture
def login(server):
    return {"host": "db1.test", "port": server[0], "dbname": "postgres", "password": "pw"}


@pytest.fixture(params=["config", "url", "variables", "service", "service by variables"])
def by_route(request, login, monkeypatch, private_home):
    """Returns the settings for a login, having given the keywords by one of libpq's routes."""

    def give(user, **keywords):
        given = login | {"user": user} | keywords
        service = "[other]\nsslmode=disable\n\n[fleet]\r\n# ours\n"
        service += "".join(f"  {key}={value}\r\n" for key, value in given.items())
        service += "[later]\nsslmode=disable\n"
        match request.param:
            case "config":
                return given
            case "url":
                return parse_database_url(f"postgresql://?{'&'.join(map('='.join, given.items()))}")
            case "variables":
                for key in given.keys() - {"dbname"}:
                    monkeypatch.setenv(f"PG{key.upper().replace('_', '')}", given[key])
                return {"dbname": given["dbname"]}
            case "service":
                Path(private_home, ".pg_service.conf").write_text(service)
                return {"service": "fleet"}
        Path(private_home, "pg_service.conf").write_text(service)
        monkeypatch.setenv("PGSYSCONFDIR", private_home)
        monkeypatch.setenv("PGSERVICE", "fleet")
        return {}

    return give


def is_encrypted(settings):
    """Connects."""
    with Database(settings) as database:
        return database.execute("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")[0][
            "ssl"
        ]


def refusal(settings):
    with pytest.raises(DatabaseUnavailableError) as caught:
        is_encrypted(settings)
    return str(caught.value)


@pytest.mark.parametrize(
    ("settings", "demands"),
    [
        ({}, [UNTOUCHED]),
        ({"host": "LocalHost,127.0.0.2,::1,/run/postgresql,@pg"}, [UNTOUCHED] * 5),
        ({"host": "db1, localhost, 127.example.com"}, [BINDING, UNTOUCHED, BINDING]),
        ({"host": "localhost", "hostaddr": "192.0.2.1"}, [BINDING]),
        ({"host": "db1,db2", "hostaddr": "127.0.0.1,"}, [UNTOUCHED, BINDING]),
        ({"hostaddr": "192.0.2.1"}, [BINDING]),
        ({"service": "unknown"}, [BINDING]),
        ({"host": "db1", "sslmode": "verify-ca"}, [("verify-ca", None)]),
    ],
)
def test_proof_is_demanded_except_on_this_machine(settings, demands):
    hosts = map(server_proof.with_proof, settings_by_host(settings))
    assert [(host.get("sslmode"), host.get("channel_binding")) for host in hosts] == demands


def test_an_address_alone_is_the_name_that_the_certificate_must_have():
    (host,) = settings_by_host({"hostaddr": "192.0.2.1", "sslrootcert": "/ca.crt"})
    assert server_proof.with_proof(host)["host"] == "192.0.2.1"


def test_the_config_comes_before_the_service_and_that_before_variables(private_home, monkeypatch):
    services = "[a]\nhost=db1\nhost=db3\nport=1\n[b]\nuser=x\n[c]\nldap://directory.test/x?y=z\n"
    Path(private_home, ".pg_service.conf").write_text(services)
    assert "sslmode" not in server_proof.with_proof(settings_by_host({"service": "b"})[0])
    assert server_proof.with_proof(settings_by_host({"service": "c"})[0])["sslmode"] == "require"
    monkeypatch.setenv("PGHOST", "localhost")
    monkeypatch.setenv("PGSSLMODE", "")
    (host,) = map(server_proof.with_proof, settings_by_host({"service": "a", "port": "2"}))
    assert (host["host"], host["port"], host["channel_binding"]) == ("db1", "2", "require")


def test_a_scram_login_proves_the_server(by_route):
    assert is_encrypted(by_route("scram"))


@pytest.mark.parametrize("user", ["md5", "trust"])
@pytest.mark.parametrize("keywords", [{}, {"channel_binding": "disable"}])
def test_a_server_that_proves_nothing_is_refused(by_route, user, keywords):
    message = refusal(by_route(user, **keywords))
    assert "db1.test (127.0.0.1): " in message
    assert all(word in message for word in ("PgBouncer", "md5", "sslrootcert", "sslmode"))


def test_a_root_certificate_must_vouch_for_the_server_and_its_name(by_route, root, wrong_root):
    assert is_encrypted(by_route("md5", sslrootcert=root))
    assert "certificate verify failed" in refusal(by_route("scram", sslrootcert=wrong_root))
    assert "does not exist" in refusal(by_route("scram", sslrootcert=f"{root}.missing"))
    message = refusal(by_route("md5", sslrootcert=root, host="db2.test"))
    assert "does not match host name" in message
    assert "verify-ca" in message


def test_the_users_sslmode_stands(by_route, root):
    assert is_encrypted(by_route("md5", sslmode="require"))
    assert not is_encrypted(by_route("trust", sslmode="disable"))
    message = refusal(by_route("scram", sslmode="verify-full"))
    assert "root certificate file" in message
    assert "must prove" not in message
    assert is_encrypted(by_route("md5", sslmode="verify-ca", sslrootcert=root, host="db2.test"))


def test_the_users_demand_for_binding_stands_beside_a_certificate(by_route, root):
    settings = by_route("md5", sslrootcert=root, channel_binding="require")
    assert "channel binding required" in refusal(settings)


def test_the_root_certificate_in_the_home_folder_counts(login, root, wrong_root, private_home):
    usual = Path(private_home, ".postgresql", "root.crt")
    usual.parent.mkdir()
    shutil.copy(root, usual)
    assert is_encrypted(login | {"user": "md5"})
    assert "does not match" in refusal(login | {"user": "md5", "host": "db2.test"})
    shutil.copy(wrong_root, usual)
    assert str(usual) in refusal(login | {"user": "scram"})


def test_the_systems_roots_can_be_named(by_route, root, wrong_root, monkeypatch):
    settings = by_route("md5", sslrootcert="system")
    monkeypatch.setattr(server_proof, "SYSTEM_BUNDLES", (f"{root}.missing", root))
    assert is_encrypted(settings)
    assert "does not match" in refusal(settings | {"host": "localhost"})
    assert "weak sslmode" in refusal(settings | {"sslmode": "verify-ca"})
    monkeypatch.setattr(server_proof, "SYSTEM_BUNDLES", (wrong_root,))
    assert "certificate verify failed" in refusal(settings)
    monkeypatch.setenv("SSL_CERT_FILE", root)
    assert is_encrypted(settings)


def test_each_host_is_judged_by_itself(login):
    assert is_encrypted(login | {"user": "md5", "host": "db1.test,localhost"})
    message = refusal(login | {"user": "md5", "host": "nowhere.test,db1.test"})
    assert "nowhere.test: Name or service not known" in message
    assert "must prove" in message


def test_localhost_must_be_loopback(login, dns):
    dns["localhost"] = ["0.0.0.0"]
    assert "loopback address" in refusal(login | {"user": "trust", "host": "localhost"})


def test_a_wrong_password_is_not_blamed_on_the_proof(login):
    message = refusal(login | {"user": "scram", "password": "wrong"})
    assert "password authentication failed" in message
    assert "must prove" not in message


def test_init_db_refuses_a_server_without_tls(empty_database):
    with Proxy(empty_database) as proxy, pytest.raises(DatabaseUnavailableError, match="no TLS"):
        init_db({"host": "db1.test", "port": proxy.settings["port"], "user": "cicada"})


def test_pgbouncer_needs_a_certificate_or_an_sslmode(login):
    login |= {"user": "scram"}
    with tls_pgbouncer(login | {"host": "127.0.0.1"}, NAMES) as (port, certificate):
        assert "PgBouncer" in refusal(login | {"port": port})
        for remedy in ({"sslrootcert": certificate}, {"sslmode": "require"}):
            with Database(login | {"port": port} | remedy) as database:
                assert database.execute("SELECT user") == [{"user": "scram"}]


def test_a_name_is_reached_at_its_second_address_if_the_first_hangs(login, root, dns):
    settings = login | {"user": "md5", "sslrootcert": root, "connect_timeout": "2"}
    with socket.create_server(("127.0.0.2", int(login["port"]))) as silent:
        dns["db1.test"] = ["127.0.0.2", "127.0.0.1"]
        for_two_connections = Database(settings)
        for _ in range(2):
            with for_two_connections as database:
                assert database.execute("SELECT 1 AS one") == [{"one": 1}]
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):  # The second connection went straight to the other.
            silent.accept()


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
