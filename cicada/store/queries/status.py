"""Reading the fleet at a glance. Its troubles are in `troubles.py`."""

from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

from cicada.store.connection.database import Database

Item = TypeVar("Item")


class Excerpt(NamedTuple, Generic[Item]):
    """The start of a list, and its whole length."""

    items: list[Item]
    total: int


class Totals(NamedTuple):
    """How many schedules and active runs the fleet has."""

    schedules: int
    running: int
    waiting: int


class Deserted(NamedTuple):
    """An enabled schedule whose pool has no live node."""

    schedule_id: str
    server_tags: list[str]
    team: str | None


class Moving(NamedTuple):
    """A run_offline schedule whose old node has yet to see its move."""

    schedule_id: str
    from_server_id: int


class PausedSchedule(NamedTuple):
    """A paused schedule, with who paused it and why."""

    schedule_id: str
    server_id: int | None
    paused_at: datetime | None
    paused_until: datetime | None
    paused_by: str | None
    pause_reason: str | None


def totals(database: Database) -> Totals:
    return Totals(**database.rows("status.totals")[0])


def deserted(database: Database) -> Excerpt[Deserted]:
    found = [Deserted(**row) for row in database.rows("status.deserted")]
    return Excerpt(found, len(found))


def moving(database: Database) -> Excerpt[Moving]:
    found = [Moving(**row) for row in database.rows("status.moving")]
    return Excerpt(found, len(found))


def paused(database: Database, limit: int) -> Excerpt[PausedSchedule]:
    rows = database.rows("status.paused", limit=limit)
    total = max((row.pop("total") for row in rows), default=0)
    return Excerpt([PausedSchedule(**row) for row in rows], total)
