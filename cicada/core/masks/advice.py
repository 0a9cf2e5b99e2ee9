"""Advice on English that can't be read as a mask: why not, and the nearest forms that can."""

import re
from collections.abc import Iterator
from datetime import timedelta
from difflib import get_close_matches

from cicada.core.masks.english import (
    DAY_GROUPS,
    read_english,
)
from cicada.core.time.english_words import (
    LIST_SEPARATOR,
    UNIT_NAMES,
    WEEKDAYS,
    clock_of,
    duration_named,
    listed,
    readings_of_time,
    weekday_named,
)

_EXAMPLES = ["every 10s", "every weekday at 9am", "30 2 * * *"]
_VOCABULARY = [
    *WEEKDAYS,
    *DAY_GROUPS,
    *(name + plural for names in UNIT_NAMES.values() for name in names for plural in ("", "s")),
    *("every", "first", "at", "and", "to", "through", "noon", "midday", "midnight"),
]
_SYNONYMS = {
    "each": "every",
    "daily": "every day",
    "everyday": "every day",
    "nightly": "every day",
    "night": "day",
    "morning": "day",
    "evening": "day",
    "hourly": "every hour",
    "weekly": "every week",
    "on": "",
    "other": "2",
    "starting": "first",
}


def advice_for(text: str) -> str:
    """The text is in lower case, with single spaces. The caller names the mask in its message."""
    cause, forms = _diagnosis(text)
    return f"{cause}. Write {listed(map(repr, forms or _EXAMPLES), 'or')}."


def _diagnosis(text: str) -> tuple[str, list[str]]:
    if text in ("reboot", "manual", "hourly", "daily", "weekly", "monthly", "yearly", "annually"):
        return "a nickname begins with '@'", [f"@{text}"]
    if re.search(r"\b(month|year)(s|ly)?\b", text):
        return "months and years take cron's fields", ["@monthly", "0 9 1 * *", "@yearly"]
    tidy = _respelled(text)
    if read_english(tidy):
        return "it can't be read for certain", [tidy]
    period, _, times = tidy.removeprefix("every ").partition(" at ")
    if period.endswith(" first"):
        return "'first at' takes an interval and one time of day", _readable(period, times)
    if period.startswith("2 ") and weekday_named(period[2:]) is not None:
        return "it does not say which weeks. Set first_run_date to the first tick", ["every 2w"]
    duration = duration_named(period)
    if duration is not None and times:
        return "an interval has no fixed time of day", _readable(f"{period} first", times)
    if duration is not None:
        seconds = max(round(duration / timedelta(seconds=1)), 1)
        return "an interval is whole seconds, at least 1", [f"every {seconds}s"]
    return _calendar_diagnosis(period, times)


def _calendar_diagnosis(days: str, times: str) -> tuple[str, list[str]]:
    if days == "week":
        return "it names no weekday", [*_readable("monday", times or "midnight"), "every 7d"]
    if not read_english(f"every {days} at noon"):
        return "it is neither cron's five fields nor English that Cicada reads", []
    if not times:
        by_length = ["every 24h"] if days == "day" else []
        return "it names no time of day", [f"every {days} at midnight", *by_length]
    terms = re.split(LIST_SEPARATOR, times)
    if len(terms) > 1 and all(read_english(f"every day at {term}") for term in terms):
        forms = [f"every {days} at {term}" for term in terms]
        return "these times need a schedule each, as their minutes differ", forms
    time, _, last_word = times.rpartition(" ")
    if last_word.isalpha() and read_english(f"every {days} at {time}"):
        return "a zone goes in the field timezone, not in the mask", [f"every {days} at {time}"]
    forms = _readable(days, times) or [f"every {days} at 17:30"]
    return f"{times!r} is not one certain hour and minute", forms


def _readable(period: str, times: str) -> list[str]:
    forms = (f"every {period} at {clock}" for clock in _clocks(times))
    return [form for form in forms if read_english(form)]


def _clocks(times: str) -> Iterator[str]:
    for moment in readings_of_time(re.split(LIST_SEPARATOR, times)[0]):
        yield clock_of(moment.replace(second=0))


def _respelled(text: str) -> str:
    words = re.sub(r"[a-z]+", lambda word: _nearest_word(word[0]), text)
    words = " ".join(re.sub(r"^every(?=\d)", "every ", words).split())
    words = re.sub(r"^(?:every )?(at .+?)(?: every (.+))?$", _days_first, words)
    words = re.sub(r"\b2 (second|minute|hour|day|week)\b", r"2 \1s", words)
    words = "every " + words.removeprefix("every ")
    if " at " not in words:
        return re.sub(r" (\d+(?:[:.]\d\d ?(?:[ap]m)?| ?[ap]m)|noon|midnight)$", r" at \1", words)
    return words


def _days_first(parts: re.Match[str]) -> str:
    return f"{parts[2] or 'day'} {parts[1]}"


def _nearest_word(word: str) -> str:
    if word in _SYNONYMS:
        return _SYNONYMS[word]
    if len(word) < 3 or weekday_named(word) is not None:
        return word
    return next(iter(get_close_matches(word, _VOCABULARY, n=1, cutoff=0.75)), word)
