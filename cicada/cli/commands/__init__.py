"""Every command, and running one."""

import importlib
import io
import os
import pkgutil
import sys
from typing import Any

import typer

from cicada.cli import completion
from cicada.cli.app import app
from cicada.core.errors import BadInputError

# Importing a module registers its commands.
for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
app.registered_commands.sort(key=lambda command: command.name or "")

# Typer exports only this subclass, and its versions keep the base in different packages.
_UsageError: Any = typer.BadParameter.__base__


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that is not UTF-8 is no reason to fail after the work is done.
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.environ.get(completion.REQUEST_VARIABLE):
        completion.prepare_to_complete()
    try:
        return int(app(arguments or ["--help"], prog_name="cicada", standalone_mode=False) or 0)
    except _UsageError as error:
        cause = " ".join(error.format_message().split())
        stop = "" if cause.endswith((".", "?")) else "."
        path = error.ctx.command_path if error.ctx else "cicada"
        raise BadInputError(f"{cause}{stop} See: {path} --help") from None
