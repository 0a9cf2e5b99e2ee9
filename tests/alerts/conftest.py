import pytest

from tests.commands.conftest import bare_cli, cli  # noqa: F401
from tests.support.endpoints import Endpoint


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint
