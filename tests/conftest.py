import os
import signal
import time

import hypothesis
import pytest

from cicada.config import search
from cicada.operations.crontab import sources as crontab_sources
from cicada.operations.setup.database import init_db
from cicada.system import sendmail
from tests.support import postgres, root_marker, ways
from tests.support.api_server import api_server  # noqa: F401
from tests.support.cli import bare_cli, cli, way  # noqa: F401
from tests.support.fleet import Fleet
from tests.support.island import Island
from tests.support.joining import ALL_JOINED, OWN_FLEET_ID, allow_joining
from tests.support.proxy import LossyProxy

# The same examples on every run, and no verdict that depends on the machine's speed.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    config.pluginmanager.register(root_marker)
    config.pluginmanager.register(ways)
    # A shell starts a background job with SIGINT ignored, which child processes would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Nodes are in UTC unless a test says otherwise.
    os.environ["TZ"] = "UTC"
    time.tzset()
    # Done this early so that session fixtures don't see them either.
    for name in list(os.environ):
        is_setting = name.startswith(("CICADA_", "PG")) or name == "XDG_STATE_HOME"
        if is_setting and not name.startswith("CICADA_TEST_"):
            del os.environ[name]
    # Otherwise a run as root would leave the embedded database's account on the machine.
    os.environ["CICADA_LOCAL_DB_USER"] = "nobody"


def pytest_collection_modifyitems(items):
    # Cron acts only on the minute, so the other tests run while those wait.
    items.sort(key=lambda item: not item.path.name.startswith("test_real_cron"))


@pytest.fixture(autouse=True)
def private_home(monkeypatch):
    """Keeps the user's config and state away from the test and the processes that it starts."""
    with postgres.short_folder() as home:
        monkeypatch.setenv("HOME", home)
        # An empty file that is named ends a child's search before the checkout and /etc.
        monkeypatch.setenv("CICADA_CONFIG", os.devnull)
        monkeypatch.setattr(search, "PACKAGE_PARENT", os.path.join(home, "checkout"))
        monkeypatch.setattr(search, "SYSTEM_CONFIG", os.path.join(home, "etc", "definitions.yml"))
        monkeypatch.setattr(crontab_sources, "SYSTEM_FILE", os.path.join(home, "etc", "crontab"))
        monkeypatch.setattr(crontab_sources, "SYSTEM_FOLDER", os.path.join(home, "etc", "cron.d"))
        monkeypatch.setattr(crontab_sources, "_SPOOL_FOLDERS", ())
        monkeypatch.setattr(crontab_sources, "SYSTEM_OWNER", os.geteuid())
        monkeypatch.setattr(crontab_sources, "CRONIES_PROGRAMS", ())
        monkeypatch.setattr(sendmail, "USUAL_FOLDERS", ())
        yield home


@pytest.fixture(scope="session")
def cluster():
    """One server for each worker. A test that stops or crashes a server uses `own_cluster`."""
    image = os.environ.get("CICADA_TEST_POSTGRES_IMAGE")
    with postgres.container_cluster(image) if image else postgres.local_cluster() as cluster:
        yield cluster


@pytest.fixture
def empty_database(cluster):
    """The connection settings of a database with no schema."""
    settings = cluster.create_database()
    yield settings
    cluster.drop_database(settings)


@pytest.fixture
def own_cluster():
    """A running LocalDatabase for this test alone."""
    with postgres.local_database() as database:
        yield database


@pytest.fixture(scope="session")
def template(cluster):
    settings = cluster.create_database()
    init_db(settings)
    if ALL_JOINED:
        allow_joining(cluster.admin_settings, settings)
    return settings


@pytest.fixture
def fleet(cluster, template, private_home):
    """A database with the schema. Whatever its nodes start is killed after the test."""
    fleet = Fleet(cluster.create_database(template), private_home)
    if ALL_JOINED:
        fleet.sql(OWN_FLEET_ID)
    yield fleet
    fleet.kill_all()
    cluster.drop_database(fleet.settings)


@pytest.fixture
def fragile_fleet(own_cluster, private_home):
    """The same on `own_cluster`, which the test may stop."""
    init_db(own_cluster.settings)
    if ALL_JOINED:
        allow_joining(own_cluster.admin_settings, own_cluster.settings)
    fleet = Fleet(own_cluster.settings, private_home)
    yield fleet
    fleet.kill_all()


@pytest.fixture
def node(fleet):
    return fleet.node()


@pytest.fixture
def island(fleet):
    with LossyProxy(fleet.settings, '"tick":', then="cut") as proxy:
        proxy.is_armed = False
        yield Island(fleet, proxy)
