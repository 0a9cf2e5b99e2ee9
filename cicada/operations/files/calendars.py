"""What the calendars that files declare would change."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from cicada.core.calendars.copies import packed
from cicada.core.calendars.definitions import Definition, read_calendar_name
from cicada.core.errors import BadInputError
from cicada.formats.yaml_calendars import DeclaredCalendar
from cicada.operations.calendars.days import StoredDays, days_of, definition_after
from cicada.store.queries.calendars import Calendar


class CalendarChange(NamedTuple):
    """A calendar that is to be made or changed."""

    # None for a new one.
    before: Definition | None
    after: Definition
    days: StoredDays

    def differences(self) -> list[str]:
        """A line for each key that changes, and for each listed day that comes or goes."""
        had, has = (self.before or Definition()).as_given(), self.after.as_given()
        lines = []
        for key in had | has:
            old, new = had.get(key), has.get(key)
            if isinstance(old or new, dict):
                old, new = old or {}, new or {}
                lines += [f"{key}: - {day}" for day in old if day not in new]
                lines += [
                    f"{key}: + {day} {new[day]}".strip() for day in new if new[day] != old.get(day)
                ]
            elif old != new:
                lines.append(
                    f"{key}: {old or '(none)'} -> {new or '(none)'}"
                    if self.before
                    else f"{key}: {new}"
                )
        return lines


def changed_calendars(
    declared: Mapping[str, DeclaredCalendar], stored: Mapping[str, Calendar], today: date
) -> dict[str, CalendarChange]:
    """A file says all of a calendar. One whose definition is the same keeps its days, so that an
    apply does not depend on which release of `holidays` a machine has."""
    changes = {}
    for name, each in declared.items():
        had = stored.get(name)
        try:
            if read_calendar_name(name) != name:
                raise BadInputError("its name has a space.")
            after = definition_after(Definition(), each.given, today)
            if not had or had.definition.as_given() != after.as_given():
                days = days_of(after, today, had.first_day if had else None)
                changes[name] = CalendarChange(had.definition if had else None, after, days)
        except BadInputError as error:
            raise each.fault(error) from None
    return changes


def packed_days(changes: Mapping[str, CalendarChange]) -> dict[str, str]:
    return {name: packed(change.days.business_days) for name, change in changes.items()}
