from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cicada.core.errors import BadInputError
from cicada.core.time.instants import is_unset_date, parse_instant

BERLIN = ZoneInfo("Europe/Berlin")
MICROSECOND = timedelta(microseconds=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-01-05", "2027-01-04 23:00"),
        ("2027-1-5", "2027-01-04 23:00"),
        (" 2027/01/05 ", "2027-01-04 23:00"),
        ("20270105", "2027-01-04 23:00"),
        ("2027-01-05T09", "2027-01-05 08:00"),
        ("2027-01-05 9:30", "2027-01-05 08:30"),
        ("2027-07-05T09:30:15", "2027-07-05 07:30:15"),
        ("2027-01-05 09:30:15.5", "2027-01-05 08:30:15.500"),
        ("2027-01-05 09:30:15,123456789", "2027-01-05 08:30:15.123456"),
        ("2027-01-05t09:30z", "2027-01-05 09:30"),
        ("2027-01-05 09:30 UTC", "2027-01-05 09:30"),
        ("20270105T093015.5Z", "2027-01-05 09:30:15.500"),
        ("2027-01-05 09:30:00+02", "2027-01-05 07:30"),
        ("2027-01-05 09:30 +0545", "2027-01-05 03:45"),
        ("2027-01-05 09:30-3:30", "2027-01-05 13:00"),
        ("2027-10-31 02:30+01:00", "2027-10-31 01:30"),
    ],
)
def test_spellings(text, expected):
    instant = parse_instant(text, BERLIN)
    assert instant == utc(expected)
    assert instant.tzinfo is UTC


@pytest.mark.parametrize(
    ("name", "day", "start", "hours"),
    [
        ("Europe/Berlin", "2027-01-05", "2027-01-04 23:00", 24),
        ("Europe/Berlin", "2027-03-28", "2027-03-27 23:00", 23),
        ("Europe/Berlin", "2027-10-31", "2027-10-30 22:00", 25),
        ("America/Sao_Paulo", "2017-10-15", "2017-10-15 03:00", 23),  # no midnight
        ("America/Sao_Paulo", "2018-02-17", "2018-02-17 02:00", 25),  # 23:59 twice
        ("America/Havana", "2023-11-05", "2023-11-05 04:00", 25),  # midnight twice
        ("America/Toronto", "1919-03-31", "1919-03-31 04:30", 23.5),  # from 23:30 to 00:30
        ("Pacific/Apia", "2011-12-30", "2011-12-30 10:00", 0),  # left out altogether
    ],
)
def test_a_bare_date_spans_its_day(name, day, start, hours):
    zone = ZoneInfo(name)
    next_day = utc(start) + timedelta(hours=hours)
    assert parse_instant(day, zone) == utc(start)
    assert parse_instant(day, zone, end_of_day=True) == next_day - MICROSECOND


def test_a_bare_date_stops_at_the_ends_of_the_calendar():
    assert parse_instant("0001-01-01", BERLIN) == datetime.min.replace(tzinfo=UTC)
    last = parse_instant("9999-12-31", ZoneInfo("America/New_York"), end_of_day=True)
    assert last == datetime.max.replace(tzinfo=UTC)


def test_end_of_day_leaves_a_time_alone():
    assert parse_instant("2027-01-05 00:00", UTC, end_of_day=True) == utc("2027-01-05")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("03/04/2027", "'2027-03-04' or '2027-04-03'"),
        ("3.4.2027 09:30", "'2027-03-04 09:30' or '2027-04-03 09:30'"),
        ("13-04-2027", "digits: '2027-04-13'."),
        ("03/04/27", "ambiguous"),
        ("2027-03-28 02:30", "skip 2027-03-28 02:30:00. Add an offset"),
        ("2027-10-31 02:30", "'2027-10-31 02:30:00+02:00' or '2027-10-31 02:30:00+01:00'"),
        ("2027-02-29", "no such date"),
        ("0000-01-01", "no such date"),
        ("2027-01-05 24:00", "no such date or time"),
        ("2027-01-05 09:30+24:00", "under 24 hours"),
        ("9999-12-31 23:59-05:00", "out of range"),
        ("0001-01-01 00:00", "out of range"),
        ("", "Can't read"),
        ("tomorrow", "Can't read"),
        ("2027-01", "Can't read"),
        ("2027115", "Can't read"),
        ("2027-01/05", "Can't read"),
        ("2027-01-05 9.30", "Can't read"),
        ("2027-01-05 09:30.5", "Can't read"),
        ("2027-01-05 09:30 pm", "Can't read"),
        ("2027-01-05 09:30 CET", "Can't read"),
        ("2027-01-05 09:30+01:75", "Can't read"),
        ("2027-01-0\N{ARABIC-INDIC DIGIT FIVE}", "Can't read"),
    ],
)
def test_a_refusal_advises(text, advice):
    with pytest.raises(BadInputError) as refusal:
        parse_instant(text, BERLIN)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "unset"),
    [
        ("1000-01-01 00:00:00.000", True),
        ("9999-12-31 23:59:59.999", True),
        (" 9999-12-31T23:59:59Z ", True),
        ("0001-01-01", True),
        ("1001-01-01", False),
        ("9998-12-31", False),
        ("03/04/2027", False),
        ("1000", False),
        ("", False),
    ],
)
def test_unset_dates(text, unset):
    assert is_unset_date(text) is unset


@settings(derandomize=True, database=None, deadline=None)
@given(
    wall_time=st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)),
    offset=st.integers(-86399, 86399),
    separator=st.sampled_from("T "),
)
def test_iso_format_parses_back(wall_time, offset, separator):
    instant = wall_time.replace(tzinfo=timezone(timedelta(seconds=offset)))
    assert parse_instant(instant.isoformat(separator), BERLIN) == instant
