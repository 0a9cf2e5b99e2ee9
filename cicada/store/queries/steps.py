"""Reading steps: their places in a pipeline, their ticks, and what those are paired with."""

from datetime import datetime
from typing import NamedTuple

from cicada.core.cursor import Cursor
from cicada.store.connection.database import Database


class PairOutcome(NamedTuple):
    """What has become of the upstream's tick that a step's tick is paired with."""

    tick: datetime
    upstream_id: str
    upstream_tick: datetime
    mend_until: datetime | None
    is_tickless: bool
    # succeeded, failed, skipped or not_needed. None while it has yet to end.
    outcome: str | None
    run_id: str | None


class UnpairedResult(NamedTuple):
    """An upstream's result since the step last started, which none of the step's ticks reads."""

    upstream_id: str
    outcome: str
    run_id: str | None
    created_at: datetime


def enabled_steps_below(database: Database, schedule_id: str) -> list[str]:
    rows = database.rows("steps.enabled_steps_below", schedule_id=schedule_id)
    return [row["schedule_id"] for row in rows]


def cursors_in_use(database: Database, schedule_ids: list[str]) -> dict[str, list[Cursor]]:
    """They say only how far each slot has come."""
    found: dict[str, list[Cursor]] = {each: [] for each in schedule_ids}
    for row in database.rows("steps.cursors_in_use", schedule_ids=schedule_ids):
        found[row.pop("schedule_id")].append(Cursor(**row))
    return found


def unmet_pairs(database: Database, run_ids: list[str]) -> list[PairOutcome]:
    return [PairOutcome(**row) for row in database.rows("steps.unmet_pairs", run_ids=run_ids)]


def awaited_pairs(database: Database, schedule_id: str, tick: datetime) -> list[PairOutcome]:
    rows = database.rows("steps.awaited_pairs", schedule_id=schedule_id, tick=tick)
    return [PairOutcome(**row) for row in rows]


def latest_unrun_pairs(database: Database, step_ids: list[str]) -> dict[str, list[PairOutcome]]:
    found: dict[str, list[PairOutcome]] = {}
    for row in database.rows("steps.latest_unrun_pairs", step_ids=step_ids):
        found.setdefault(row.pop("schedule_id"), []).append(PairOutcome(**row))
    return found


def unpaired_results(database: Database, step_ids: list[str]) -> dict[str, list[UnpairedResult]]:
    found: dict[str, list[UnpairedResult]] = {each: [] for each in step_ids}
    for row in database.rows("steps.unpaired_results", step_ids=step_ids):
        found[row.pop("schedule_id")].append(UnpairedResult(**row))
    return found
