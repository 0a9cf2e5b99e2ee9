from tests.commands.conftest import bare_cli, cli

__all__ = ["bare_cli", "cli"]
