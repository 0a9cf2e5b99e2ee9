"""Masks as Wise's Cicada reads them, by the rules of croniter 3, put so that both agents agree.

It differs from Debian's cron in these ways:
- A day and a weekday that are both restricted are alternatives, even if one begins with `*`.
- Weekdays run from 0 to 7, so `FRI-SUN` is a range, and `1/2` takes in Sunday.
- `?` is a star, and `15-L` runs to the end of the month.
- A sixth field holds seconds, and a seventh years.
"""

import re
from contextlib import suppress
from datetime import UTC

from cicada.core.errors import InvalidScheduleError
from cicada.core.masks.cron_fields import LAST, CronFields, parse_cron
from cicada.core.masks.ticks import ticks_of

_ALL_DAYS = frozenset(range(1, 32))
_ALL_WEEKDAYS = frozenset(range(7))
_WEEKDAY_NAMES = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_NTH_WEEKDAY = re.compile(r"\w+#[1-5]|l[0-7]")


def shared_mask(mask: str) -> str:
    """A mask that both agents fire just when Wise's agent fires this one: itself, if possible.

    Raises InvalidScheduleError with the reason if there is none.
    """
    if re.fullmatch(r"@\w+", mask):
        parse_cron(mask)
        return mask
    fields = mask.split()
    if not 5 <= len(fields) <= 7:
        raise InvalidScheduleError("Wise's agent can't read it, and so never fires it.")
    minute, hour, day, month, weekday = fields[:5]
    shared_day, shared_weekday = _shared_days(day.lower(), weekday.lower(), len(fields) > 5)
    rewritten = " ".join([minute, hour, shared_day, month, shared_weekday])
    meaning = parse_cron(rewritten)
    _check_seconds_and_years(fields[5:], meaning.minutes)
    _check_day_comes(day.lower(), month)
    with suppress(InvalidScheduleError):
        if _dates_of(parse_cron(mask)) == _dates_of(meaning):
            return mask
    return rewritten


def _shared_days(day: str, weekday: str, has_seconds: bool) -> tuple[str, str]:
    if "#" in weekday or "l" in weekday:
        is_plain = all(map(_NTH_WEEKDAY.fullmatch, weekday.split(","))) and day in ("*", "?")
        if not is_plain or (has_seconds and "7" in weekday):
            raise InvalidScheduleError(
                "Wise's agent reads a weekday such as '1#2' or 'L5' reliably only in those forms, "
                "with '*' for the day and no plain weekday beside it."
            )
        return "*", weekday
    day_text = "*" if day == "?" else day.replace("-l", "-31")
    days = parse_cron(f"0 0 {day_text} * *").days
    numbers = _weekday_numbers("*" if weekday == "?" else weekday)
    if has_seconds and 7 in numbers:
        raise InvalidScheduleError("with six fields, Wise's agent does not take day 7 for Sunday.")
    weekdays = {number % 7 for number in numbers}
    # A field that lists every value counts as a star only if the other field has a star in it.
    is_any_day = "*" in day_text.split(",") or (len(days) == 31 and "*" in weekday)
    is_any_weekday = bool({"*", "?"} & {*weekday.split(",")}) or (len(weekdays) == 7 and "*" in day)
    if LAST in days and len(days) > 30 and not is_any_day:
        raise InvalidScheduleError("Wise's agent miscounts 'L' beside so many days. Leave it out.")
    if not (is_any_day or is_any_weekday) and (days >= _ALL_DAYS or weekdays == _ALL_WEEKDAYS):
        return "*", "*"
    return (
        "*" if is_any_day else day_text if is_any_weekday else day_text.replace("*", "1-31"),
        "*" if is_any_weekday else ",".join(map(str, sorted(weekdays))),
    )


def _weekday_numbers(field: str) -> set[int]:
    for number, name in enumerate(_WEEKDAY_NAMES):
        field = re.sub(rf"(?<![\w/]){name}\b", str(number), field)
    numbers: set[int] = set()
    for term in field.split(","):
        if term == "*":
            numbers |= _ALL_WEEKDAYS
            continue
        parts = re.fullmatch(r"(?:\*|0*([0-7])(?:-(0*[0-7]))?)(?:/(0*[1-9][0-9]*))?", term)
        first, last, step = parts.groups() if parts else (None, None, None)
        start = int(first or 0)
        end = 7 if last == "0" and start else int(last or (7 if step else start))
        if not parts or start > end:
            raise InvalidScheduleError(
                f"the weekday {term!r} is not one that both agents can read."
            )
        numbers.update(range(start, end + 1, int(step or 1)))
    return numbers


def _check_day_comes(day: str, month: str) -> None:
    """Wise's agent fails on a day that never comes, even with `L` or a weekday beside it."""
    numbered = "1" if day in ("l", "?") else day.replace("l", "31")
    try:
        ticks_of(f"0 0 {numbered} {month} *", UTC)
    except InvalidScheduleError:
        raise InvalidScheduleError("its day never comes in its month.") from None


def _check_seconds_and_years(fields: list[str], minutes: frozenset[int]) -> None:
    """Wise's agent fires if the first match after the last minute's start is this minute's."""
    if fields[1:] not in ([], ["*"]):
        raise InvalidScheduleError("it names years. Use first_run_date and last_run_date for that.")
    seconds = parse_cron(f"{fields[0]} * * * *").minutes if fields else {0}
    if 0 not in seconds:
        raise InvalidScheduleError(
            "its sixth field lacks second 0, so Wise's agent never fires it."
        )
    if len(seconds) > 1 and any((minute + 1) % 60 in minutes for minute in minutes):
        raise InvalidScheduleError(
            "with those seconds, Wise's agent skips each minute that follows a matching one."
        )


def _dates_of(fields: CronFields) -> tuple[object, ...]:
    """Equal for masks that differ only in how they say that every day will do."""
    is_open = fields.days == _ALL_DAYS or fields.weekdays == _ALL_WEEKDAYS
    if is_open and fields.day_or_weekday:
        return _ALL_DAYS, _ALL_WEEKDAYS, frozenset(), False
    return fields.days, fields.weekdays, fields.nth_weekdays, fields.day_or_weekday
