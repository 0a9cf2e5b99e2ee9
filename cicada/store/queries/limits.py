"""The limits that the fleet shares."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cicada.store.connection.database import Database


class LimitUsage(NamedTuple):
    """A limit, and how many runs and schedules use it."""

    name: str
    max_runs: int
    held: int
    # The runs that are due and need it, whatever else they may wait for.
    waiting: int
    schedules: int


def usage(database: Database, names: Iterable[str] | None = None) -> list[LimitUsage]:
    return [LimitUsage(**row) for row in database.rows("limits.usage", names=_listed(names))]


def max_runs(database: Database, names: Iterable[str] | None = None) -> dict[str, int]:
    rows = database.rows("limits.max_runs", names=_listed(names))
    return {row["name"]: row["max_runs"] for row in rows}


def upsert(database: Database, by_name: Mapping[str, int]) -> set[str]:
    """Returns the names that are new."""
    rows = database.rows("limits.upsert", names=list(by_name), max_runs=list(by_name.values()))
    return {row["name"] for row in rows if row["is_new"]}


def lock(database: Database, name: str) -> bool:
    return bool(database.rows("limits.lock", name=name))


def schedules_naming(database: Database, name: str) -> list[str]:
    return [row["schedule_id"] for row in database.rows("limits.schedules_naming", name=name)]


def delete(database: Database, name: str) -> None:
    database.rows("limits.delete", name=name)


def _listed(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else list(names)
