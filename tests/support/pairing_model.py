"""The rules of pairing, worked by brute force on lists of ticks. It knows nothing of masks."""

from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import NamedTuple


class Listed(NamedTuple):
    """A schedule's ticks, written out. Those near either end of the lists are not to be trusted."""

    # How many ticks its mask means to have in a day, whatever a given year makes of that.
    rate: float
    # In order, and without regard to dates.
    ticks: list
    # For each tick: the instant and the zone that give it its date.
    dates: dict
    # For each tick: each upstream's paired tick.
    pairs: dict
    # The ticks that lie within the dates.
    had: set


def with_mask(rate, ticks, zone=None, upstreams=None, had=None):
    """Each tick is paired with every upstream's latest tick at or before it."""
    pairs = {
        tick: {
            name: each.ticks[max(bisect_right(each.ticks, tick) - 1, 0)]
            for name, each in (upstreams or {}).items()
        }
        for tick in ticks
    }
    dates = {tick: (tick, zone) for tick in ticks}
    return Listed(rate, ticks, dates, pairs, set(ticks if had is None else had))


def without_mask(upstreams):
    """The rarest upstream's ticks, each with the nearest of the others, and the newest of those."""
    rarest = _rarest(upstreams)
    dates, pairs, had = {}, {}, set()
    for lead in rarest.ticks:
        paired = {name: _nearest(each.ticks, lead) for name, each in upstreams.items()}
        tick = max(paired.values())
        dates[tick], pairs[tick] = rarest.dates[lead], paired
        if lead in rarest.had:
            had.add(tick)
    return Listed(rarest.rate, sorted(pairs), dates, pairs, had)


def is_guess(upstreams, start, end):
    """Whether paired ticks lie over a third of the shortest gap apart, in that period."""
    leads = [tick for tick in _rarest(upstreams).ticks if start <= tick <= end]
    gap = min(later - earlier for earlier, later in pairwise(leads))
    paired = ([_nearest(each.ticks, lead) for each in upstreams.values()] for lead in leads)
    return any(3 * (max(ticks) - min(ticks)) > gap for ticks in paired)


def next_paired(step, upstream, tick):
    """The upstream's next tick that the step is paired with."""
    later = (step.pairs[each][upstream] for each in step.ticks[bisect_left(step.ticks, tick) :])
    return next(each for each in later if each > step.pairs[tick][upstream])


def _rarest(upstreams):
    return min(upstreams.values(), key=lambda each: each.rate)


def _nearest(ticks, instant):
    index = bisect_left(ticks, instant)
    return min(ticks[max(index - 1, 0) : index + 1], key=lambda tick: abs(tick - instant))
