"""Dates and times as people type them."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from cicada.core.errors import BadInputError
from cicada.core.time.timeline import (
    DAY,
    LAST_SECOND,
    clock_change,
    instant_at,
    midnight_of,
    offset_at,
)

# This is left for `re` to compile on first use, since most processes that import this module parse
# nothing.
_INSTANT = r"""(?aix)
    (?P<year>\d{4})
    (?: (?P<mark>[-/.]) | (?=\d{4}) )  # without marks, the month and the day need two digits each
    (?P<month>\d\d?) (?(mark)(?P=mark)) (?P<day>\d\d?+)
    (?:
        (?: T | \s+ )
        (?: (?P<clock>\d\d?(?::\d\d){0,2}) | (?P<packed_clock>\d{4}|\d{6}) )
        (?: (?: (?<=:\d\d:\d\d) | (?<=\d{6}) ) [.,] (?P<fraction>\d+) )?  # only of a second
        \s*
        (?P<offset> Z | UTC | [+-] (?: \d\d?(?::[0-5]\d){0,2} | \d\d[0-5]\d ) )?
    )?
"""
_YEAR_LAST = r"(?a)(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d?)(?!\d)(.*)"
_EXAMPLES = "'2027-01-31', '2027-01-31 09:30' or '2027-01-31T09:30:00+01:00'"
LONGEST_TEXT = 100


def is_unset_date(text: str) -> bool:
    """Whether this is like Wise's defaults in the years 1000 and 9999, which mean "not set"."""
    parts = re.fullmatch(_INSTANT, text.strip())
    return parts is not None and not 1000 < int(parts["year"]) < 9999


def is_written_in_digits(text: str) -> bool:
    """Whether the text has the form that `parse_instant` reads, even if there is no such date."""
    return _parts_of(text) is not None


def _parts_of(text: str) -> re.Match[str] | None:
    text = text.strip()
    return re.fullmatch(_INSTANT, text) if len(text) <= LONGEST_TEXT else None


def parse_instant(text: str, zone: tzinfo, *, end_of_day: bool = False) -> datetime:
    """The instant in UTC. Text with no offset is read in the zone.

    A bare date is that day's start, or with `end_of_day` its last microsecond.
    """
    text, parts = text.strip(), _parts_of(text)
    if parts is None:
        raise BadInputError(why_unreadable(text))
    try:
        day = date(int(parts["year"]), int(parts["month"]), int(parts["day"]))
        clock = parts["clock"] or parts["packed_clock"]
        if clock is None:
            return _end_of(day, zone) if end_of_day else _start_of(day, zone)
        wall_time = datetime.combine(day, _time_of_day(clock, parts["fraction"] or ""))
        if parts["offset"]:
            return wall_time.replace(tzinfo=_fixed_zone(parts["offset"])).astimezone(UTC)
        return _only_instant(wall_time, zone)
    except (ValueError, OverflowError) as cause:
        raise BadInputError(
            f"There is no such date or time as {text!r}: {cause}. Write one like {_EXAMPLES}."
        ) from None


def _hours_minutes_seconds(clock: str) -> tuple[int, int, int]:
    numbers = [int(number) for number in re.findall(r"\d\d?", clock)]
    hours, minutes, seconds = [*numbers, 0, 0][:3]
    return hours, minutes, seconds


def _time_of_day(clock: str, fraction: str) -> time:
    return time(*_hours_minutes_seconds(clock), int(fraction[:6].ljust(6, "0")))


def _fixed_zone(offset: str) -> tzinfo:
    if offset.isalpha():
        return UTC
    hours, minutes, seconds = _hours_minutes_seconds(offset)
    if hours > 23:
        raise ValueError("an offset must be under 24 hours")
    ahead = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return timezone(-ahead if offset.startswith("-") else ahead)


def _only_instant(wall_time: datetime, zone: tzinfo) -> datetime:
    by_old_offset, by_new_offset = (wall_time.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    old_reading, new_reading = by_old_offset.astimezone(UTC), by_new_offset.astimezone(UTC)
    if old_reading == new_reading:
        return old_reading
    verb = "repeat" if old_reading < new_reading else "skip"
    raise BadInputError(
        f"The clocks in {zone} {verb} {wall_time}. "
        f"Add an offset: '{by_old_offset}' or '{by_new_offset}'."
    )


def _start_of(day: date, zone: tzinfo) -> datetime:
    return instant_at(max(_first_second(midnight_of(day), zone), 0))


def _end_of(day: date, zone: tzinfo) -> datetime:
    last_second = _first_second(midnight_of(day) + DAY, zone) - 1
    return instant_at(min(last_second, LAST_SECOND)).replace(microsecond=999_999)


def _first_second(midnight: int, zone: tzinfo) -> int:
    """When the zone's clocks first reach this midnight, or jump over it."""
    old, new = offset_at(zone, midnight - DAY), offset_at(zone, midnight + DAY)
    if old == new:
        return midnight - old
    change = clock_change(zone, midnight - DAY, midnight + DAY)
    return midnight - old if midnight - old < change else max(midnight - new, change)


def why_unreadable(text: str) -> str:
    text = text[:LONGEST_TEXT]
    parts = re.fullmatch(_YEAR_LAST, text)
    if parts is None:
        return f"Can't read {text!r} as a date or time. Write one like {_EXAMPLES}."
    first, second, year, rest = parts.groups()
    readings = {_iso_date(year, second, first), _iso_date(year, first, second)}
    spellings = " or ".join(sorted(repr(reading + rest) for reading in readings if reading))
    return (
        f"The date {text!r} is ambiguous, as the order of day and month differs by country. "
        f"Write the year first, in four digits: {spellings or _EXAMPLES}."
    )


def _iso_date(year: str, month: str, day: str) -> str | None:
    try:
        return date.fromisoformat(f"{year}-{month:0>2}-{day:0>2}").isoformat()
    except ValueError:
        return None
