"""A schedule's ticks: its mask, read in its zone, within its dates."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple

from cicada.core.masks import Ticks, ticks_of
from cicada.core.schedule import Schedule

INSTANT = timedelta(microseconds=1)
BEGINNING = datetime.min.replace(tzinfo=UTC)
END_OF_TIME = datetime.max.replace(tzinfo=UTC)


@cache
def zone_of(name: str | None) -> tzinfo:
    if name in (None, "UTC", "Etc/UTC"):
        return UTC
    from cicada.core.zones import zone_named

    return zone_named(str(name))


class Stretch(NamedTuple):
    """Consecutive ticks."""

    first: datetime
    last: datetime
    tick_count: int


class Timing(NamedTuple):
    ticks: Ticks
    start: datetime = BEGINNING
    end: datetime = END_OF_TIME

    def first_from(self, instant: datetime) -> datetime | None:
        tick = _first_from(self.ticks, max(instant, self.start).astimezone(UTC))
        return tick if tick and tick <= self.end else None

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
        last = _last_until(self.ticks, min(end, self.end).astimezone(UTC)) or first
        return Stretch(first, last, 1 if last == first else self.ticks.count(first, last))


# Schedules that are due together mostly share a mask, and ask the same of it.
@lru_cache(maxsize=256)
def _first_from(ticks: Ticks, instant: datetime) -> datetime | None:
    return ticks.first_from(instant)


@lru_cache(maxsize=256)
def _last_until(ticks: Ticks, instant: datetime) -> datetime | None:
    return ticks.last_until(instant)


def timing_from(
    mask: str, zone: str | None, first_run_date: datetime | None, last_run_date: datetime | None
) -> Timing:
    return Timing(
        ticks_of(mask, zone_of(zone)), first_run_date or BEGINNING, last_run_date or END_OF_TIME
    )


def timing_of(schedule: Schedule, server_zone: str | None) -> Timing:
    return timing_from(schedule.mask, server_zone, schedule.first_run_date, schedule.last_run_date)
