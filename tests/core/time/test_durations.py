from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cicada.core.errors import BadInputError
from cicada.core.time.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds", "short_form"),
    [
        ("0", 0, "0s"),
        ("10", 10, "10s"),
        ("90", 90, "1m30s"),
        ("90s", 90, "1m30s"),
        ("5m", 300, "5m"),
        ("1h30m", 5400, "1h30m"),
        (" 1 H\t30 M ", 5400, "1h30m"),
        ("1.5h", 5400, "1h30m"),
        ("2d", 172_800, "2d"),
        ("1w", 604_800, "7d"),
        ("1.5s", 1.5, "1.5s"),
        (".25", 0.25, "250ms"),
        ("500MS", 0.5, "500ms"),
        ("1m5ms", 60.005, "1m0.005s"),
        ("0.0000019", 0.000001, "0.000001s"),
        ("36525d", 36525 * 86400, "36525d"),
    ],
)
def test_spellings(text, seconds, short_form):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert format_duration(timedelta(seconds=seconds)) == short_form


@pytest.mark.parametrize(
    "text",
    ["", "m", "1h30", "1 5m", "5x", "1,5s", "1.2.3s", "1e3", "nan", "inf", "1_000", "1h-5m"],
)
def test_unreadable_text_is_refused(text):
    with pytest.raises(BadInputError, match="such as '1h30m'"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-5m", "negative"),
        ("36525d1s", "over 100 years"),
        ("9" * 50 + "w", "over 100 years"),
        ("\N{ARABIC-INDIC DIGIT FIVE}m", "Can't read"),
        pytest.param("9" * 5000, "Can't read", id="long"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(BadInputError, match=cause):
        parse_duration(text)


def test_a_negative_duration_is_shown_with_its_sign():
    assert format_duration(timedelta(seconds=-90)) == "-1m30s"


@settings(derandomize=True, database=None, deadline=None)
@given(st.timedeltas(timedelta(0), timedelta(days=36525)))
def test_the_short_form_parses_back(duration):
    assert parse_duration(format_duration(duration)) == duration
