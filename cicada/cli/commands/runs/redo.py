"""Commands that run past ticks again."""

from typing import Annotated

from cicada.cli.app import ScheduleId, Session, command, option
from cicada.cli.commands.runs.requests import Follow, answer_request
from cicada.cli.phrases import warn_if_silent
from cicada.cli.render import shown
from cicada.operations.runs import redo
from cicada.operations.schedules.editing import MOST_TICKS_UNASKED
from cicada.operations.wording import counted


@command
def retry_run(
    session: Session,
    run_id: Annotated[str, option("run_id", "A run that has ended.", "ID")],
    follow: Follow = False,
) -> None:
    """Run a run's tick again, with the same CICADA_SCHEDULED_FOR."""
    with session.database() as database:
        answer_request(database, redo.retry_run(database, run_id), follow)


@command
def backfill_schedule(
    session: Session,
    schedule_id: ScheduleId,
    start: Annotated[str, option("from", "In the schedule's zone.", "TIME")],
    end: Annotated[str, option("to", "Included. A bare date includes that day.", "TIME")],
    commit: Annotated[bool, option("commit", f"Allow over {MOST_TICKS_UNASKED:,} ticks.")] = False,
) -> None:
    """Run each past tick of a period, oldest first."""
    with session.database() as database:
        ticks, entered, unclaimed, place = redo.backfill_schedule(
            database, schedule_id, start, end, commit=commit
        )
    if entered:
        warn_if_silent(place)
        print(
            f"Asked {shown(place.name)} to run {counted(entered, 'tick')}, "
            f"from {shown(ticks[0])} to {shown(ticks[-1])}."
        )
    if active := len(ticks) - entered:
        print(f"Left out {counted(active, 'tick')} already waiting or running.")
    if unclaimed:
        print(
            f"Left out {counted(unclaimed, 'tick')} that no agent has claimed yet, and that could "
            "run twice. Whatever the next pass skips can be backfilled after it."
        )
