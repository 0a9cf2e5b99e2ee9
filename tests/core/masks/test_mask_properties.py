"""Masks against two second opinions: cronsim, and a cron that wakes every minute."""

from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given, settings
from hypothesis import strategies as st

from cicada.core.errors import InvalidScheduleError
from cicada.core.masks.cron_fields import parse_cron
from cicada.core.masks.ticks import ticks_of

MICROSECOND = timedelta(microseconds=1)
MINUTE = timedelta(minutes=1)
DAY = timedelta(days=1)

# Each is the UTC day of a change.
CLOCK_CHANGES = [
    ("Europe/Berlin", "2027-03-28"),
    ("Europe/Berlin", "2027-10-31"),
    ("Europe/Dublin", "2027-10-31"),  # its winter time is the exception to its summer time
    ("America/New_York", "2027-03-14"),
    ("America/New_York", "2027-11-07"),
    ("Australia/Lord_Howe", "2027-04-03"),  # by half an hour
    ("Australia/Lord_Howe", "2027-10-02"),
    ("Antarctica/Troll", "2027-03-28"),  # by two hours
    ("Antarctica/Troll", "2027-10-31"),
    ("America/Sao_Paulo", "2017-10-15"),  # at midnight
    ("America/Sao_Paulo", "2018-02-18"),
    ("America/St_Johns", "2010-11-07"),  # from 00:01 back into the day before
    ("Antarctica/Casey", "2018-03-10"),  # by three hours
    ("Pacific/Apia", "2011-12-30"),  # by a day
    ("Pacific/Kwajalein", "1969-09-30"),  # back by 23 hours
]


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None)


def field(lowest, highest, *extras):
    value = st.integers(lowest, highest)
    span = st.lists(value, min_size=2, max_size=2, unique=True).map(sorted)
    term = st.one_of(
        value.map(str),
        span.map(lambda ends: f"{ends[0]}-{ends[1]}"),
        st.builds(lambda ends, step: f"{ends[0]}-{ends[1]}/{step}", span, st.integers(1, 5)),
    )
    return st.one_of(
        st.sampled_from(["*", "*/2", "*/5", *extras]),
        st.lists(term, min_size=1, max_size=3).map(",".join),
    )


def masks(*fields):
    return st.tuples(*fields).map(" ".join)


ANY_DATE_MASKS = masks(
    field(0, 59, "5/15"), field(0, 23), field(1, 28, "L"), field(1, 12), field(0, 7)
)
NIGHT_MASKS = masks(
    field(0, 59, "0", "30"),
    field(0, 4, "0-23", "23", "2"),
    st.just("* *"),
    st.sampled_from(["*", "*", "0", "6"]),
)


@cache
def clock_readings(name, day):
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - DAY
    instants = [start + minutes * MINUTE for minutes in range(3 * 1440)]
    return [(each, each.astimezone(ZoneInfo(name)).replace(tzinfo=None)) for each in instants]


def ticks_by_watching_the_clock(mask, readings):
    fields = parse_cron(mask)

    def matches(wall_time):
        return (
            wall_time.minute in fields.minutes
            and wall_time.hour in fields.hours
            and wall_time.isoweekday() % 7 in fields.weekdays
        )

    unhandled = readings[0][1]
    for instant, wall_time in readings:
        if not fields.fixed_time or abs(wall_time - unhandled) >= timedelta(hours=3):
            unhandled = wall_time
        due = False
        while unhandled <= wall_time:
            due |= matches(unhandled)
            unhandled += MINUTE
        if due:
            yield instant


@pytest.mark.parametrize(("name", "day"), CLOCK_CHANGES)
@seeded(25)
@given(mask=NIGHT_MASKS, random=st.randoms(use_true_random=True))
def test_clock_changes_agree_with_watching_the_clock(name, day, mask, random):
    readings = clock_readings(name, day)
    expected = list(ticks_by_watching_the_clock(mask, readings))
    ticks = ticks_of(mask, ZoneInfo(name))
    start, end = readings[0][0], readings[-1][0]
    [change] = [
        readings[index][0]
        for index in range(1, len(readings))
        if readings[index][1] - readings[index - 1][1] != MINUTE
    ]
    minutes = [0, 30, 60, 120, 180, -1440, 1440, *random.sample(range(-200, 200), 15)]
    probes = [
        change + each * MINUTE + nudge * MICROSECOND for each in minutes for nudge in (-1, 0, 1)
    ]

    assert ticks.count(start, end) == len(expected)
    for probe in (probe for probe in probes if start <= probe <= end):
        later = expected[bisect_left(expected, probe) :]
        earlier = expected[: bisect_right(expected, probe)]
        first, last = ticks.first_from(probe), ticks.last_until(probe)
        assert first == later[0] if later else first > end
        assert last == earlier[-1] if earlier else last < start
        assert ticks.count(probe, end) == len(later)
        assert ticks.count(start, probe) == len(earlier)


# Only zones that keep one offset, as cronsim errs around some clock changes.
@seeded(300)
@given(
    mask=ANY_DATE_MASKS,
    name=st.sampled_from(["UTC", "Asia/Kathmandu", "Pacific/Kiritimati", "Pacific/Honolulu"]),
    after=st.datetimes(datetime(2000, 1, 1), datetime(2110, 1, 1), timezones=st.just(UTC)),
)
def test_stepping_and_counting_agree_with_cronsim(mask, name, after):
    zone = ZoneInfo(name)
    expected = list(islice(CronSim(mask, after.astimezone(zone)), 6))
    ticks = ticks_of(mask, zone)
    for previous, tick in zip([after, *expected], expected, strict=False):
        assert ticks.first_from(previous + MICROSECOND) == tick
        assert ticks.last_until(tick - MICROSECOND) <= previous
        assert ticks.last_until(tick) == tick
    assert ticks.count(after + MICROSECOND, expected[-1]) == len(expected)


@seeded(300)
@given(
    position=st.integers(0, 4),
    text=st.text("0123456789*/-,#L? ", max_size=6) | st.text(max_size=6),
)
def test_any_field_is_refused_or_has_ticks(position, text):
    fields = ["*"] * 5
    fields[position] = text
    try:
        ticks = ticks_of(" ".join(fields), UTC)
    except InvalidScheduleError:
        return
    assert ticks.first_from(datetime(2027, 1, 1, tzinfo=UTC)) is not None
