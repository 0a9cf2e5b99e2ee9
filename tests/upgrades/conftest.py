import pytest


@pytest.fixture
def as_superuser(cluster):
    return lambda settings: cluster.admin_settings | {"dbname": settings["dbname"]}
