"""Searching schedules and runs a page at a time, and looking at one run."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Generic, NamedTuple, TypeVar

from cicada.core.errors import BadInputError, NotFoundError
from cicada.core.runs import STATUSES, Run
from cicada.core.schedule.values import one_of
from cicada.operations.schedules import changes
from cicada.operations.schedules.reports import Summary, summary_of
from cicada.operations.schedules.selection import read_tags
from cicada.store.connection.database import Database
from cicada.store.queries import archive, browsing, runs, schedules, status
from cicada.store.queries.changes import Change
from cicada.store.queries.runs import ActiveRun

STATES = ("failing", "running", "paused", "invalid", "enabled", "disabled")
_EVERY_ONE = 2**31

Item = TypeVar("Item")

last_results = browsing.last_results
next_up = browsing.next_up
recent_results = browsing.recent_results
recent_skips = runs.recent_skips


class Page(NamedTuple, Generic[Item]):
    items: list[Item]
    # For the next page, if there is one.
    next_cursor: str | None


def find_schedules(
    database: Database,
    *,
    search: str = "",
    state: str | None = None,
    tags: Sequence[str] = (),
    server_id: int | None = None,
    cursor: str | None = None,
    limit: int,
    show_env: bool = False,
) -> Page[Summary]:
    """In the order of their ids. Each word of `search` is in the id, text, command or tags."""
    state = one_of(*STATES)(state) if state else None
    among = None
    if state == "failing":
        among = [each.schedule_id for each in status.failing(database, _EVERY_ONE).items]
    found = browsing.find_schedules(
        database,
        search.split(),
        state=state,
        among=among,
        tags=list(read_tags(tags) or ()) or None,
        server_id=server_id,
        after=_read_cursor(cursor, str),
        limit=limit + 1,
    )
    ids, next_cursor = _page(found, limit, str)
    stored = schedules.list_schedules(database, among=ids)
    stored.sort(key=lambda each: ids.index(each.schedule.schedule_id))
    return Page([summary_of(each, 1, show_env) for each in stored], next_cursor)


def find_runs(
    database: Database,
    *,
    schedule_id: str | None = None,
    server_id: int | None = None,
    status: str | None = None,
    since: datetime | timedelta | None = None,
    cursor: str | None = None,
    limit: int,
) -> Page[Run]:
    time, run_id = _read_cursor(cursor, _run_key) or (None, None)
    found = browsing.find_runs(
        database,
        schedule_id=schedule_id,
        server_id=server_id,
        status=one_of(*STATUSES)(status) if status else None,
        since=runs.clock(database) - since if isinstance(since, timedelta) else since,
        time=time,
        run_id=run_id,
        limit=limit + 1,
    )
    return _page(found, limit, lambda run: f"{run.start_time.isoformat()} {run.schedule_log_id}")


def find_changes(
    database: Database,
    *,
    schedule_id: str | None = None,
    server_id: int | None = None,
    cursor: str | None = None,
    limit: int,
    show_env: bool = False,
) -> Page[Change]:
    found = changes.list_changes(
        database,
        schedule_id=schedule_id,
        server_id=server_id,
        below=_read_cursor(cursor, int),
        limit=limit + 1,
        show_env=show_env,
    )
    return _page(found, limit, lambda change: str(change.change_id))


def get_run(database: Database, run_id: str) -> tuple[Run | None, ActiveRun | None]:
    """Its row in the log unless it still waits, and its slot unless it has ended."""
    # In this order, as a run leaves the first table only for the second.
    active = runs.active_runs(database, run_id=run_id)
    found = runs.list_runs(database, run_id=run_id) or archive.archived_runs(database, run_id)
    if not (found or active):
        raise NotFoundError(f"No run has the id {run_id!r}. It may have been withdrawn.")
    return next(iter(found), None), next(iter(active), None)


def _page(found: list[Item], limit: int, key: Callable[[Item], str]) -> Page[Item]:
    if len(found) <= limit:
        return Page(found, None)
    return Page(found[:limit], urlsafe_b64encode(key(found[limit - 1]).encode()).decode())


def _read_cursor(cursor: str | None, read: Callable[[str], Item]) -> Item | None:
    if not cursor:
        return None
    try:
        key = urlsafe_b64decode(cursor).decode()
        if key and "\0" not in key:
            return read(key)
    except ValueError:
        pass
    raise BadInputError("cursor: it is not one that this list gave. Begin again without it.")


def _run_key(text: str) -> tuple[datetime, str]:
    time, _, run_id = text.partition(" ")
    return datetime.fromisoformat(time), run_id
