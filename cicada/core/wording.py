"""Counts and lists inside sentences."""

from collections.abc import Sequence

MOST_NAMED = 10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def named(names: Sequence[str]) -> str:
    """Cut short, so that a message stays a line or two."""
    rest = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def pool_name(tags: Sequence[str]) -> str:
    return f"pool {','.join(map(str, tags))}"
