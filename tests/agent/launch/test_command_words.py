"""A command line is split exactly as shlex splits it."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cicada.core.errors import InvalidScheduleError
from cicada.core.schedule.command import split_words

PLAIN = "ab#$%é \t\r\n\v\f\x1c\x85\xa0\u2003"


@settings(max_examples=500)
@given(st.text(PLAIN) | st.text(PLAIN + "'\"\\") | st.text())
def test_the_same_words_or_the_same_refusal(text):
    try:
        expected = shlex.split(text)
    except ValueError:
        with pytest.raises(InvalidScheduleError):
            split_words(text)
    else:
        assert split_words(text) == expected
