"""Reads masks in English: `every 10s`, `every 3h first at 5:30`, `every weekday at 9am`."""

import re
from datetime import time, timedelta
from typing import NamedTuple

from cicada.core.time.english_words import (
    LIST_SEPARATOR,
    WEEKDAYS,
    duration_named,
    time_named,
    weekday_named,
)

DAY_GROUPS = {"day": range(7), "weekday": range(1, 6), "weekend": (6, 0)}

_SECOND = timedelta(seconds=1)


class Interval(NamedTuple):
    """A mask that is due every so many seconds, perhaps from a time of day."""

    seconds: int
    first_at: time | None = None


def read_english(text: str) -> Interval | str | None:
    """An interval, a cron mask, or None. The text is in lower case, with single spaces."""
    if re.fullmatch(r"[0-9.]+", text):
        return _interval(text)
    if parts := re.fullmatch(r"every (.+?),? first at (.+)", text):
        interval, first_at = _interval(parts[1]), _whole_minute(parts[2])
        return Interval(interval.seconds, first_at) if interval and first_at else None
    if parts := re.fullmatch(r"every (.+?) at (.+)", text):
        return _cron_mask(parts[1], parts[2])
    return _interval(text.removeprefix("every ")) if text.startswith("every ") else None


def _interval(text: str) -> Interval | None:
    # Not `day` or `week`: without a number, they suggest the calendar more than a length of time.
    duration = duration_named(f"1 {text}" if text in ("second", "minute", "hour") else text)
    if not duration or duration % _SECOND:
        return None
    return Interval(duration // _SECOND)


def _whole_minute(text: str) -> time | None:
    moment = time_named(text)
    return moment if moment and not moment.second else None


def _cron_mask(days_text: str, times_text: str) -> str | None:
    groups = [_weekdays(term) for term in re.split(LIST_SEPARATOR, days_text)]
    readings = [_whole_minute(term) for term in re.split(LIST_SEPARATOR, times_text)]
    if not all(groups) or not all(readings):
        return None
    times = {moment for moment in readings if moment}
    minutes, hours = {moment.minute for moment in times}, {moment.hour for moment in times}
    if len(minutes) * len(hours) != len(times):
        return None  # One cron mask can't say this, as it pairs each minute with each hour.
    weekdays = set().union(*groups)
    weekday_field = "*" if len(weekdays) == len(WEEKDAYS) else _field(weekdays)
    return f"{_field(minutes)} {_field(hours)} * * {weekday_field}"


def _weekdays(term: str) -> set[int]:
    if group := DAY_GROUPS.get(term.removesuffix("s")):
        return set(group)
    ends = re.split(r" ?- ?| to | through ", term, maxsplit=1)
    first, last = weekday_named(ends[0]), weekday_named(ends[-1])
    if first is None or last is None:
        return set()
    return {(first + step) % 7 for step in range((last - first) % 7 + 1)}


def _field(values: set[int]) -> str:
    return ",".join(map(str, sorted(values)))
