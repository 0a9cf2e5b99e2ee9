"""The command that moves schedules."""

from typing import Annotated

from cicada.cli.app import ScheduleIds, Tags, command, option, read_flag_value
from cicada.cli.phrases import server_title
from cicada.cli.render import print_table, shown
from cicada.core.schedule.values import read_integer, read_names
from cicada.core.wording import counted, named, pool_name
from cicada.operations.fleet import Fleet, Move, Selector


@command
def move_schedules(
    fleet: Fleet,
    target: Annotated[str | None, option("to_server_id", "The node to move them to.", "N")] = None,
    pool: Annotated[str | None, option("to_server_tags", "Or the pool.", "A,B")] = None,
    source: Annotated[str | None, option("from_server_id", "Those of this node.", "N")] = None,
    schedule_ids: ScheduleIds = None,
    tags: Tags = None,
    force: Annotated[
        bool, option("force", "With run_offline, don't wait for the old node: it is gone.")
    ] = False,
    commit: Annotated[bool, option("commit", "Do it. Without this, print a preview.")] = False,
) -> None:
    """Move schedules to another node or a pool. A run that is going finishes where it is."""
    source_id = read_flag_value("from_server_id", read_integer, source)
    target_id = read_flag_value("to_server_id", read_integer, target)
    pool_tags = read_flag_value("to_server_tags", read_names, pool)
    selector = Selector(schedule_ids or (), tags or (), server_id=source_id)
    targets, moves = fleet.move_schedules(
        selector, target_id, pool_tags, commit=commit, force=force
    )
    title = shown(pool_name(pool_tags)) if pool_tags else server_title(targets[0])
    if not moves:
        print(f"They are all on {title} already.")
        return
    print_table(
        ["Schedule ID", "From", "To", "Zone"],
        (
            [each.schedule_id, _source_of(each), target_id or title, _zones_of(each)]
            for each in moves
        ),
    )
    _print_caveats(moves, force)
    if pool_tags and not any(server.is_live for server in targets):
        print("That pool has no live node, so they will not run there.")
    elif not pool_tags and targets[0].is_enabled != 1:
        print(f"{shown(targets[0].hostname)} is disabled, so they will not run there.")
    what = f"{counted(len(moves), 'schedule')} to {title}"
    print(f"Moved {what}." if commit else f"Nothing was changed. To move {what}, add --commit.")


def _print_caveats(moves: list[Move], force: bool) -> None:
    if rezoned := sum(each.old_zone != each.new_zone for each in moves):
        print(
            f"The zone changes for {counted(rezoned, 'schedule')}, and with it the ticks. "
            "A schedule with a timezone of its own keeps them."
        )
    held = shown(named([each.schedule_id for each in moves if each.held_by]))
    if held and force:
        print(f"Forced, so these run twice if their old node is alive and cut off: {held}")
    elif held:
        print(f"With run_offline, the move takes effect once the old node has seen it: {held}")
        print("If that node is gone for good, add --force.")


def _source_of(move: Move) -> object:
    return move.from_server_id or pool_name(move.from_server_tags or ())


def _zones_of(move: Move) -> str:
    is_kept = move.old_zone == move.new_zone
    return move.old_zone if is_kept else f"{move.old_zone} -> {move.new_zone}"
