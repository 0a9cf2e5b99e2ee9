"""Which wall times match a cron mask, before any zone is applied.

A wall time is a reading of a local clock, counted in seconds as in `timeline`. Ranges include both
of their ends.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import date

from cicada.core.masks.cron_fields import LAST, CronFields
from cicada.core.time.timeline import DAY, HOUR, LAST_SECOND, date_at, midnight_of


class CronCalendar:
    """Finds and counts the wall times that match a cron mask's fields."""

    def __init__(self, fields: CronFields) -> None:
        self._fields = fields
        self._times_of_day = sorted(
            hour * HOUR + minute * 60 for hour in fields.hours for minute in fields.minutes
        )
        self._days_by_month_shape: dict[tuple[int, int], list[int]] = {}

    def first_between(self, start: int, end: int) -> int | None:
        for midnight in self._midnights(start, end):
            if matches := self._matches_on(midnight, start, end):
                return midnight + self._times_of_day[matches[0]]
        return None

    def last_between(self, start: int, end: int) -> int | None:
        for midnight in self._midnights(start, end, backwards=True):
            if matches := self._matches_on(midnight, start, end):
                return midnight + self._times_of_day[matches[-1]]
        return None

    def count(self, start: int, end: int) -> int:
        midnights = self._midnights(start, end)
        return sum(len(self._matches_on(midnight, start, end)) for midnight in midnights)

    def _matches_on(self, midnight: int, start: int, end: int) -> range:
        """The positions of the times of day that lie in the range."""
        times = self._times_of_day
        return range(bisect_left(times, start - midnight), bisect_right(times, end - midnight))

    def _midnights(self, start: int, end: int, *, backwards: bool = False) -> Iterator[int]:
        """The start of each matching day that the range touches."""
        start, end = max(start, 0), min(end, LAST_SECOND)
        if start > end:
            return
        first, last = date_at(start), date_at(end)
        direction = -1 if backwards else 1
        months = range(first.year * 12 + first.month - 1, last.year * 12 + last.month)
        for months_since_year_0 in months[::direction]:
            year, month = months_since_year_0 // 12, months_since_year_0 % 12 + 1
            if month not in self._fields.months:
                continue
            month_begins = date(year, month, 1)
            base = midnight_of(month_begins)
            days = self._days_of(month_begins)
            touched = days[bisect_right(days, start - base - DAY) : bisect_right(days, end - base)]
            for day in touched[::direction]:
                yield base + day

    def _days_of(self, month_begins: date) -> list[int]:
        """The month's matching days, as seconds from its beginning."""
        length, first_weekday = shape = _length_of(month_begins), month_begins.isoweekday()
        if shape not in self._days_by_month_shape:
            self._days_by_month_shape[shape] = [
                index * DAY
                for index in range(length)
                if self._is_due(index + 1, (first_weekday + index) % 7, length)
            ]
        return self._days_by_month_shape[shape]

    def _is_due(self, day: int, weekday: int, month_length: int) -> bool:
        fields = self._fields
        by_day = day in fields.days or (day == month_length and LAST in fields.days)
        by_weekday = (
            weekday in fields.weekdays
            or (weekday, (day + 6) // 7) in fields.nth_weekdays
            or (day + 7 > month_length and (weekday, LAST) in fields.nth_weekdays)
        )
        return (by_day or by_weekday) if fields.day_or_weekday else (by_day and by_weekday)


def _length_of(month_begins: date) -> int:
    if month_begins.month == 12:
        return 31
    return (date(month_begins.year, month_begins.month + 1, 1) - month_begins).days
