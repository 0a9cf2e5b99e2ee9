"""Commands that run past ticks again."""

from typing import Annotated

from cicada.cli.app import ScheduleId, Session, command, option
from cicada.cli.phrases import server_name, warn_if_silent
from cicada.cli.render import shown
from cicada.cli.runs import Follow, answer_request
from cicada.operations import redo
from cicada.operations.schedules import MOST_TICKS_UNASKED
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
        ticks, run_ids, server = redo.backfill_schedule(
            database, schedule_id, start, end, commit=commit
        )
    if run_ids:
        warn_if_silent(server)
        print(
            f"Asked {server_name(server)} to run {counted(len(run_ids), 'tick')}, "
            f"from {shown(ticks.first)} to {shown(ticks.last)}."
        )
    if active := ticks.tick_count - len(run_ids):
        print(f"Left out {counted(active, 'tick')} already waiting or running.")
