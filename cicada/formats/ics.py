"""The holidays in an iCalendar file: each day that one of its events fills.

The libraries read it, and pass over what they can't. So the file is checked here too, with the line
of each fault, since an event that is passed over would turn a holiday into a business day.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from cicada.config.bounded_file import read_bounded
from cicada.core.calendars.definitions import LONGEST_NAME, MOST_DAYS
from cicada.core.errors import BadInputError

LARGEST_FILE = 2**21
_TIMING = {"DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID"}
_RULE_PARTS = {
    *("FREQ", "UNTIL", "COUNT", "INTERVAL", "WKST", "BYDAY", "BYMONTHDAY", "BYYEARDAY"),
    *("BYWEEKNO", "BYMONTH", "BYSETPOS"),
}


class _Event(NamedTuple):
    """One VEVENT: the line that it begins on, its unfolded lines, and where each property is."""

    line: int
    text: list[str]
    lines: dict[str, int]


def read_ics_file(path: str) -> str:
    data = read_bounded(path, LARGEST_FILE, "a calendar file")
    # A long line may be folded in the middle of a character, so the fold is moved past that.
    data = re.sub(rb"(\r?\n[ \t])([\x80-\xbf]+)", rb"\2\1", data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInputError(f"{path}, line {line}: it is not UTF-8. Save it as that.") from None
    if not text.strip():
        raise BadInputError(f"{path} is empty.")
    return text


def holidays_in(text: str, since: date, until: date) -> dict[date, str]:
    """From `since` to `until`, both included, with the names of their events."""
    header, events = _split(text)
    names: dict[date, dict[str, None]] = defaultdict(dict)
    for members in _series(events):
        for first, end, name in _occurrences(header, members, since, until):
            for number in range(max(first, since).toordinal(), min(end, until).toordinal() + 1):
                names[date.fromordinal(number)][name] = None
            if len(names) > MOST_DAYS:
                raise _fault(members[0].line, f"that makes over {MOST_DAYS:,} holidays")
    if not names:
        raise BadInputError(f"it has no event from {since} to {until}.")
    return {
        day: ", ".join(filter(None, names[day]))[:LONGEST_NAME].strip() for day in sorted(names)
    }


def _series(events: list[_Event]) -> Iterator[list[_Event]]:
    """The events that are read together: a rule, and the exceptions that have its UID.

    Some feeds give many holidays one UID. The library would keep just one of those.
    """
    by_uid = defaultdict(list)
    for event in events:
        read = _checked(event)
        by_uid[read.get("UID") or event.line].append((event, read))
    for members in by_uid.values():
        rules = [(event, read) for event, read in members if "RECURRENCE-ID" not in read]
        revisions = {str(read.get("SEQUENCE", 0)) for _, read in rules}
        names = {str(read.get("SUMMARY")) for _, read in rules}
        if len(revisions) == len(rules) and len(names) <= 1:
            yield [event for event, _ in members]
        elif len(rules) == len(members) and len(revisions) == 1:
            yield from ([event] for event, _ in members)
        else:
            raise _fault(
                rules[1][0].line,
                f"this event has the UID of that on line {rules[0][0].line}, and may or may not "
                "replace it. Delete one, or give each its own UID",
            )


def _unfolded(text: str) -> Iterator[tuple[int, str]]:
    start, parts = 0, list[str]()
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff")), 1):
        if line[:1] in (" ", "\t") and parts:
            parts.append(line[1:])
        elif line.strip():
            if parts:
                yield start, "".join(parts).rstrip()
            start, parts = number, [line.lstrip()]
    if parts:
        yield start, "".join(parts).rstrip()


def _property(number: int, line: str, is_first: bool) -> tuple[str, str]:
    """Its name and its value, in capitals."""
    found = re.match(r"([A-Za-z0-9._-]+)[;:]", line)
    name, value = found[1].upper() if found else "", line.partition(":")[2].strip().upper()
    if is_first and (name, value) != ("BEGIN", "VCALENDAR"):
        raise _fault(number, "an iCalendar file begins with BEGIN:VCALENDAR")
    if not name:
        raise _fault(number, "it is not NAME:VALUE. Begin a line that is continued with a space")
    return name, value


def _split(text: str) -> tuple[list[str], list[_Event]]:
    """The lines that say what zones there are, and the events."""
    header: list[str] = []
    events: list[_Event] = []
    opened: list[tuple[str, int]] = []
    for number, line in _unfolded(text):
        name, value = _property(number, line, is_first=not opened)
        if name == "BEGIN":
            opened.append((value, number))
        path = [kind for kind, _ in opened[1:]]
        if name == "BEGIN" and value == "VEVENT":
            if path != ["VEVENT"]:
                raise _fault(opened[-2][1], "what begins here has no END")
            events.append(_Event(number, [], {}))
        if path == ["VEVENT"]:
            events[-1].text.append(line)
            events[-1].lines.setdefault(name, number)
        elif path[:1] == ["VTIMEZONE"] or name == "X-WR-TIMEZONE":
            header.append(line)
        elif not path and name in _TIMING:
            raise _fault(number, "it lies outside any event")
        if name == "END":
            kind, begun = opened.pop()
            if kind != value:
                raise _fault(number, f"it should end the {kind[:30]} of line {begun}")
    if opened:
        raise _fault(opened[-1][1], "what begins here has no END. Is the file cut short?")
    return header, events


def _checked(event: _Event) -> Any:
    import icalendar

    def fault(name: str, problem: str) -> BadInputError:
        return _fault(event.lines.get(name, event.line), problem)

    try:
        # Given text, the library would take one line for the path of a file.
        read = icalendar.Event.from_ical("\r\n".join(event.text).encode())
    except ValueError as error:
        raise _fault(event.line, f"this event can't be read: {error}") from None
    for name, problem in read.errors:
        if name is None or name.upper() in _TIMING:
            raise fault((name or "").upper(), f"{name or 'this event'} can't be read: {problem}")
    if "DTSTART" not in read:
        raise _fault(event.line, "this event has no DTSTART")
    for name in ("DTSTART", "DTEND", "DURATION", "UID"):
        if isinstance(read.get(name), list):
            raise fault(name, f"this event has {name} twice")
    if "EXRULE" in read:
        raise fault("EXRULE", "EXRULE is no longer part of iCalendar. Use EXDATE")
    rules = read.get("RRULE", [])
    for problem in filter(None, map(_fault_in_rule, rules if isinstance(rules, list) else [rules])):
        raise fault("RRULE", problem)
    start, end = (getattr(read.get(name), "dt", None) for name in ("DTSTART", "DTEND"))
    if not isinstance(start, date) or not isinstance(end, date | None):
        raise fault("DTSTART", "DTSTART and DTEND must be dates")
    if end and end.toordinal() < start.toordinal():
        raise fault("DTEND", "this event ends before it begins")
    return read


def _fault_in_rule(rule: Any) -> str | None:
    if str(rule.get("FREQ", [""])[0]).upper() not in ("DAILY", "WEEKLY", "MONTHLY", "YEARLY"):
        return "FREQ must be DAILY, WEEKLY, MONTHLY or YEARLY"
    if unknown := sorted(rule.keys() - _RULE_PARTS):
        return f"{unknown[0]} can't be used in the rule of a holiday"
    if min(rule.get("INTERVAL", [1]) + rule.get("COUNT", [1])) < 1:
        return "INTERVAL and COUNT must be 1 or more"
    return None


def _occurrences(
    header: list[str], members: list[_Event], since: date, until: date
) -> Iterator[tuple[date, date, str]]:
    """The first and the last day of each, and its name."""
    import icalendar
    import recurring_ical_events

    line = members[0].line
    lines = ["BEGIN:VCALENDAR", *header, *(each for event in members for each in event.text)]
    try:
        calendar = icalendar.Calendar.from_ical("\r\n".join([*lines, "END:VCALENDAR"]).encode())
        found = recurring_ical_events.of(calendar).between(since, until + timedelta(days=1))
    except (ValueError, TypeError, OverflowError, KeyError) as error:
        raise _fault(line, f"this event can't be read: {error}") from None
    for each in found:
        if str(each.get("STATUS", "")).upper() == "CANCELLED":
            continue
        start, end = each["DTSTART"].dt, each["DTEND"].dt
        name = " ".join(str(each.get("SUMMARY", "")).split())
        if isinstance(start, datetime):
            # Some programs write a whole day as midnight to midnight, or to a moment before.
            end = end + timedelta(minutes=1)
            if start.time() != time() or end.time() > time(0, 1) or end.date() <= start.date():
                raise _fault(
                    line, f"{name[:60]!r} fills only part of a day. A holiday is a whole day"
                )
            start, end = start.date(), end.date()
        yield start, max(start, end - timedelta(days=1)), name


def _fault(line: int, problem: str) -> BadInputError:
    problem = " ".join(problem.split())[:200]
    return BadInputError(f"line {line}: {problem}" + "." * (problem[-1] not in ".?"))
