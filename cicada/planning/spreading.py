"""Shares work out among nodes, and moves no more of it than an even share needs."""

from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# A move must close a gap by this part of the mean load, or of the mean parcel if that is less.
LEAST_GAIN = 0.02


class Parcel(NamedTuple):
    """Schedules that move together."""

    seconds: float
    schedule_ids: tuple[str, ...]
    server_id: int


def spread(parcels: Sequence[Parcel], staying: Mapping[int, float]) -> dict[int, list[Parcel]]:
    """`staying` has each target node, with the load there that is not to move."""
    hands: dict[int, list[Parcel]] = {server_id: [] for server_id in sorted(staying)}
    loads = {server_id: staying[server_id] for server_id in hands}

    def give(server_id: int, parcel: Parcel) -> None:
        insort(hands[server_id], parcel)
        loads[server_id] += parcel.seconds

    def move(parcel: Parcel, source: int, target: int) -> None:
        del hands[source][bisect_left(hands[source], parcel)]
        loads[source] -= parcel.seconds
        give(target, parcel)

    for parcel in sorted(parcels, key=lambda each: (each.server_id not in hands, -each.seconds)):
        is_home = parcel.server_id in hands
        give(parcel.server_id if is_home else min(loads, key=loads.__getitem__), parcel)

    least_gain = LEAST_GAIN * sum(each.seconds for each in parcels) / max(len(parcels), len(hands))
    while True:
        light, *others = sorted(loads, key=loads.__getitem__)
        for heavy in reversed(others):
            gap = loads[heavy] - loads[light]
            if trade := _best_trade(hands[heavy], hands[light], gap, least_gain):
                given, returned = trade
                move(given, heavy, light)
                if returned:
                    move(returned, light, heavy)
                break
        else:
            return hands


def _best_trade(
    heavy: list[Parcel], light: list[Parcel], gap: float, least_gain: float
) -> tuple[Parcel, Parcel | None] | None:
    """The move that leaves the two most even, or if no move helps, the swap."""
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
