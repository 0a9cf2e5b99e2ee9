"""The fleet at a glance."""

from collections import defaultdict
from datetime import datetime
from typing import Any, NamedTuple

from cicada.operations.context import Context
from cicada.operations.health.troubles.findings import all_findings
from cicada.operations.health.troubles.listing import Trouble, troubles_among
from cicada.store.connection.database import Database
from cicada.store.queries import freezes, limits, runs, servers, status
from cicada.store.queries.freezes import Freeze
from cicada.store.queries.limits import LimitUsage
from cicada.store.queries.retention import HistorySize, history_size
from cicada.store.queries.runs import ActiveRun
from cicada.store.queries.servers import Server
from cicada.store.queries.status import Excerpt, PausedSchedule
from cicada.store.queries.troubles import Finding
from cicada.store.schema import check_schema

# The effects that are also listed and counted by themselves, whatever their causes.
_LISTED_EFFECTS = (
    "lost", "no_live_node", "overdue", "failing", "gap", "invalid", "needs_shell", "needs_mask",
    "moving",
)  # fmt: skip


class FleetStatus(NamedTuple):
    """What `status`, the overview and the metrics show."""

    read_at: datetime
    schedule_count: int
    troubles: list[Trouble]
    # The findings of those troubles again, by effect.
    effects: dict[str, Excerpt[dict[str, Any]]]
    # By type of task, how many schedules no worker serves.
    unserved_types: dict[str, int]
    # Each broken channel, with its problem.
    broken_channels: list[dict[str, Any]]
    # False if no alert would reach anybody.
    has_channel: bool
    servers: list[Server]
    paused: Excerpt[PausedSchedule]
    waiting: Excerpt[ActiveRun]
    running: Excerpt[ActiveRun]
    history: HistorySize
    limits: list[LimitUsage]
    # Those in force or to come.
    freezes: list[Freeze]


def fleet_status(context: Context, limit: int) -> FleetStatus:
    """With every trouble and every node, and at most `limit` of each other list."""
    from cicada.operations.health.alerts import has_channel  # Few commands need its imports.

    database = context.database
    now, totals = runs.clock(database), status.totals(database)
    findings, nodes = all_findings(context), servers.list_servers(database)
    unserved: dict[str, int] = defaultdict(int)
    for each in findings:
        if each.effect == "no_worker" and each.facts:
            unserved[each.facts["task_type"]] += 1
    return FleetStatus(
        now,
        totals.schedules,
        troubles_among(findings, nodes),
        {effect: _with_effect(findings, effect, limit) for effect in _LISTED_EFFECTS},
        dict(sorted(unserved.items())),
        [each.facts or {} for each in findings if each.kind == "broken_channel"],
        has_channel(context.config, database),
        nodes,
        status.paused(database, limit),
        _excerpt(runs.active_runs(database, is_started=False, limit=limit), limit, totals.waiting),
        _excerpt(runs.active_runs(database, is_started=True, limit=limit), limit, totals.running),
        history_size(database),
        limits.usage(database),
        freezes.list_freezes(database),
    )


def check_health(database: Database) -> None:
    """Raises unless the database answers, with a schema that this release can use."""
    check_schema(database)


def _excerpt(found: list[ActiveRun], limit: int, counted: int) -> Excerpt[ActiveRun]:
    """Runs have come and gone since they were counted, and the count must fit the list."""
    return Excerpt(found, len(found) if len(found) < limit else max(counted, limit))


def _with_effect(findings: list[Finding], effect: str, limit: int) -> Excerpt[dict[str, Any]]:
    found = [each for each in findings if each.effect == effect]
    if effect == "no_live_node":  # A pool's schedule is listed under each of its silent members.
        found = list({each.schedule_id: each._replace(server_id=None) for each in found}.values())
    found.sort(key=lambda each: (each.since.timestamp() if each.since else 0, each.schedule_id))
    if effect == "failing":
        found.reverse()
    items = [
        {"schedule_id": each.schedule_id, "server_id": each.server_id, **(each.facts or {})}
        for each in found[:limit]
    ]
    return Excerpt(items, len(found))
