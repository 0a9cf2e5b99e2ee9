"""The fleet at a glance."""

from datetime import datetime, timedelta
from typing import NamedTuple

from cicada.core.errors import BadInputError
from cicada.core.schedule.shell_syntax import shell_need_in_words
from cicada.core.timing import INSTANT, timing_from
from cicada.operations.schedules.guesses import stored_guess
from cicada.store.connection.database import Database
from cicada.store.queries import limits, runs, schedules, servers, status, steps
from cicada.store.queries.limits import LimitUsage
from cicada.store.queries.retention import HistorySize, history_size
from cicada.store.queries.runs import ActiveRun
from cicada.store.queries.servers import Server
from cicada.store.queries.status import (
    Deserted,
    Excerpt,
    Failing,
    Invalid,
    Lost,
    Moving,
    Paused,
    Unattended,
)
from cicada.store.queries.workers import UnservedType, unserved_task_types
from cicada.store.schema import check_schema

# Cron starts a pass each minute, so this is two of them missed.
OVERDUE_AFTER = timedelta(minutes=2)
# The results of a run that count against its schedule.
FAILURES = ("failed", "timed_out", "lost")


class Overdue(NamedTuple):
    """A schedule that no agent has attended to since it came due."""

    schedule_id: str
    server_id: int | None
    due_at: datetime


class NeedsShell(NamedTuple):
    """A schedule whose command has shell syntax, and no shell to act on it."""

    schedule_id: str
    server_id: int | None
    problem: str


class Guessed(NamedTuple):
    """A join whose upstreams' ticks lie too far apart to be paired."""

    schedule_id: str
    server_id: int | None
    problem: str


class FleetStatus(NamedTuple):
    """What `status`, the overview and the metrics show."""

    read_at: datetime
    schedule_count: int
    servers: list[Server]
    lost: Excerpt[Lost]
    no_live_node: Excerpt[Deserted]
    moving: Excerpt[Moving]
    overdue: Excerpt[Overdue]
    failing: Excerpt[Failing]
    invalid: Excerpt[Invalid]
    needs_shell: Excerpt[NeedsShell]
    needs_mask: Excerpt[Guessed]
    paused: Excerpt[Paused]
    waiting: Excerpt[ActiveRun]
    running: Excerpt[ActiveRun]
    unserved_types: list[UnservedType]
    history: HistorySize
    limits: list[LimitUsage]


def fleet_status(database: Database, limit: int) -> FleetStatus:
    """With every node, and at most `limit` of each other list."""
    now, totals = runs.clock(database), status.totals(database)
    return FleetStatus(
        now,
        totals.schedules,
        servers.list_servers(database),
        status.lost(database, limit),
        status.deserted(database, limit),
        status.moving(database, limit),
        _overdue(database, now - OVERDUE_AFTER, limit),
        status.failing(database, limit),
        status.invalid(database, limit),
        _needing_shell(database, limit),
        _guessed(database, limit),
        status.paused(database, limit),
        Excerpt(runs.active_runs(database, is_started=False, limit=limit), totals.waiting),
        Excerpt(runs.active_runs(database, is_started=True, limit=limit), totals.running),
        unserved_task_types(database),
        history_size(database),
        limits.usage(database),
    )


def check_health(database: Database) -> None:
    """Raises unless the database answers, with a schema that this release can use."""
    check_schema(database)


def _needing_shell(database: Database, limit: int) -> Excerpt[NeedsShell]:
    found = [
        NeedsShell(each.schedule_id, each.server_id, problem)
        for each in status.may_need_shell(database)
        if (problem := shell_need_in_words(each))
    ]
    return Excerpt(found[:limit], len(found))


def _guessed(database: Database, limit: int) -> Excerpt[Guessed]:
    ids = steps.possible_guesses(database)
    found = [
        Guessed(each.schedule.schedule_id, each.schedule.server_id, problem)
        for each in (schedules.list_schedules(database, among=ids) if ids else [])
        if (problem := stored_guess(each))
    ]
    return Excerpt(found[:limit], len(found))


def _overdue(database: Database, cutoff: datetime, limit: int) -> Excerpt[Overdue]:
    overdue: list[Overdue] = []
    total = 0
    for group in status.unattended(database, cutoff, limit):
        if due_at := group.due_at or _due_since_edit(group, cutoff):
            overdue += [Overdue(each, group.server_id, due_at) for each in group.schedule_ids]
            total += group.total
    return Excerpt(sorted(overdue, key=lambda each: (each.due_at, each.schedule_id))[:limit], total)


def _due_since_edit(group: Unattended, cutoff: datetime) -> datetime | None:
    try:
        timing = timing_from(
            group.mask, group.zone, group.first_run_date, group.last_run_date, group.ticks_from
        )
    except BadInputError:
        return None
    tick, delay = timing.first_from(group.accounted_until + INSTANT), timedelta(0, group.delay)
    return tick + delay if tick and tick < cutoff - delay else None
