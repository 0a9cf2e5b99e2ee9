from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cicada.core.errors import BadInputError
from cicada.core.schedule.values import read_instant

BERLIN = ZoneInfo("Europe/Berlin")
# A Saturday, still Friday in UTC. The clocks go forward on the Sunday.
NOW = datetime(2027, 3, 27, 0, 30, tzinfo=BERLIN)


@pytest.mark.parametrize(
    ("text", "local"),
    [
        ("now", "2027-03-27 00:30"),
        ("today", "2027-03-27"),
        ("Tomorrow 6:00", "2027-03-28 06:00"),
        ("6pm tomorrow", "2027-03-28 18:00"),
        ("yesterday at 2am", "2027-03-26 02:00"),
        ("monday 9:00", "2027-03-29 09:00"),
        ("saturday 9:00", "2027-03-27 09:00"),
        ("sat 0:15", "2027-04-03 00:15"),
        ("last saturday", "2027-03-20"),
        ("in 2 hours", "2027-03-27 02:30"),
        ("an hour ago", "2027-03-26 23:30"),
        ("2h", "2027-03-27 02:30"),
        ("2d", "2027-03-29 01:30"),
        ("in 2 days", "2027-03-29 00:30"),
        ("3 days ago", "2027-03-24 00:30"),
        ("in 1 month", "2027-04-27 00:30"),
        ("3 April 2027 noon", "2027-04-03 12:00"),
        ("Apr 3rd, 2027", "2027-04-03"),
    ],
)
def test_spellings(text, local):
    instant = read_instant(text, BERLIN, now=NOW)
    assert instant == datetime.fromisoformat(local).replace(tzinfo=BERLIN)
    assert instant.tzinfo is UTC


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("in 1 month", "2028-02-29"),
        ("in 13 months", "2029-02-28"),
        ("next month", "2028-02-29"),
        ("2 months ago", "2027-11-30"),
        ("a year ago", "2027-01-31"),
        ("in 2 weeks", "2028-02-14"),
        ("sept 1st 2028", "2028-09-01"),
        ("29 February, 2028", "2028-02-29"),
    ],
)
def test_steps_follow_the_calendar(text, day):
    now = datetime(2028, 1, 31, tzinfo=UTC)
    assert read_instant(text, UTC, now) == datetime.fromisoformat(day).replace(tzinfo=UTC)


def test_only_a_whole_day_has_an_end():
    end = read_instant("today", BERLIN, end_of_day=True, now=NOW)
    assert end == datetime(2027, 3, 27, 23, 59, 59, 999_999, BERLIN)
    assert read_instant("now", BERLIN, end_of_day=True, now=NOW) == NOW


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("03/04/2027", "ambiguous"),
        ("5", "could be"),
        ("6:00", "'tomorrow 06:00'"),
        ("tomorrow 5", "'tomorrow 17:00'"),
        ("tomorrow 25:00", "certain"),
        ("tomorrow 2:30", "skip"),
        ("next monday", "2027-03-29"),
        *((text, "Can't read") for text in ("", "x tomorrow y", "march", "month", "in 5")),
        *((text, "Can't read") for text in ("31 feb 2027", "in 2h ago", "in 99999 years")),
    ],
)
def test_nothing_is_guessed(text, advice):
    with pytest.raises(BadInputError, match=advice):
        read_instant(text, BERLIN, now=NOW)


@given(st.integers(0, 10**6))
def test_minutes_are_elapsed_time(minutes):
    later = read_instant(f"in {minutes} minutes", BERLIN, now=NOW)
    assert later - NOW == timedelta(minutes=minutes)
