import pytest

from tests.commands.conftest import bare_cli, cli  # noqa: F401


@pytest.fixture
def as_superuser(cluster):
    return lambda settings: cluster.admin_settings | {"dbname": settings["dbname"]}
