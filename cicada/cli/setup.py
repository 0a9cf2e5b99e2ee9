"""Commands that set up a database or a shell."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from cicada import __version__
from cicada.cli import completion
from cicada.cli.app import AsJson, Session, command
from cicada.cli.render import print_json
from cicada.operations import setup


class LocalAction(StrEnum):
    START = "start"
    STOP = "stop"


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


@command
def init_db(session: Session) -> None:
    """Create or upgrade the schema. Safe to repeat."""
    before, after = setup.init_db(session.config.database)
    if before == after:
        print(f"The schema is up to date, at version {after}.")
    else:
        print(f"{'Upgraded' if before else 'Created'} the schema, at version {after}.")


@command
def local_db(
    session: Session, action: Annotated[LocalAction, typer.Argument(metavar="start|stop")]
) -> None:
    """Start or stop a private PostgreSQL in the state folder."""
    if action is LocalAction.STOP:
        was_running = setup.stop_local_db(session.config_path, session.environment)
        print(f"The private database {'has stopped' if was_running else 'was not running'}.")
        return
    started = setup.start_local_db(session.config_path, session.environment)
    print(f"The private database is running in {started.settings['host']}.")
    if started.wrote_config:
        print(f"Wrote {started.config_path}. Next: cicada register_server")
    elif not started.is_configured:
        settings = ", ".join(f"{key}: {value}" for key, value in started.settings.items())
        print(f"Left {started.config_path} as it is. To use this one: db_cicada: {{{settings}}}")
    if os.environ.get("CICADA_DB_URL"):
        print("$CICADA_DB_URL is set, and other commands will use that database until it is unset.")


@command
def print_completion(
    _session: Session, shell: Annotated[Shell, typer.Argument(metavar="bash|zsh|fish")]
) -> None:
    """Print a shell's completion script, for its start-up file to source."""
    print(completion.script_for(shell.value))


@command
def version(_session: Session, as_json: AsJson = False) -> None:
    """Print Cicada's version."""
    if as_json:
        print_json({"version": __version__})
    else:
        print(__version__)
