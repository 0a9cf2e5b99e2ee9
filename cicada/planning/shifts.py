"""How far a mask may be shifted, and how its ticks pass from one shift to the next."""

from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from cicada.core.cursor import Cursor
from cicada.core.errors import BadInputError
from cicada.core.masks.cron_fields import CronFields
from cicada.core.masks.ticks import kind_of, rules_of, ticks_of
from cicada.core.plan import LATEST_START
from cicada.core.schedule.fields import Schedule
from cicada.core.time.timeline import BEGINNING, END_OF_TIME, INSTANT
from cicada.core.time.zones import zone_of
from cicada.core.timing import timing_from
from cicada.store.queries.shifts import MaskChange

_HOURS_OF_CLOCK_CHANGES = {22, 23, 0, 1, 2, 3}
# How long after the minute a pass may read its masks, and how long a change may take to show.
_SLOWEST_PASS = timedelta(seconds=15)
_SLOWEST_COMMIT = timedelta(seconds=5)


class Shiftable(NamedTuple):
    """A cron mask whose ticks are evenly spaced within the hour."""

    fields: CronFields
    hours_text: str
    dates_text: str

    @property
    def step(self) -> int:
        return 60 // len(self.fields.minutes)

    @property
    def shifts(self) -> range:
        """The possible shifts in minutes. A tick stays in its part of the hour, and a day's only
        tick stays in its day.
        """
        minute, hours = min(self.fields.minutes), self.fields.hours
        if self.step < 60 or len(hours) == 24 or set(hours) == {23}:
            return range(-minute, self.step - minute)
        may_change_hour = len(hours) == 1 and self.fields.fixed_time
        return range(60 if may_change_hour else 60 - minute)

    def shifted(self, minutes: int) -> str | None:
        """The shifted mask, in a syntax that croniter reads as we do. None for no shift."""
        if minutes == 0:
            return None
        carry, first = divmod(min(self.fields.minutes) + minutes, 60)
        minute_text = str(first) if self.step == 60 else f"{first}-59/{self.step}"
        hours_text = str(min(self.fields.hours) + 1) if carry else self.hours_text
        return f"{minute_text} {hours_text} {self.dates_text}"


def cron_fields_of(mask: str) -> CronFields | None:
    """None unless the mask is one set of fields, with ticks on whole minutes."""
    try:
        rules = rules_of(mask) if kind_of(mask) == "cron" else ()
    except BadInputError:
        return None
    return rules[0] if len(rules) == 1 and isinstance(rules[0], CronFields) else None


def shiftable(mask: str, zone: tzinfo, year: int) -> Shiftable | None:
    fields = cron_fields_of(mask)
    if fields is None or fields.text is None:
        return None
    minutes = sorted(fields.minutes)
    step, rest = divmod(60, len(minutes))
    if rest or step == 1 or minutes != list(range(minutes[0] % step, 60, step)):
        return None
    first, *others = fields.text.split()
    hours_text, day, _, weekday = others
    # Debian's cron and croniter disagree on these.
    if "*" not in (day, weekday) and not fields.day_or_weekday:
        return None
    # Without its `*`, the minute would name fixed times, which meet a clock change differently.
    loses_star = first.startswith("*") and not hours_text.startswith("*")
    if loses_star and fields.hours & _HOURS_OF_CLOCK_CHANGES and _changes_clocks(zone, year):
        return None
    return Shiftable(fields, hours_text, " ".join(others[1:]))


def minutes_between(old_mask: str, new_mask: str) -> int | None:
    """How much later the new mask's ticks are. None if it is no shift of the old one."""
    old, new = cron_fields_of(old_mask), cron_fields_of(new_mask)
    if not (old and new):
        return None
    old_times, new_times = minutes_of_day(old), minutes_of_day(new)
    later = new_times[0] - old_times[0]
    return later if abs(later) < 60 and [t + later for t in old_times] == new_times else None


def minutes_of_day(fields: CronFields) -> list[int]:
    return sorted(hour * 60 + minute for hour in fields.hours for minute in fields.minutes)


def hand_over(
    schedule: Schedule,
    new_mask: str,
    cursor: Cursor,
    server_zone: str | None,
    now: datetime,
    *,
    can_run: bool = True,
) -> MaskChange | None:
    """Gives each period one tick: the new mask begins in the first that has not had the old one's.

    Where the new tick of that period is past, the old one is carried over as a waiting run.
    None if there is nothing to hand over, and the change is an edit like any other.
    """
    later = minutes_between(schedule.mask, new_mask)
    if later is None or cursor.ticks_from is None:
        return None
    try:
        zone = schedule.zone_name(server_zone)
        old, new = (
            timing_from(mask, zone, calendar=cursor.calendar) for mask in (schedule.mask, new_mask)
        )
    except BadInputError:
        return None
    first_date = schedule.first_run_date or BEGINNING
    position = max(cursor.ticks_from, (cursor.last_tick or BEGINNING) + INSTANT, first_date)
    horizon = now - max(schedule.delay_in(cursor.slot), timedelta(0))
    # A backlog passes whole to the new mask, which runs or skips it tick for tick.
    passes_whole = schedule.catch_up == "all" or schedule.is_paused(now) or not can_run
    if not passes_whole and (newest := old.last_until(horizon)):
        is_late = schedule.catch_up == "skip" and horizon - newest > LATEST_START
        position = max(position, newest + INSTANT if is_late else newest)

    old_tick = old.first_from(position)
    new_tick = old_tick and (new.first_from(old_tick) if later >= 0 else new.last_until(old_tick))
    if not (old_tick and new_tick):
        return None
    last_date = schedule.last_run_date or END_OF_TIME
    is_paused = any(pause.since <= old_tick < pause.until for pause in cursor.pauses)
    is_in_reach = max(horizon, first_date) <= new_tick <= last_date
    if passes_whole or is_paused or is_in_reach or old_tick > last_date:
        return MaskChange(schedule.schedule_id, cursor.slot, old_tick, new_tick, False)
    return MaskChange(schedule.schedule_id, cursor.slot, old_tick, new_tick + INSTANT, True)


def is_seamless(schedule: Schedule, new_mask: str, server_zone: str | None, at: datetime) -> bool:
    """Whether an agent that reads only the mask has one tick in each period, if it changes then."""
    later = minutes_between(schedule.mask, new_mask)
    if not later:
        return True
    try:
        ticks = ticks_of(schedule.mask, zone_of(schedule.zone_name(server_zone)))
    except BadInputError:
        return True
    earliest, latest = at - _SLOWEST_PASS, at + _SLOWEST_COMMIT
    shift = timedelta(minutes=later)
    tick = ticks.first_from(min(earliest, earliest - shift))
    return tick is None or tick > max(latest, latest - shift)


def _changes_clocks(zone: tzinfo, year: int) -> bool:
    return len({datetime(year, month, 1, tzinfo=zone).utcoffset() for month in range(1, 13)}) > 1
