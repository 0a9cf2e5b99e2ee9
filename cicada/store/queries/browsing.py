"""Reading a fleet a page at a time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from cicada.core.paging import LONGEST_PAGE
from cicada.core.runs import Run
from cicada.store.connection.database import Database
from cicada.store.queries.runs import runs_from


class RecentRun(NamedTuple):
    """One run, as the strip of a schedule's latest results shows it."""

    run_id: str
    status: str
    start_time: datetime


class NextTick(NamedTuple):
    """A tick that is coming, and where it will run."""

    next_tick: datetime
    schedule_id: str
    server_id: int | None
    server_tags: list[str] | None
    is_external: int


class Spans(NamedTuple):
    """The minutes in which one node's runs began, ended and failed."""

    firsts: Sequence[int] = ()
    lasts: Sequence[int] = ()
    failures: Sequence[int] = ()


class LastResult(NamedTuple):
    """A schedule's latest finished run."""

    schedule_id: str
    start_time: datetime
    end_time: datetime
    # Whether the schedule is, which an earlier run may have made it.
    is_failing: bool


def find_schedules(database: Database, words: Sequence[str], **filters: object) -> list[str]:
    rows = database.rows("browsing.find_schedules", words=_patterns(words), **filters)
    return [row["schedule_id"] for row in rows]


def matching_ids(database: Database, words: Sequence[str], tags: Sequence[str]) -> list[str]:
    rows = database.rows("browsing.matching_ids", words=_patterns(words), tags=list(tags) or None)
    return [row["schedule_id"] for row in rows]


def _patterns(words: Sequence[str]) -> list[str] | None:
    return ["%" + re.sub(r"[\\%_]", r"\\\g<0>", word.lower()) + "%" for word in words] or None


def recent_results(
    database: Database, schedule_ids: list[str], limit: int
) -> dict[str, list[RecentRun]]:
    results = defaultdict(list)
    limit = min(limit, LONGEST_PAGE // (len(schedule_ids) or 1))
    for row in database.rows("browsing.recent_results", schedule_ids=schedule_ids, limit=limit):
        results[row.pop("schedule_id")].append(RecentRun(**row))
    return results


def find_runs(database: Database, **filters: object) -> list[Run]:
    return runs_from(database.rows("browsing.find_runs", **filters))


def next_up(database: Database, limit: int) -> list[NextTick]:
    return [NextTick(**row) for row in database.rows("browsing.next_up", limit=limit)]


def spans_since(
    database: Database, since: datetime, until: datetime, lookback: datetime
) -> dict[int, Spans]:
    rows = database.rows("browsing.spans_since", since=since, until=until, lookback=lookback)
    return {row.pop("server_id"): Spans(**row) for row in rows}


def last_results(database: Database) -> list[LastResult]:
    return [LastResult(**row) for row in database.rows("browsing.last_results")]
