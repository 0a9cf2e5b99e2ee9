"""Working out a calendar's days from its definition."""

import warnings
from collections.abc import Callable, Mapping
from datetime import date
from difflib import get_close_matches
from typing import TYPE_CHECKING, NamedTuple

from cicada.core.calendars.business_days import MONDAY_TO_FRIDAY, BusinessDays
from cicada.core.calendars.definitions import LONGEST_NAME, Definition, changed
from cicada.core.errors import BadInputError
from cicada.core.messages import Label
from cicada.core.wording import named
from cicada.formats.ics import holidays_in
from cicada.store.queries.calendars import CalendarDay

if TYPE_CHECKING:
    from holidays import HolidayBase

YEARS_AHEAD = 20
# For backfills.
YEARS_BACK = 10


class StoredDays(NamedTuple):
    """A calendar's days as they are stored."""

    weekend: tuple[int, ...]
    first_day: date
    last_day: date
    rows: list[CalendarDay]

    @property
    def business_days(self) -> BusinessDays:
        holidays, working = (
            frozenset(row.day for row in self.rows if row.is_business_day == kind)
            for kind in (False, True)
        )
        return BusinessDays(
            frozenset(self.weekend), holidays, working, self.first_day, self.last_day
        )


def definition_after(before: Definition, given: Mapping[str, object], today: date) -> Definition:
    since = date(today.year - YEARS_BACK, 1, 1)
    return changed(before, given, lambda text, until: holidays_in(text, since, until))


def days_of(definition: Definition, today: date, had_first_day: date | None = None) -> StoredDays:
    """A list of holidays is taken to be whole from the start of its first year. An edit does not
    make the calendar begin later than `had_first_day`, if it began in the past year."""
    listed, until = definition.listed_days, definition.until
    if definition.country or definition.market:
        days = _public_days(definition, today)
    else:
        first = date(min([today, until or today, *listed]).year, 1, 1) if listed else date.min
        if had_first_day and had_first_day.year == today.year - 1:
            first = min(first, had_first_day)
        weekend = MONDAY_TO_FRIDAY.weekend if definition.weekend is None else definition.weekend
        days = StoredDays(tuple(sorted(weekend)), first, until or date.max, [])
    rows = {row.day: row for row in days.rows}
    for is_business_day, named_days in ((False, listed), (True, definition.excepted or {})):
        for day, name in named_days.items():
            had = rows.get(day)
            rows[day] = CalendarDay(day, is_business_day, name or (had and had.name) or None)
    return days._replace(rows=sorted(rows.values()))


def _public_days(definition: Definition, today: date) -> StoredDays:
    wanted_last = definition.until or date(today.year + YEARS_AHEAD, 12, 31)
    first_year = min(today.year, wanted_last.year) - YEARS_BACK
    make = _holidays_for(definition)
    years = {
        year: found
        for year in range(first_year, wanted_last.year + 1)
        if (found := make(year)) is not None
    }
    if not years or (definition.until and wanted_last.year not in years):
        known = (
            f"only up to {max(years)}" if years else f"for none of the years to {wanted_last.year}"
        )
        raise BadInputError(Label("until"), f"those holidays are known {known}.")
    last_day = min(wanted_last, date(max(years), 12, 31))
    latest = years[max(years)]
    week = [date(max(years), 12, day) for day in range(1, 8)]
    weekend = definition.weekend
    if weekend is None:
        weekend = tuple(sorted(day.isoweekday() % 7 for day in week if latest.is_weekend(day)))
    first_day, rows = date(min(years), 1, 1), []
    for day in map(date.fromordinal, range(first_day.toordinal(), last_day.toordinal() + 1)):
        public = years[day.year]
        name, is_weekend = public.get(day), day.isoweekday() % 7 in weekend
        if day in public.weekend_workdays:
            rows += [CalendarDay(day, True, None)] * is_weekend
        elif name:
            rows.append(CalendarDay(day, False, name[:LONGEST_NAME]))
        elif definition.weekend is None and public.is_weekend(day) != is_weekend:
            rows.append(CalendarDay(day, is_weekend, None))  # It had another weekend then.
    return StoredDays(weekend, first_day, last_day, rows)


def _holidays_for(definition: Definition) -> Callable[[int], "HolidayBase | None"]:
    """A function that gives one year's holidays, or None if they are not known."""
    import holidays  # It is slow to import, and only this needs it.

    key, code = (
        ("market", definition.market) if definition.market else ("country", definition.country)
    )
    if definition.market:
        known, make = holidays.list_supported_financial(), holidays.financial_holidays
    else:
        known, make = holidays.list_supported_countries(), holidays.country_holidays  # type: ignore[assignment]
    if code is None or code not in known:
        near = get_close_matches(code or "", known, n=3)
        example = f"Did you mean {named(near)}?" if near else ""
        form = "code, such as NYSE or ECB" if definition.market else "ISO code, such as GB or US"
        raise BadInputError(
            Label(key), f"{code!r} is not known. Give its {form}. {example}".strip()
        )
    plain = make(code)
    subdivisions = {
        each.upper(): each for each in (*plain.subdivisions_aliases, *plain.subdivisions)
    }
    if definition.subdivision and definition.subdivision not in subdivisions:
        has = f"It has {', '.join(plain.subdivisions)}." if subdivisions else "It has none."
        raise BadInputError(
            Label("subdivision"), f"{code} has no {definition.subdivision!r}. {has}"
        )
    # Left to itself, the package would name the days in the language of this machine.
    english = (each for each in (plain.default_language, "en_US") if (each or "").startswith("en"))
    options = {"subdiv": subdivisions.get(definition.subdivision or ""), "language": next(english)}

    def of_year(year: int) -> "HolidayBase | None":
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", UserWarning)
            found = make(code, years=year, expand=False, **options)  # type: ignore[arg-type]
        # It warns of a year for which it lacks some holidays, and gives the rest.
        is_partial = any(each.category is UserWarning for each in warned)
        return found if not is_partial and found.start_year <= year <= found.end_year else None

    return of_year
