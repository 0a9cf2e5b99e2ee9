"""The entry point. Cron calls it every minute, so that call is served without loading typer."""

import gc
import os
import sys

from cicada.core.errors import CicadaError

INTERRUPTED_STATUS = 130


def main() -> None:
    try:
        try:
            _dispatch(sys.argv[1:])
        finally:
            _flush_output()
    except CicadaError as error:
        _fail(error, error.exit_status)
    except BrokenPipeError:
        sys.exit(1)  # The reader, such as `head`, has had enough.
    except OSError as error:
        _fail(error, 1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)


def _flush_output() -> None:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        # Python would try again as it exits, and complain at length.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _fail(error: Exception, status: int) -> None:
    print("cicada:", *str(error).splitlines(), file=sys.stderr)
    sys.exit(status)


def _dispatch(arguments: list[str]) -> None:
    match arguments:
        case ["exec_server_schedules"]:
            run_pass(None)
        case ["exec_server_schedules", "--config", path]:
            run_pass(path)
        case _:
            if _command_in(arguments) in ("run_agent", "run_worker"):
                from cicada.system.signals import hold_signals

                hold_signals()  # Before the imports, which take most of the start.
            from cicada.cli.commands import run

            sys.exit(run(arguments))


def _command_in(arguments: list[str]) -> str:
    """The first word that is neither a flag nor a flag's value."""
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            return word.replace("-", "_")
        if "=" not in word:
            next(words, None)
    return ""


def run_pass(config_path: str | None) -> None:
    gc.set_threshold(50_000)  # Imports and a burst make many objects and next to no cycles.
    from cicada.agent.lifecycle.invocation import invoke
    from cicada.config import load_config

    invoke(load_config(config_path))
    gc.freeze()  # Python's exit would spend several milliseconds looking through them for cycles.
