"""The command that says why a schedule ran, or did not."""

from typing import Annotated

from cicada.cli.app import AsJson, ScheduleId, command, option
from cicada.cli.render import print_json, shown
from cicada.core.messages import COMMAND_LINE
from cicada.operations.fleet import Fleet


@command
def explain_schedule(
    fleet: Fleet,
    schedule_id: ScheduleId,
    at: Annotated[str | None, option("at", "In the schedule's zone. Default: now.", "TIME")] = None,
    as_json: AsJson = False,
) -> None:
    """Say why a schedule ran at an instant or did not, and what to do about it."""
    answer = fleet.explain_schedule(schedule_id, at)
    if as_json:
        print_json(answer.as_row(COMMAND_LINE))
        return
    print(shown(answer.sentence))
    advice = answer.advice_in(COMMAND_LINE)
    for title, lines in (("Evidence", answer.evidence), ("What to do", advice)):
        if lines:
            print(f"\n{title}", *map(shown, lines), sep="\n  ")
