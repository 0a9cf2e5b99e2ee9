"""Past ticks again: one run's, or all those of a period."""

from datetime import datetime, timedelta
from typing import NamedTuple

from cicada.core.errors import BadInputError, CicadaError, naming
from cicada.core.messages import Argument, Command, Switch
from cicada.core.schedule.fields import ONE_RUN_FIELDS
from cicada.core.schedule.validation import problems_of
from cicada.core.schedule.values import read_instant
from cicada.core.time.zones import zone_of
from cicada.core.timing import END_OF_TIME, INSTANT, timing_of
from cicada.operations.context import Context
from cicada.operations.runs.requests import Request, get_run
from cicada.operations.runs.targets import Target, willing_target
from cicada.operations.schedules.editing import MOST_TICKS_UNASKED, lock_schedule
from cicada.store.connection.database import Database
from cicada.store.queries import runs
from cicada.store.queries.schedules import StoredSchedule

MOST_BACKFILLED = 10_000


class Backfill(NamedTuple):
    """The past ticks that a backfill asked for."""

    # Without those that are left to the cursor.
    ticks: list[datetime]
    # How many of them were entered. The rest were waiting or running already.
    entered: int
    # How many were left out, as the cursor has yet to claim them.
    unclaimed: int
    target: Target


def retry_run(context: Context, run_id: str) -> Request:
    """Another attempt at a run's tick, with the schedule's command as it is now."""
    database = context.database
    run, active = get_run(database, run_id)
    # Such parameters were chosen for one occasion, and perhaps for another command than today's.
    if run and run.adhoc_parameters is not None:
        context.caller.require("admin", "Retrying a run with other parameters")
    if run is None or run.end_time is None:
        raise CicadaError(f"The run {run_id} has not ended. Wait for it, or abort it first.")
    if active:
        raise CicadaError(
            "The run is lost, and may still be going. If it is dead: ",
            Command("release_run", run_id=run_id),
        )
    with database.transaction():
        target = willing_target(database, lock_schedule(database, run.schedule_id), run.server_id)
        entered = runs.redo(
            database, run.schedule_id, [run.scheduled_for], run.adhoc_parameters, run.server_id
        )
    if not entered:
        raise CicadaError("Another attempt at that tick is already waiting or running.")
    return Request(entered, target)


def backfill_schedule(
    database: Database,
    schedule_id: str,
    start: str | datetime,
    end: str | datetime,
    *,
    commit: bool = False,
) -> Backfill:
    """A run for each past tick from start to end, both included, whether or not it ran before."""
    with database.transaction():
        stored = lock_schedule(database, schedule_id)
        asked = _past_ticks(stored, start, end, commit)
        unclaimed_from = _unclaimed_from(stored)
        ticks = [tick for tick in asked if tick < unclaimed_from]
        target = willing_target(database, stored)
        entered = runs.count_ticks(database, runs.redo(database, schedule_id, ticks, None))
    return Backfill(ticks, entered, len(asked) - len(ticks), target)


def _unclaimed_from(stored: StoredSchedule) -> datetime:
    """An agent will still run or skip the ticks from here on, so a backfill could double them."""
    cursor = stored.cursor
    if cursor.ticks_from is None:
        return END_OF_TIME
    start = cursor.ticks_from
    if cursor.grace_minute and stored.context.now < cursor.grace_minute + timedelta(minutes=2):
        start = min(start, cursor.grace_minute)
    return max(start, cursor.last_tick + INSTANT) if cursor.last_tick else start


def _past_ticks(
    stored: StoredSchedule, start: str | datetime, end: str | datetime, commit: bool
) -> list[datetime]:
    schedule, context = stored.schedule, stored.context
    for name, problem in problems_of(schedule, context.server_zone).items():
        if name not in ONE_RUN_FIELDS:
            raise CicadaError(f"The schedule is invalid, so mend it first. {problem}")
    if schedule.run_after:
        raise CicadaError(
            f"It has no ticks of its own. Backfill {', '.join(schedule.run_after)}, and it follows."
        )
    first, last = _instant("from", start, stored), _instant("to", end, stored)
    if last < first:
        raise BadInputError(Argument("to"), " is before ", Argument("from"), ".")
    if first > context.now:
        raise BadInputError(
            Argument("from"), " is in the future. Only past ticks can be backfilled."
        )
    timing = timing_of(schedule, context.server_zone, stored.cursor.ticks_from or first)
    stretch = timing.between(first, min(last, context.now))
    if stretch is None:
        raise CicadaError(
            "It has no past tick in that period. Check its mask, first_run_date and last_run_date."
        )
    count = stretch.tick_count
    if count > MOST_BACKFILLED:
        raise BadInputError(
            f"That is {count:,} ticks, and the limit is {MOST_BACKFILLED:,}. Give a shorter period."
        )
    if count > MOST_TICKS_UNASKED and not commit:
        raise BadInputError(f"That is {count:,} ticks. To run them all, ", Switch("commit"), ".")
    return timing.upcoming(stretch.first - INSTANT, count)


def _instant(argument: str, value: str | datetime, stored: StoredSchedule) -> datetime:
    zone = zone_of(stored.schedule.zone_name(stored.context.server_zone))
    with naming(argument):
        return read_instant(value, zone, stored.context.now, end_of_day=argument == "to")
