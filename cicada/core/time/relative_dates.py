"""Dates in English: `tomorrow 6:00`, `in 2 hours`, `31 January 2027`.

Only whole phrases of known shapes are read, so nothing is guessed. Once the day is found, the time
of day and the zone are applied by the rules for any other date.
"""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from cicada.core.errors import BadInputError
from cicada.core.time.english_words import (
    WEEKDAYS,
    clock_of,
    duration_named,
    listed,
    readings_of_time,
    weekday_named,
)
from cicada.core.time.instants import LONGEST_TEXT, parse_instant, why_unreadable

_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MONTHS_FROM_TODAY = {"last month": -1, "this month": 0, "next month": 1}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY_NUMBER = r"\d\d?(?:st|nd|rd|th)?"
_DAYS_AWAY = r"\d{1,5} (?:day|week|month|year)s?"
_DAY = (
    rf"today|tomorrow|yesterday|(?:last|this|next) month|in {_DAYS_AWAY}|{_DAYS_AWAY} ago"
    rf"|(?:{_DAY_NUMBER} {_MONTH}|{_MONTH} {_DAY_NUMBER}),? [1-9]\d{{3}}"
    r"|(?:last |next |this )?(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
)
_CLOCK = r"\d[\d:.]* ?(?:[ap]\.?m\.?)?|noon|midday|midnight"
_EXAMPLES = "'tomorrow 6:00', 'monday 9am', 'in 2 hours' or '3 days ago'"


def parse_relative(text: str, zone: tzinfo, now: datetime, *, end_of_day: bool = False) -> datetime:
    """The instant in UTC. A named day is its start, or with `end_of_day` its last microsecond."""
    phrase = " ".join(text.lower().split())
    phrase = re.sub(r"^(in )?an? ", r"\g<1>1 ", phrase)
    instant = None
    if phrase.isascii() and len(phrase) <= LONGEST_TEXT:
        try:
            instant = _instant(phrase, zone, now.astimezone(UTC), end_of_day)
        except OverflowError:
            raise BadInputError(f"{text!r} is too far away. Write a nearer date.") from None
    if instant is None:
        raise BadInputError(f"{why_unreadable(text.strip())} Or in words: {_EXAMPLES}.")
    return instant


def _instant(phrase: str, zone: tzinfo, now: datetime, end_of_day: bool) -> datetime | None:
    if phrase == "now":
        return now
    if parts := re.fullmatch(rf"(?P<day>{_DAY})(?:,? (?:at )?(?P<clock>{_CLOCK}))?", phrase) or (
        re.fullmatch(rf"(?:at )?(?P<clock>{_CLOCK}) (?:on )?(?P<day>{_DAY})", phrase)
    ):
        return _on_day(parts["day"], parts["clock"], zone, now, end_of_day)
    if re.fullmatch(r"[\d.]+", phrase):
        raise BadInputError(
            f"{phrase!r} could be a time, a date or a duration. "
            f"Write one like '2027-01-31', {_EXAMPLES}."
        )
    if readings := readings_of_time(phrase.removeprefix("at ")):
        clock = clock_of(readings[0])
        raise BadInputError(
            f"{phrase!r} names no day. Write 'today {clock}' or 'tomorrow {clock}'."
        )
    is_past = phrase.endswith(" ago")
    length = phrase.removesuffix(" ago") if is_past else phrase.removeprefix("in ")
    duration = duration_named(length) if length[-1:].isalpha() else None
    if duration is None:
        return None
    return now - duration if is_past else now + duration


def _on_day(
    day_text: str, clock: str | None, zone: tzinfo, now: datetime, end_of_day: bool
) -> datetime | None:
    local_now = now.astimezone(zone)
    moment = _time_of_day(day_text, clock) if clock else None
    weekday = weekday_named(day_text.rpartition(" ")[2])
    if weekday is None:
        day = _day_named(day_text, local_now.date())
    else:
        is_ahead = moment >= local_now.time() if moment else end_of_day
        day = _day_of_week(day_text, weekday, local_now.date(), today_counts=is_ahead)
    if day is None:
        return None
    if moment is None and re.search(_DAYS_AWAY, day_text):
        # The time of day is the present one and was not typed, so a clock change is no reason to
        # refuse it.
        return datetime.combine(day, local_now.timetz()).astimezone(UTC)
    return parse_instant(f"{day} {moment or ''}", zone, end_of_day=end_of_day)


def _time_of_day(day_text: str, clock: str) -> time:
    readings = readings_of_time(clock)
    if len(readings) == 1:
        return readings[0]
    forms = [repr(f"{day_text} {clock_of(moment)}") for moment in readings or [time(17, 30)]]
    raise BadInputError(f"{clock!r} is not one certain time of day. Write {listed(forms, 'or')}.")


def _day_of_week(text: str, weekday: int, today: date, *, today_counts: bool) -> date:
    ahead = (weekday - today.isoweekday()) % 7
    if text.startswith("last "):
        return today + timedelta(days=ahead - 7)
    coming = today + timedelta(days=ahead if ahead or today_counts else 7)
    if text.startswith(("next ", "this ")):
        raise BadInputError(
            f"People disagree on which day {text!r} is. "
            f"Write {WEEKDAYS[weekday]!r} for {coming}, or else the date."
        )
    return coming


def _day_named(text: str, today: date) -> date | None:
    """The day for a phrase of `_DAY` that names no weekday. None if there is no such day."""
    if text in _DAYS_FROM_TODAY:
        return today + timedelta(days=_DAYS_FROM_TODAY[text])
    if text in _MONTHS_FROM_TODAY:
        return _away_from(today, _MONTHS_FROM_TODAY[text], "month")
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    try:
        if re.search(_DAYS_AWAY, text):
            return _away_from(today, -numbers[0] if text.endswith(" ago") else numbers[0], text)
        if numbers and (month := re.search(_MONTH, text)):
            return date(numbers[1], _MONTHS.index(month[0][:3]) + 1, numbers[0])
    except (ValueError, OverflowError):
        pass
    return None


def _away_from(today: date, count: int, unit_text: str) -> date:
    """A step of months that lands past the end of a shorter month stops at its last day."""
    if "day" in unit_text or "week" in unit_text:
        return today + timedelta(days=count * (7 if "week" in unit_text else 1))
    months = count * (12 if "year" in unit_text else 1)
    year, month_index = divmod(today.year * 12 + today.month - 1 + months, 12)
    month = month_index + 1
    return date(year, month, min(today.day, monthrange(year, month)[1]))
