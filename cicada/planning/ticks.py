"""All of a schedule's ticks within a window, quickly enough for a whole fleet's."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from math import ceil, floor

from cicada.core.errors import BadInputError
from cicada.core.masks.cron_fields import parse_cron
from cicada.core.masks.english import Interval
from cicada.core.masks.ticks import meaning_of, ticks_of
from cicada.core.schedule.fields import Schedule
from cicada.core.time.timeline import DAY, HOUR
from cicada.core.time.zones import zone_of
from cicada.core.timing import INSTANT, Timing, timing_of

MINUTE = 60


def instant_of(second: float) -> datetime:
    return datetime.fromtimestamp(second, UTC)


def ticks_within(
    schedule: Schedule, server_zone: str | None, since: datetime | None, start: int, end: int
) -> Sequence[int]:
    """As Unix times, from `start` up to `end`. A mask that can't be read has none."""
    try:
        meaning = meaning_of(schedule.mask)
        if isinstance(meaning, Interval):
            first = timing_of(schedule, server_zone, since).first_from(instant_of(start))
            ticks: Sequence[int] = range(
                int(first.timestamp()) if first else end, end, meaning.seconds
            )
        elif meaning in ("@manual", "@reboot"):
            return ()
        else:
            ticks = _cron_ticks(meaning, zone_of(schedule.zone_name(server_zone)), start, end)
    except BadInputError:
        return ()
    if schedule.first_run_date:
        ticks = ticks[bisect_left(ticks, ceil(schedule.first_run_date.timestamp())) :]
    if schedule.last_run_date:
        ticks = ticks[: bisect_right(ticks, floor(schedule.last_run_date.timestamp()))]
    return ticks


@lru_cache(maxsize=4096)
def _cron_ticks(mask: str, zone: tzinfo, start: int, end: int) -> tuple[int, ...]:
    offset = _steady_offset(zone, start, end)
    if offset is None or mask.lstrip().startswith("@"):
        return _stepped(mask, zone, start, end)
    fields = parse_cron(mask)
    dates = " ".join(mask.split()[2:])
    minutes = sorted(fields.minutes)
    ticks = [
        midnight - offset + hour * HOUR + minute * MINUTE
        for midnight in _midnights(dates, (start + offset) // DAY * DAY, end + offset)
        for hour in sorted(fields.hours)
        for minute in minutes
    ]
    return tuple(ticks[bisect_left(ticks, start) : bisect_left(ticks, end)])


@lru_cache(maxsize=1024)
def _steady_offset(zone: tzinfo, start: int, end: int) -> int | None:
    """The zone's offset, or None if the clocks change in the window or just before it."""
    seconds = [*range(start - 3 * HOUR, end, DAY), end]
    offset, *others = {datetime.fromtimestamp(second, zone).utcoffset() for second in seconds}
    return None if others or offset is None else int(offset.total_seconds())


@lru_cache(maxsize=1024)
def _midnights(dates: str, start: int, end: int) -> tuple[int, ...]:
    return _stepped(f"0 0 {dates}", UTC, start, end)


def _stepped(mask: str, zone: tzinfo, start: int, end: int) -> tuple[int, ...]:
    timing = Timing(ticks_of(mask, zone), end=instant_of(end) - INSTANT)
    ticks = timing.upcoming(instant_of(start) - INSTANT, end - start)
    return tuple(int(tick.timestamp()) for tick in ticks)
