"""Shares work out among nodes, and moves no more of it than an even share needs."""

from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# A move must narrow the gap between two nodes by this fraction of the mean load, or of the mean
# group's load if that is less.
LEAST_GAIN = 0.02


class MoveGroup(NamedTuple):
    """Schedules that move together."""

    seconds: float
    schedule_ids: tuple[str, ...]
    server_id: int


def spread(groups: Sequence[MoveGroup], staying: Mapping[int, float]) -> dict[int, list[MoveGroup]]:
    """The groups that each node ends up with. `staying` has each node's load that may not move."""
    by_node: dict[int, list[MoveGroup]] = {server_id: [] for server_id in sorted(staying)}
    loads = {server_id: staying[server_id] for server_id in by_node}

    def give(server_id: int, group: MoveGroup) -> None:
        insort(by_node[server_id], group)
        loads[server_id] += group.seconds

    def move(group: MoveGroup, source: int, target: int) -> None:
        del by_node[source][bisect_left(by_node[source], group)]
        loads[source] -= group.seconds
        give(target, group)

    for group in sorted(groups, key=lambda each: (each.server_id not in by_node, -each.seconds)):
        is_home = group.server_id in by_node
        give(group.server_id if is_home else min(loads, key=loads.__getitem__), group)

    least_gain = LEAST_GAIN * sum(each.seconds for each in groups) / max(len(groups), len(by_node))
    while True:
        light, *others = sorted(loads, key=loads.__getitem__)
        for heavy in reversed(others):
            gap = loads[heavy] - loads[light]
            if trade := _best_trade(by_node[heavy], by_node[light], gap, least_gain):
                given, returned = trade
                move(given, heavy, light)
                if returned:
                    move(returned, light, heavy)
                break
        else:
            return by_node


def _best_trade(
    heavy: list[MoveGroup], light: list[MoveGroup], gap: float, least_gain: float
) -> tuple[MoveGroup, MoveGroup | None] | None:
    """The move that leaves two nodes most even, or the best swap if no move helps."""
    if gap <= 2 * least_gain:
        return None
    best, best_gain = None, least_gain
    for returned in (None, *light):
        back = returned.seconds if returned else 0
        nearest = bisect_left(heavy, back + gap / 2, key=lambda each: each.seconds)
        for given in heavy[max(nearest - 1, 0) : nearest + 1]:
            if (gain := min(given.seconds - back, gap - given.seconds + back)) > best_gain:
                best, best_gain = (given, returned), gain
        if best and returned is None:
            break
    return best
