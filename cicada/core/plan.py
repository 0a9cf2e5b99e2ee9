"""What becomes of a schedule's due ticks. Each is run, or lands in exactly one skipped range."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from cicada.core.cursor import Cursor
from cicada.core.errors import BadInputError
from cicada.core.schedule import Schedule
from cicada.core.timing import BEGINNING, INSTANT, Stretch, Timing, timing_from, timing_of
from cicada.core.validation import ONE_RUN_FIELDS, problems_of

LATEST_START = timedelta(minutes=5)
# The cause may be on the node, such as a missing zone file, and be mended with no edit.
RECHECK_INVALID_AFTER = timedelta(minutes=5)
STAY_FOR_CRON_TICK_SECONDS = 10


class Occasion(NamedTuple):
    """The moment and the node for which a plan is made."""

    now: datetime
    server_zone: str | None = None
    server_is_enabled: bool = True
    # The minute in which `exec_server_schedules` was invoked, if that is why we are looking.
    invoked_minute: datetime | None = None


class Skip(NamedTuple):
    first: datetime
    last: datetime
    tick_count: int
    reason: str
    # The tick just before, so that a row for the same reason can grow.
    previous: datetime | None


class Plan(NamedTuple):
    skips: list[Skip]
    tick: datetime | None
    tick_before: datetime | None
    last_tick: datetime | None
    next_tick: datetime | None
    due_at: datetime | None
    stay_seconds: int
    keeps_grace: bool
    problem: str | None


class _Ledger:
    """Takes ticks in order, and never one that is already accounted for."""

    def __init__(self, last_tick: datetime | None) -> None:
        self.last_tick = last_tick
        self.skips: list[Skip] = []
        self.tick: datetime | None = None
        self.tick_before: datetime | None = None
        self._start = BEGINNING

    def begin(self, start: datetime) -> None:
        self._start = start

    @property
    def position(self) -> datetime:
        return max(self._start, self.last_tick + INSTANT) if self.last_tick else self._start

    def skip(self, stretch: Stretch | None, reason: str) -> None:
        if stretch:
            self.skips.append(Skip(*stretch, reason, self._previous()))
            self.last_tick = stretch.last

    def run(self, tick: datetime) -> None:
        self.tick_before = self._previous()
        self.tick = self.last_tick = tick

    def _previous(self) -> datetime | None:
        """A tick of an earlier timing is not a neighbour."""
        return self.last_tick if self.last_tick and self.last_tick >= self._start else None


def plan_ticks(schedule: Schedule, cursor: Cursor, occasion: Occasion) -> Plan:
    ledger = _Ledger(cursor.last_tick)
    _close_old_timings(ledger, cursor)
    problem = _problem_of(schedule, occasion)
    hindrance = "invalid" if problem else None if occasion.server_is_enabled else "server_disabled"
    uses_grace = cursor.grace_minute is not None and cursor.grace_minute == occasion.invoked_minute

    next_tick = None
    timing = _timing_if_readable(schedule, occasion)
    if timing and cursor.ticks_from:
        ledger.begin((uses_grace and cursor.grace_minute) or cursor.ticks_from)
        _take_due_ticks(ledger, timing, occasion.now, hindrance)
        next_tick = timing.first_from(ledger.position)

    recheck_at = occasion.now + RECHECK_INVALID_AFTER if problem else None
    return Plan(
        skips=ledger.skips,
        tick=ledger.tick,
        tick_before=ledger.tick_before,
        last_tick=ledger.last_tick,
        next_tick=next_tick,
        due_at=next_tick or recheck_at,
        stay_seconds=0 if hindrance else STAY_FOR_CRON_TICK_SECONDS,
        keeps_grace=not uses_grace and _is_in_grace(cursor, occasion.now),
        problem=problem,
    )


def _close_old_timings(ledger: _Ledger, cursor: Cursor) -> None:
    for old in cursor.superseded:
        with suppress(BadInputError):  # A mask that can't be read had no ticks.
            timing = timing_from(old.mask, old.zone, old.first_run_date, old.last_run_date)
            ledger.begin(old.since)
            ledger.skip(timing.between(ledger.position, old.until - INSTANT), "changed")


def _take_due_ticks(ledger: _Ledger, timing: Timing, now: datetime, hindrance: str | None) -> None:
    due = timing.between(ledger.position, now)
    if due is None:
        return
    if hindrance:
        ledger.skip(due, hindrance)
    elif now - due.last > LATEST_START:
        ledger.skip(due, "late")
    else:
        if due.tick_count > 1:
            ledger.skip(timing.between(due.first, due.last - INSTANT), "late")
        ledger.run(due.last)


def _problem_of(schedule: Schedule, occasion: Occasion) -> str | None:
    problems = problems_of(schedule, occasion.server_zone)
    return " ".join(text for name, text in problems.items() if name not in ONE_RUN_FIELDS) or None


def _timing_if_readable(schedule: Schedule, occasion: Occasion) -> Timing | None:
    try:
        return timing_of(schedule, occasion.server_zone)
    except BadInputError:
        return None


def _is_in_grace(cursor: Cursor, now: datetime) -> bool:
    # Longer than the minute itself, since an invocation may take a while to reach the database.
    return cursor.grace_minute is not None and now < cursor.grace_minute + timedelta(minutes=2)
