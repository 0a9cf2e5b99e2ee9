"""Reading steps: their places in a pipeline, their ticks, and what those are paired with."""

from datetime import datetime
from typing import NamedTuple

from cicada.core.cursor import Cursor
from cicada.core.pipelines.pairing import StepTick
from cicada.core.schedule.fields import Schedule, load_schedule
from cicada.store.connection.database import Database
from cicada.store.queries.agent import as_json, step_tick_row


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


class OpenedTick(NamedTuple):
    """A step's tick that has come due, or has been asked for."""

    slot: int
    is_open: bool
    # `run`, or why it was skipped. None until it is first judged.
    verdict: str | None


def pipelines_around(
    database: Database, edited_ids: list[str], upstream_ids: list[str]
) -> list[tuple[Schedule, datetime | None]]:
    """Each schedule comes with when its timing came into force."""
    rows = database.rows("steps.pipelines_around", edited_ids=edited_ids, upstream_ids=upstream_ids)
    return [(load_schedule(row["definition"]), row["ticks_from"]) for row in rows]


def possible_guesses(database: Database) -> list[str]:
    return [row["schedule_id"] for row in database.rows("steps.possible_guesses")]


def count_older_open_ticks(database: Database, schedule_id: str) -> int:
    return int(database.value("steps.count_older_open_ticks", schedule_id=schedule_id))


def opened_ticks(database: Database, schedule_id: str, tick: datetime) -> list[OpenedTick]:
    """One for each slot that has it."""
    rows = database.rows("steps.opened_ticks", schedule_id=schedule_id, tick=tick)
    return [OpenedTick(**row) for row in rows]


def pairs_of(database: Database, schedule_id: str, tick: datetime) -> list[PairOutcome]:
    rows = database.rows("steps.pairs_of", schedule_id=schedule_id, tick=tick)
    return [PairOutcome(**row) for row in rows]


def outcomes_of(database: Database, step: Schedule, step_tick: StepTick) -> list[PairOutcome]:
    """Like `pairs_of`, for a tick that the database does not hold."""
    pairs = as_json(step_tick_row(step.schedule_id, 0, step_tick)["pairs"])
    rows = database.rows(
        "steps.outcomes_of",
        schedule_id=step.schedule_id,
        tick=step_tick.tick,
        pairs=pairs,
        run_when=step.run_when,
    )
    return [PairOutcome(**row) for row in rows]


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
