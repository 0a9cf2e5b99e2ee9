"""The copy of a calendar that the database keeps on a schedule's cursor.

It travels as text, which is read only where ticks are worked out. So an agent gets it wherever it
gets the cursor: in a poll, in its offline copy, and among a step's upstreams.
"""

import json
from collections.abc import Mapping
from datetime import date, datetime
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from cicada.core.calendars.business_days import MONDAY_TO_FRIDAY, BusinessDays
from cicada.core.calendars.moves import Moves, OnHoliday


class CalendarEdit(NamedTuple):
    """A change of the calendar or of on_holiday, and how the cursor stood when it was made."""

    before: Moves
    at: datetime
    # None if the schedule was disabled.
    ticks_from: datetime | None
    last_tick: datetime | None

    def had_come(self, tick: datetime) -> bool:
        """Whether the schedule had had this tick, or was about to claim it."""
        is_due = self.ticks_from is not None and self.ticks_from <= tick < self.at
        return is_due or (self.last_tick is not None and tick <= self.last_tick)

    def can_reach(self, tick: datetime) -> bool:
        """Whether the cursor had yet to pass this instant."""
        is_in_force = self.ticks_from is not None and self.ticks_from <= tick
        return is_in_force and (self.last_tick is None or self.last_tick < tick)


class CalendarCopy(NamedTuple):
    """A schedule's calendar and on_holiday, and their recent edits, oldest first."""

    present: Moves
    edits: tuple[CalendarEdit, ...] = ()


@lru_cache(maxsize=256)
def load_copy(text: str) -> CalendarCopy:
    row = json.loads(text)
    return CalendarCopy(_moves(row), tuple(map(_edit, row.get("edits") or ())))


def dump_copy(packed_days: str | None, on_holiday: str) -> str:
    return json.dumps({"days": packed_days, "on_holiday": on_holiday})


def without_edits(text: str) -> str:
    row = json.loads(text)
    return dump_copy(row.get("days"), row["on_holiday"])


def without_holidays(text: str) -> str:
    """Only the weekend, for all time."""
    calendar, on_holiday = load_copy(text).present
    return dump_copy(packed(BusinessDays(calendar.weekend)), on_holiday)


def packed(days: BusinessDays) -> str:
    """As `cicada_pack_calendar` writes it. Each list of days holds the steps between them."""
    lists = [
        [later - earlier for earlier, later in pairwise([0, *sorted(map(date.toordinal, each))])]
        for each in (days.holidays, days.working_days)
    ]
    parts = [
        sorted(days.weekend),
        [days.first_day.toordinal()],
        [days.last_day.toordinal()],
        *lists,
    ]
    return "|".join(" ".join(map(str, part)) for part in parts)


@lru_cache(maxsize=256)
def unpacked(text: str) -> BusinessDays:
    weekend, (first,), (last,), *lists = ([*map(int, part.split())] for part in text.split("|"))
    holidays, working_days = (frozenset(map(date.fromordinal, accumulate(each))) for each in lists)
    return BusinessDays(
        frozenset(weekend), holidays, working_days, date.fromordinal(first), date.fromordinal(last)
    )


def _moves(row: Mapping[str, Any]) -> Moves:
    # Any other value makes the schedule invalid, and its ticks must still be counted.
    on_holiday: OnHoliday = (
        row["on_holiday"] if row["on_holiday"] in ("next", "previous") else "skip"
    )
    return Moves(unpacked(row["days"]) if row.get("days") else MONDAY_TO_FRIDAY, on_holiday)


def _edit(row: Mapping[str, Any]) -> CalendarEdit:
    ticks_from, last_tick = (
        datetime.fromisoformat(text) if (text := row.get(name)) else None
        for name in ("ticks_from", "last_tick")
    )
    return CalendarEdit(_moves(row), datetime.fromisoformat(row["at"]), ticks_from, last_tick)
