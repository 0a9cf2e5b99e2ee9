"""Moving schedules from node to node."""

from typing import NamedTuple

from cicada.core.errors import BadInputError
from cicada.operations.selection import Selector, lock_selected
from cicada.operations.servers import get_server
from cicada.store import controls
from cicada.store.database import Database
from cicada.store.servers import Server


class Move(NamedTuple):
    schedule_id: str
    from_server_id: int | None
    # The zone that its mask is read in, before and after.
    old_zone: str
    new_zone: str


class MovePlan(NamedTuple):
    target: Server
    # Without those that are there already.
    moves: list[Move]


def move_schedules(
    database: Database, selector: Selector, to_server_id: int, *, commit: bool
) -> MovePlan:
    if not (selector.narrows or selector.everything):
        raise BadInputError("Say which schedules: by --from_server_id, --schedule_id or --tag.")
    with database.transaction():
        target = get_server(database, to_server_id)
        moves = [
            Move(
                each.schedule_id,
                each.server_id,
                each.zone_name,
                each._replace(server_zone=target.timezone).zone_name,
            )
            for each in lock_selected(database, selector)
            if each.server_id != to_server_id
        ]
        if commit:
            controls.move(database, [move.schedule_id for move in moves], to_server_id)
    return MovePlan(target, moves)
