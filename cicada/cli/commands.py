"""Every command, and running one."""

import io
import sys

from cicada.cli import runs, schedules, servers, setup
from cicada.cli.app import app

# Importing them registers their commands.
MODULES = (setup, servers, schedules, runs)


def run(arguments: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that is not UTF-8 is no reason to fail after the work is done.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(arguments, prog_name="cicada")
