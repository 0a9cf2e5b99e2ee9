"""Masks that tick alike every day, so that a few days show all the ways in which they pair."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from cicada.core.masks.english import Interval
from cicada.core.masks.ticks import meaning_of
from cicada.core.pipelines.sources import JoinSource, MaskSource, Source
from cicada.core.time.zones import zone_of

_DAY = timedelta(days=1)


def telling_periods(
    source: Source, start: datetime, end: datetime
) -> list[tuple[datetime, datetime]] | None:
    """The first days, and those around each clock change. None unless every mask repeats daily."""
    masks = set(_masks_in(source))
    if not all(_repeats_daily(each.mask) for each in masks):
        return None
    periods = [(start, start + 2 * _DAY)]
    days = [start + number * _DAY for number in range((end - start) // _DAY)]
    for zone in {zone_of(each.zone) for each in masks}:
        periods += [
            (max(start, day - _DAY), day + 3 * _DAY)
            for day in days
            if day.astimezone(zone).utcoffset() != (day + _DAY).astimezone(zone).utcoffset()
        ]
    return sorted(periods)


def _masks_in(source: Source) -> Iterator[MaskSource]:
    if isinstance(source, JoinSource):
        for each in source.sources:
            yield from _masks_in(each)
    else:
        yield source


def _repeats_daily(mask: str) -> bool:
    meaning = meaning_of(mask)
    if isinstance(meaning, Interval):
        return _DAY.total_seconds() % meaning.seconds == 0
    return meaning.split()[2:] == ["*"] * 3 or meaning.strip().lower() in ("@hourly", "@daily")
