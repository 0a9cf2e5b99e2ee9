"""A schedule's ticks: its mask, read in its zone, within its dates."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from cicada.core.masks.ticks import Ticks, ticks_of
from cicada.core.schedule.fields import Schedule
from cicada.core.time.zones import zone_of

INSTANT = timedelta(microseconds=1)
BEGINNING = datetime.min.replace(tzinfo=UTC)
END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class Stretch(NamedTuple):
    """Consecutive ticks."""

    first: datetime
    last: datetime
    tick_count: int


class Timing(NamedTuple):
    """A mask's ticks, limited to the dates between which the schedule runs."""

    ticks: Ticks
    start: datetime = BEGINNING
    end: datetime = END_OF_TIME

    def first_from(self, instant: datetime) -> datetime | None:
        tick = _first_from(self.ticks, max(instant, self.start).astimezone(UTC))
        return tick if tick and tick <= self.end else None

    def last_until(self, instant: datetime) -> datetime | None:
        tick = _last_until(self.ticks, min(instant, self.end).astimezone(UTC))
        return tick if tick and tick >= self.start else None

    def only_at(self, instant: datetime) -> "Timing":
        """One tick, if it is within the dates: that of an @reboot schedule in one boot."""
        second = instant.replace(microsecond=0) + timedelta(seconds=1)
        return Timing(ticks_of("every 1s", UTC), max(self.start, second), min(self.end, second))

    def upcoming(self, after: datetime, count: int) -> list[datetime]:
        ticks: list[datetime] = []
        while len(ticks) < count and (tick := self.first_from(after + INSTANT)):
            ticks.append(after := tick)
        return ticks

    def between(self, start: datetime, end: datetime) -> Stretch | None:
        """The ticks from start to end, both included."""
        first = self.first_from(start)
        if first is None or first > end:
            return None
        last = self.last_until(end) or first
        return Stretch(first, last, 1 if last == first else self.ticks.count(first, last))

    def around(self, start: datetime, end: datetime, holes: Sequence[datetime]) -> list[Stretch]:
        """Like `between`, but without the ticks at the instants in `holes`, which are in order."""
        stretches = []
        for hole in holes[bisect_left(holes, start) : bisect_right(holes, end)]:
            stretches.append(self.between(start, hole - INSTANT))
            start = hole + INSTANT
        return [each for each in (*stretches, self.between(start, end)) if each]


# Schedules that are due together mostly share a mask, and ask the same of it.
@lru_cache(maxsize=256)
def _first_from(ticks: Ticks, instant: datetime) -> datetime | None:
    return ticks.first_from(instant)


@lru_cache(maxsize=256)
def _last_until(ticks: Ticks, instant: datetime) -> datetime | None:
    return ticks.last_until(instant)


def timing_from(
    mask: str,
    zone: str | None,
    first_run_date: datetime | None = None,
    last_run_date: datetime | None = None,
    since: datetime | None = None,
) -> Timing:
    """`since` is when the timing came into force. Only a mask with `first at` depends on it."""
    ticks = ticks_of(mask, zone_of(zone), first_run_date, since)
    return Timing(ticks, first_run_date or BEGINNING, last_run_date or END_OF_TIME)


def timing_of(schedule: Schedule, server_zone: str | None, since: datetime | None) -> Timing:
    zone = schedule.zone_name(server_zone)
    return timing_from(schedule.mask, zone, schedule.first_run_date, schedule.last_run_date, since)
