"""Reading runs and their output, and asking for new ones."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from cicada.core.paging import LONGEST_PAGE
from cicada.core.runs import Run
from cicada.store.connection.database import Database, Row
from cicada.store.queries.agent import as_json, step_tick_row

if TYPE_CHECKING:
    from cicada.core.pipelines.pairing import StepTick


class ActiveRun(NamedTuple):
    """A run that is waiting or going."""

    run_id: str
    schedule_id: str
    server_id: int | None
    origin: str
    scheduled_for: datetime | None
    attempt: int
    not_before: datetime
    # None while it waits.
    started_at: datetime | None
    # Its node is silent, and it keeps its slot.
    is_lost: bool
    # None once it runs. Else no_live_node, server_disabled, pause, retry, not_yet, delay, overlap,
    # earlier_tick, chain, max_jobs, limit or agent, and for a task no_worker or worker.
    waits_for: str | None
    worker: str | None = None
    # The limits that it holds, or while it waits those that it needs.
    limits: list[str] | None = None


class SkippedTicks(NamedTuple):
    """A range of ticks that did not run, as people see it listed."""

    first_tick: datetime
    last_tick: datetime
    tick_count: int
    reason: str


class SlotTick(NamedTuple):
    """A step's tick in one of its slots."""

    schedule_id: str
    slot: int
    step_tick: "StepTick"


def runs_from(rows: list[Row]) -> list[Run]:
    """Rows of either log. Other columns are passed over."""
    return [
        Run(**{name: row[name] for name in Run._fields if name != "former_hostname"})
        for row in rows
    ]


def logged_run(database: Database, run_id: str) -> Run | None:
    """None if it has yet to start, or has been archived."""
    return next(iter(runs_from(database.rows("runs.logged_run", run_id=run_id))), None)


def active_runs(
    database: Database,
    *,
    run_id: str | None = None,
    schedule_id: str | None = None,
    server_id: int | None = None,
    tick: datetime | None = None,
    is_started: bool | None = None,
    limit_name: str | None = None,
    limit: int | None = None,
) -> list[ActiveRun]:
    rows = database.rows(
        "runs.active_runs",
        run_id=run_id,
        schedule_id=schedule_id,
        server_id=server_id,
        tick=tick,
        is_started=is_started,
        limit_name=limit_name,
        limit=limit,
    )
    return [ActiveRun(**row) for row in rows]


def recent_skips(database: Database, schedule_id: str, limit: int) -> list[SkippedTicks]:
    limit = min(limit, LONGEST_PAGE)
    rows = database.rows("runs.recent_skips", schedule_id=schedule_id, limit=limit)
    return [SkippedTicks(**row) for row in rows]


def request_run(
    database: Database, schedule_id: str, parameters: str | None, *, alone: bool = False
) -> list[str]:
    rows = database.rows(
        "runs.request_run", schedule_id=schedule_id, parameters=parameters, alone=alone
    )
    return [row["run_id"] for row in rows]


def is_active(database: Database, run_id: str) -> bool:
    return bool(database.value("runs.is_active", run_id=run_id))


class RewindSigns(NamedTuple):
    """What a database shows of a rewind, to somebody who is not a node."""

    # These two hold until the first agent or worker has looked.
    is_restored: bool
    is_new_server: bool
    has_gone_back: bool
    is_held: bool


def rewind_signs(database: Database, seconds: float) -> RewindSigns:
    (row,) = database.rows("runs.rewind_signs", seconds=seconds)
    return RewindSigns(**row)


def waits_at_limit(database: Database, run_id: str) -> bool | None:
    """None if the run does not wait at all."""
    waits: bool | None = database.value("runs.waits_at_limit", run_id=run_id)
    return waits


def request_exec(
    database: Database, run_id: str, schedule_id: str, server_id: int, force: bool = False
) -> str | None:
    """Enters a run on this node. Returns None, or the word that says why it can't."""
    refusal: str | None = database.value(
        "runs.request_exec",
        run_id=run_id,
        schedule_id=schedule_id,
        server_id=server_id,
        force=force,
    )
    return refusal


def redo(
    database: Database,
    schedule_id: str,
    ticks: Sequence[datetime | None],
    parameters: str | None,
    only_node: int | None = None,
    *,
    alone: bool = False,
    own_ticks: Sequence[SlotTick] = (),
    ticks_below: Sequence[SlotTick] = (),
    like_run: str | None = None,
) -> list[str]:
    """The new runs' ids. The caller has locked the schedule."""
    rows = database.rows(
        "runs.redo",
        schedule_id=schedule_id,
        ticks=list(ticks),
        parameters=parameters,
        only_node=only_node,
        alone=alone,
        own_ticks=as_json([step_tick_row(*each) for each in own_ticks]),
        ticks_below=as_json([step_tick_row(*each) for each in ticks_below]),
        like_run=like_run,
    )
    return [row["run_id"] for row in rows]


def pending_retry(database: Database, run: Run) -> ActiveRun | None:
    """A later attempt at the same tick or request, whose time has yet to come."""
    run_id = database.value(
        "runs.pending_retry",
        schedule_id=run.schedule_id,
        server_id=run.server_id,
        tick=run.scheduled_for,
        dated_at=run.dated_at,
    )
    return next(iter(active_runs(database, run_id=run_id)), None) if run_id else None


def hasten(database: Database, run_id: str) -> bool:
    """False if the run no longer waits."""
    return bool(database.rows("runs.hasten", run_id=run_id))


def force(database: Database, run_ids: list[str]) -> None:
    database.rows("runs.force", run_ids=run_ids)


def count_ticks(database: Database, run_ids: list[str]) -> int:
    return int(database.value("runs.count_ticks", run_ids=run_ids))


def lock_if_lost(database: Database, run_id: str) -> bool | None:
    """None if the run is not active."""
    is_lost: bool | None = database.value("runs.lock_if_lost", run_id=run_id)
    return is_lost


def release_run(database: Database, run_id: str, detail: str) -> bool:
    return bool(database.value("runs.release_run", run_id=run_id, detail=detail))


def next_attempt_id(database: Database, run_id: str) -> str:
    return str(database.value("runs.next_attempt_id", run_id=run_id))


def withdraw_run(database: Database, run_id: str) -> None:
    database.rows("runs.abort_run", run_id=run_id, only_waiting=True)


def abort_run(database: Database, run_id: str) -> None:
    database.rows("runs.abort_run", run_id=run_id, only_waiting=False)


def output_after(database: Database, run_id: str, position: int) -> list[tuple[int, bytes]]:
    rows = database.rows("runs.output_after", run_id=run_id, position=position)
    return [(row["byte_offset"], bytes(row["data"])) for row in rows]


def clock(database: Database) -> datetime:
    now: datetime = database.value("schema.clock")
    return now
