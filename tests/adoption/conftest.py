from pathlib import Path

import pytest

from tests.support.fleet import Fleet

HERE = Path(__file__).parent


@pytest.fixture
def old_fleet(empty_database, private_home):
    """A database of an older Wise's Cicada, with the servers `one` and `two`."""
    fleet = Fleet(empty_database, private_home)
    fleet.sql((HERE / "old_schema.sql").read_text())
    fleet.sql(
        "INSERT INTO servers (hostname, fqdn, ip4_address, is_enabled)"
        " VALUES ('one', 'one', '127.0.0.1', 1), ('two', 'two', '127.0.0.2', 1)"
    )
    yield fleet
    fleet.kill_all()


@pytest.fixture
def wise_fleet(old_fleet):
    old_fleet.sql((HERE / "current_additions.sql").read_text())
    return old_fleet


@pytest.fixture
def one(old_fleet):
    node = old_fleet.node("one", register=False)
    node.server_id = 1
    return node


@pytest.fixture
def cli(bare_cli, one):
    return bare_cli.use(one)
