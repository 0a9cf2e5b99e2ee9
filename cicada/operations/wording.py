"""Counts, lists and commands inside sentences."""

import shlex
from collections.abc import Sequence

MOST_NAMED = 10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def named(names: Sequence[str]) -> str:
    """Cut short, so that a message stays a line or two."""
    rest = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def command_line(name: str, **flags: object) -> str:
    """Ready to be pasted into a shell."""
    return shlex.join(["cicada", name, *(f"--{flag}={value}" for flag, value in flags.items())])


def release_command(run_id: str) -> str:
    return command_line("release_run", run_id=run_id)


def pool_name(tags: Sequence[str]) -> str:
    return f"pool {','.join(map(str, tags))}"
