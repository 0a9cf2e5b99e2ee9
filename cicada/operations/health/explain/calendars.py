"""What a schedule's calendar and its freezes add to what was found."""

from contextlib import suppress
from datetime import date, datetime

from cicada.core.calendars.copies import load_copy, without_edits
from cicada.core.calendars.moves import Moves
from cicada.core.calendars.ticks import day_moved_to
from cicada.core.errors import BadInputError
from cicada.core.masks.ticks import Timing
from cicada.core.messages import Command
from cicada.core.timing import timing_from
from cicada.operations.health.explain.case import Case, TickReport, advise
from cicada.operations.schedules.ticks import leading_source
from cicada.store.queries import calendars, freezes

# These say only that nothing is on record.
_UNRECORDED = ("future", "waiting", "node_silent", "no_live_node", "server_disabled")


def with_freeze(case: Case, finding: TickReport, tick: datetime | None) -> TickReport:
    if not (tick and case.stored):
        return finding
    cursor = case.stored.cursor
    if finding.verdict in _UNRECORDED and cursor.frozen_until(tick):
        verb = "will not" if tick > case.now else "did not"
        finding = TickReport("frozen", f"{verb} run at {case.when(tick)}: it is frozen then")
    if finding.verdict != "frozen" and not cursor.frozen_until(case.now):
        return finding
    found = freezes.list_freezes(case.database, schedule_id=case.schedule_id, ending_after=tick)
    for freeze in found:
        if freeze.since <= (tick + case.delay if finding.verdict == "frozen" else case.now):
            by = f", by {freeze.created_by}" if freeze.created_by else ""
            period = f"from {case.when(freeze.since)} until {case.when(freeze.until)}"
            line = f"Freeze {freeze.freeze_id}{by}, holds it {period}: {freeze.reason}"
            lift = advise(
                "To end the freeze: ", Command("delete_freeze", freeze_id=freeze.freeze_id)
            )
            finding = finding._replace(
                evidence=(*finding.evidence, line),
                advice=finding.advice + (lift if freeze.until > case.now else ()),
            )
    return finding


def with_calendar(
    case: Case, finding: TickReport, tick: datetime | None, at: datetime
) -> TickReport:
    """For a step with no mask, it is the calendar of the upstream whose ticks it takes."""
    if case.stored and case.timing and (source := leading_source(case.stored)).calendar:
        with suppress(BadInputError, OverflowError):
            days = _Days(case, load_copy(source.calendar).present)
            plain = timing_from(*source._replace(calendar=None))
            if tick:
                return _for_tick(case, finding, tick, days, plain)
            if finding.verdict in ("not_due", "upstream_not_run"):
                unedited = timing_from(*source._replace(calendar=without_edits(source.calendar)))
                return _for_no_tick(case, finding, at, days, plain, unedited)
    return finding


class _Days:
    """Puts the days of a schedule's calendar into words."""

    def __init__(self, case: Case, moves: Moves) -> None:
        self.moves = moves
        self._case = case
        self.name = case.stored.schedule.calendar if case.stored else None

    def why_off(self, day: date) -> str:
        rows = calendars.days_between(self._case.database, self.name, day, day) if self.name else []
        what = f"a {day:%A}"
        if day in self.moves.calendar.holidays:
            what = next((row.name for row in rows if row.name), "a holiday")
        where = f" in the calendar {self.name}" if self.name else ""
        return f"{day} is {what}, and no business day{where}"


def _for_tick(
    case: Case, finding: TickReport, tick: datetime, days: _Days, plain: Timing
) -> TickReport:
    assert case.timing is not None
    bar, calendar = case.timing.bar_at(tick), days.moves.calendar
    if bar and finding.verdict == "future":
        cause = "its calendar does not cover that day"
        if bar.reason == "calendar_changed":
            cause = "an edit of its calendar has moved the tick to a time that had passed"
        finding = TickReport(bar.reason, f"will not run at {case.when(tick)}: {cause}")
    if finding.verdict == "outside_calendar":
        line = f"Its calendar covers {calendar.first_day} to {calendar.last_day}."
        extend = Command("upsert_calendar", name=days.name or ..., dates=..., until=...)
        if not bar:  # It has been extended since.
            return finding._replace(evidence=(*finding.evidence, line))
        advice = advise("To give it more days: ", extend)
        return finding._replace(evidence=(*finding.evidence, line), advice=advice)
    own_day = tick.astimezone(case.zone).date()
    moved_here = [
        f"It is also the tick of a day off: {days.why_off(day)}."
        if plain.first_from(tick) == tick
        else f"It was moved here: {days.why_off(day)}."
        for day in map(date.fromordinal, days.moves.origins(own_day.toordinal()))
        if day != own_day and _has_tick_on(case, plain, day)
    ]
    return finding._replace(evidence=(*finding.evidence, *moved_here))


def _for_no_tick(
    case: Case, finding: TickReport, at: datetime, days: _Days, plain: Timing, unedited: Timing
) -> TickReport:
    day, second = at.astimezone(case.zone).date(), at.replace(microsecond=0)
    instants = [second] if case.kind == "interval" else [second, second.replace(second=0)]
    lead = f"{'will not' if at > case.now else 'did not'} run at {case.when(at)}"
    if any(unedited.first_from(each) == each for each in instants):
        text = f"{lead}: the calendar has been edited, and the edit gave it no tick then"
        line = "An edit repeats no tick that has come, and adds none to the past."
        return finding._replace(text=text, evidence=(line, *finding.evidence))
    if not days.moves.is_day_off(day.toordinal()):
        return finding
    if not any(plain.first_from(each) == each for each in instants):
        return finding._replace(evidence=(*finding.evidence, f"{days.why_off(day)}."))
    moved_to = day_moved_to(day, *days.moves)
    is_moved = moved_to and _has_tick_on(case, unedited, moved_to)
    text = f"{lead}: {days.why_off(day)}" + (
        f". The tick is moved to {moved_to}" if is_moved else ""
    )
    evidence = (f"Its on_holiday is {days.moves.on_holiday}.", *finding.evidence)
    return finding._replace(verdict="holiday", text=text, evidence=evidence)


def _has_tick_on(case: Case, timing: Timing, day: date) -> bool:
    tick = timing.first_from(datetime(day.year, day.month, day.day, tzinfo=case.zone))
    return tick is not None and tick.astimezone(case.zone).date() == day
