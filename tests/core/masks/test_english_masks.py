import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cicada.core.errors import InvalidScheduleError
from cicada.core.masks.ticks import kind_of, meaning_of, ticks_of
from cicada.core.masks.words import in_words

BERLIN = ZoneInfo("Europe/Berlin")
MICROSECOND = timedelta(microseconds=1)
EARLIEST, LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
INSTANTS = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("mask", "seconds"),
    [
        ("every 10s", 10),
        ("90", 90),
        (" Every  5 Minutes ", 300),
        ("every 1h30m", 5400),
        ("every 1 hour and 30 mins", 5400),
        ("every hour", 3600),
        ("every 2 days", 172800),
    ],
)
def test_an_interval_counts_from_the_epoch(mask, seconds):
    assert kind_of(mask) == "interval"
    tick = ticks_of(mask, BERLIN).first_from(utc("1970-01-01") + MICROSECOND)
    assert tick.timestamp() == seconds


@given(st.integers(1, 10**7), INSTANTS, INSTANTS, st.integers(0, 1000))
def test_stepping_and_counting_agree_on_the_grid(seconds, origin, start, steps):
    origin, step = origin.replace(microsecond=0), timedelta(seconds=seconds)
    ticks = ticks_of(f"every {seconds}s", BERLIN, origin)
    first = ticks.first_from(start)
    assert start <= first < start + step
    assert not (first - origin) % step
    assert ticks.last_until(first - MICROSECOND) == first - step
    assert ticks.count(start, first + steps * step) == steps + 1
    assert len({ticks, ticks_of(str(seconds), UTC, first, start)}) == 1


def test_an_interval_stops_at_the_ends_of_the_calendar():
    ticks = ticks_of("every 1s", UTC)
    assert ticks.first_from(EARLIEST) == EARLIEST
    assert ticks.first_from(LATEST) is None
    assert ticks.count(LATEST, EARLIEST) == 0


@pytest.mark.parametrize(
    ("clock", "origin", "since", "first"),
    [
        ("midnight", None, "2027-01-05 12:00", "2027-01-05 23:00"),
        ("5:30", "2027-02-01 04:30", "2027-01-05", "2027-02-01 04:30"),
        ("2:30", "2027-03-28", "2027-01-05", "2027-03-28 01:00"),
    ],
)
def test_no_tick_precedes_first_at(clock, origin, since, first):
    ticks = ticks_of(f"every 3h first at {clock}", BERLIN, origin and utc(origin), utc(since))
    assert ticks.first_from(EARLIEST) == utc(first)
    assert ticks.last_until(utc(first) - MICROSECOND) is None
    assert ticks.count(EARLIEST, utc(first) + timedelta(hours=6)) == 3


def test_a_cron_mask_is_cached_whatever_the_dates():
    assert ticks_of("@daily", BERLIN, LATEST, EARLIEST) is ticks_of("@daily", BERLIN)


@pytest.mark.parametrize("kind", ["manual", "reboot"])
def test_masks_without_ticks(kind):
    ticks = ticks_of(f"@{kind.upper()}", UTC)
    assert kind_of(f"@{kind}") == kind
    assert ticks.first_from(EARLIEST) is ticks.last_until(LATEST) is None
    assert ticks.count(EARLIEST, LATEST) == 0


@pytest.mark.parametrize(
    ("mask", "cron"),
    [
        ("every day at 5:30", "30 5 * * *"),
        ("every weekday at 9am", "0 9 * * 1,2,3,4,5"),
        ("every weekend at noon", "0 12 * * 0,6"),
        ("Every Monday and Thursday at 18:00", "0 18 * * 1,4"),
        ("every mon, wed, fri at 6.30pm", "30 18 * * 1,3,5"),
        ("every fri to sun at 12am and 5 pm", "0 0,17 * * 0,5,6"),
    ],
)
def test_calendar_english_is_cron(mask, cron):
    assert (kind_of(mask), meaning_of(mask)) == ("cron", cron)


@pytest.mark.parametrize(
    ("mask", "nearest"),
    [
        ("every day", "every day at midnight"),
        ("every week", "every 7d"),
        ("every month", "@monthly"),
        ("every day at 5", "every day at 17:00"),
        ("every day at 25:00", "every day at 17:30"),
        ("every day at 9am and 5:30pm", "every day at 5:30pm"),
        ("every other monday", "every 2w"),
        ("every other day", "every 2 days"),
        ("every mondy at 9am", "every monday at 9am"),
        ("every 500ms", "every 1s"),
        ("every 2 days at 9am", "every 2 days first at 09:00"),
        ("daily at 9am", "every day at 9am"),
        ("0", "every 1s"),
        ("10s", "every 10s"),
        ("reboot", "@reboot"),
    ],
)
def test_a_refusal_offers_the_nearest_form(mask, nearest):
    with pytest.raises(InvalidScheduleError, match=re.escape(repr(nearest))):
        kind_of(mask)
    kind_of(nearest)


WORDS = "every day at first other mon 5 0 2 9am 5:30 1h 500ms and , week noon on daily -"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join))
def test_any_phrase_is_read_or_gets_advice_that_can_be(phrase):
    mask = f"every {phrase}"
    try:
        in_words(mask)
    except InvalidScheduleError as refusal:
        for form in re.findall("'(.+?)'", str(refusal).rpartition("Write ")[2]):
            kind_of(form)


def test_masks_and_instants_import_no_library():
    script = (
        "import sys, cicada.core.masks.ticks, cicada.core.time.instants, cicada.core.masks.advice;"
        "sys.exit('cron_descriptor' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
