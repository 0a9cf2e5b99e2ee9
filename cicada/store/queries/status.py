"""Reading what needs attention across the fleet."""

from collections.abc import Callable
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

from cicada.core.schedule.fields import Schedule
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


class Failing(NamedTuple):
    """A schedule whose latest finished run was bad."""

    schedule_id: str
    server_id: int
    run_id: str
    status: str
    returncode: int | None
    end_time: datetime


class Invalid(NamedTuple):
    """A schedule that an agent could not read."""

    schedule_id: str
    server_id: int | None
    problem: str


class Lost(NamedTuple):
    """A run whose node or worker is silent, and which keeps its slot."""

    schedule_id: str
    server_id: int | None
    run_id: str
    started_at: datetime
    silent_since: datetime | None
    worker: str | None


class Deserted(NamedTuple):
    """An enabled schedule whose pool has no live node."""

    schedule_id: str
    server_tags: list[str]


class Moving(NamedTuple):
    """A run_offline schedule whose old node has yet to see its move."""

    schedule_id: str
    from_server_id: int
    server_id: int | None
    server_tags: list[str] | None


class Paused(NamedTuple):
    """A paused schedule, with who paused it and why."""

    schedule_id: str
    server_id: int | None
    paused_at: datetime | None
    paused_until: datetime | None
    paused_by: str | None
    pause_reason: str | None


class Unattended(NamedTuple):
    """Schedules of one node that came due at the same time, and that no agent has read."""

    schedule_ids: list[str]
    total: int
    server_id: int | None
    # None after an edit. Only then are the rest set.
    due_at: datetime | None
    mask: str
    zone: str | None
    first_run_date: datetime | None
    last_run_date: datetime | None
    ticks_from: datetime
    accounted_until: datetime
    delay: float


def totals(database: Database) -> Totals:
    return Totals(**database.rows("status.totals")[0])


def failing(database: Database, limit: int) -> Excerpt[Failing]:
    return _excerpt(database, "status.failing", Failing, limit)


def invalid(database: Database, limit: int) -> Excerpt[Invalid]:
    return _excerpt(database, "status.invalid", Invalid, limit)


def may_need_shell(database: Database) -> list[Schedule]:
    """With only their ids, nodes and commands."""
    return [Schedule(**row) for row in database.rows("status.may_need_shell")]


def lost(database: Database, limit: int) -> Excerpt[Lost]:
    return _excerpt(database, "status.lost", Lost, limit)


def deserted(database: Database, limit: int | None = None) -> Excerpt[Deserted]:
    return _excerpt(database, "status.deserted", Deserted, limit)


def moving(database: Database, limit: int | None = None) -> Excerpt[Moving]:
    return _excerpt(database, "status.moving", Moving, limit)


def paused(database: Database, limit: int) -> Excerpt[Paused]:
    return _excerpt(database, "status.paused", Paused, limit)


def unattended(database: Database, cutoff: datetime, limit: int) -> list[Unattended]:
    rows = database.rows("status.unattended", cutoff=cutoff, limit=limit)
    return [Unattended(**row) for row in rows]


def _excerpt(
    database: Database, query: str, make: Callable[..., Item], limit: int | None
) -> Excerpt[Item]:
    rows = database.rows(query, limit=limit)
    total = max((row.pop("total") for row in rows), default=0)
    return Excerpt([make(**row) for row in rows], total)
