"""The command that says why a schedule ran, or did not."""

from typing import Annotated

from cicada.cli.app import AsJson, ScheduleId, Session, command, option
from cicada.cli.render import print_json, shown
from cicada.operations.health import explain


@command
def explain_schedule(
    session: Session,
    schedule_id: ScheduleId,
    at: Annotated[str | None, option("at", "In the schedule's zone. Default: now.", "TIME")] = None,
    as_json: AsJson = False,
) -> None:
    """Say why a schedule ran at an instant or did not, and what to do about it."""
    with session.database() as database:
        answer = explain.explain_schedule(database, schedule_id, at)
    if as_json:
        print_json(answer.as_row())
        return
    print(shown(answer.sentence))
    for title, lines in (("Evidence", answer.evidence), ("What to do", answer.advice)):
        if lines:
            print(f"\n{title}", *map(shown, lines), sep="\n  ")
