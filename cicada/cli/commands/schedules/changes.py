"""Commands that show who changed what, and undo it."""

from functools import partial
from typing import Annotated

from cicada.cli.app import (
    DEFAULT_LIMIT,
    AsJson,
    Limit,
    ShowEnv,
    command,
    option,
    read_flag_value,
    read_limit,
    schedule_option,
)
from cicada.cli.commands.runs.requests import read_duration_or_instant
from cicada.cli.render import print_json, print_table, shown
from cicada.core.node_names import NodeNames
from cicada.core.paging import first_items
from cicada.core.schedule.values import read_integer
from cicada.operations.fleet import Change, Fleet, differences_of, story_of, subject_of

LONGEST_VALUE = 60


@command
def list_changes(
    fleet: Fleet,
    schedule_id: Annotated[str | None, schedule_option("Only this schedule's.")] = None,
    server_id: Annotated[str | None, option("server_id", "Only this node's own.", "N")] = None,
    since: Annotated[str | None, option("since", "2h, yesterday or a date.", "D")] = None,
    limit: Limit = DEFAULT_LIMIT,
    show_env: ShowEnv = False,
    as_json: AsJson = False,
) -> None:
    """List changes to schedules and nodes, newest first."""
    node = read_flag_value("server_id", read_integer, server_id)
    start = read_flag_value("since", read_duration_or_instant, since)
    most = read_limit(limit)
    read_page = partial(
        fleet.list_changes,
        schedule_id=schedule_id,
        server_id=node,
        since=start,
        show_env=show_env,
    )
    found = first_items(read_page, most)
    if as_json:
        print_json([change._asdict() for change in found])
        return
    nodes = NodeNames(fleet.list_servers)
    print_table(
        ["Change ID", "When", "Who", "Action", "Of", "Values"],
        (row for change in found for row in _rows_of(change, nodes)),
    )


@command
def revert_change(
    fleet: Fleet,
    change_id: Annotated[str, option("change_id", "From list_changes.", "N")],
    force: Annotated[
        bool, option("force", "Even over later edits, or if the result is invalid.")
    ] = False,
    commit: Annotated[bool, option("commit", "Allow a long backlog of ticks.")] = False,
) -> None:
    """Undo one change. That is recorded as a change of its own."""
    number = read_flag_value("change_id", read_integer, change_id)
    change = fleet.revert_change(number, force=force, commit=commit)
    verb = {"created": "Deleted", "deleted": "Restored"}.get(change.action, "Reverted")
    print(f"{verb} {shown(subject_of(change))}.")
    if change.action == "changed":
        for name, before, after in differences_of(change):
            print(f"  {name}: {_brief(after)} -> {_brief(before)}")


def _rows_of(change: Change, nodes: NodeNames) -> list[list[object]]:
    story = "".join(map(shown, story_of(change)))
    lines = [
        f"{name}: {_brief(before)} -> {_brief(after)}"
        if change.before and change.after
        else f"{name}: {_brief(after if change.after else before)}"
        for name, before, after in differences_of(change)
    ]
    first, *rest = [story, *lines] if story or not lines else lines
    heading = [change.change_id, change.changed_at, change.changed_by, change.deed]
    rows: list[list[object]] = [[*heading, subject_of(change, nodes.name_of), first]]
    return rows + [["", "", "", "", "", line] for line in rest]


def _brief(value: object) -> str:
    text = shown(value) or "(none)"
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 3]}..."
