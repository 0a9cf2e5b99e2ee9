"""The entry point. Cron calls it every minute, so that call is served without loading typer."""

import os
import sys

from cicada.core.errors import CicadaError


def main() -> None:
    try:
        _dispatch(sys.argv[1:])
    except CicadaError as error:
        print(f"cicada: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _dispatch(arguments: list[str]) -> None:
    match arguments:
        case ["exec_server_schedules"]:
            run_pass(None)
        case ["exec_server_schedules", "--config", path]:
            run_pass(path)
        case _:
            from cicada.cli.commands import run

            run(arguments)


def run_pass(config_path: str | None) -> None:
    from cicada.agent.invocation import invoke
    from cicada.config import load_config

    invoke(load_config(config_path))
