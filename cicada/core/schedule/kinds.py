"""The kinds of value that a schedule's fields hold."""

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from functools import partial
from typing import Any, NamedTuple

from cicada.core.masks.ticks import LONGEST_MASK
from cicada.core.schedule import values
from cicada.core.schedule.task_data import read_data
from cicada.core.time.zones import zone_of

LONGEST_COMMAND = 100_000
LONGEST_INPUT = 1_000_000


class Kind(NamedTuple):
    name: str
    # From what a person gave, in the schedule's zone, at the present moment if that is known.
    read: Callable[[object, tzinfo, datetime | None], Any]
    # From the database's JSON.
    load: Callable[[Any], Any] | None = None


def _kind(
    name: str, read: Callable[[object], Any], load: Callable[[Any], Any] | None = None
) -> Kind:
    return Kind(name, lambda value, _zone, _now: read(value), load)


def choice(*choices: str) -> Kind:
    return _kind("|".join(choices), values.one_of(*choices))


def _load_instant(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None  # SQL can write instants that Python can't hold, such as 'infinity'.


def _load_duration(seconds: float) -> timedelta:
    return timedelta(seconds=seconds)


FLAG = _kind("0|1", values.read_flag)
INTEGER = _kind("INTEGER", values.read_integer)
TALLY = _kind("N", values.read_tally)
ID = _kind("ID", values.text_of_at_most(255))
MASK = _kind("MASK", values.text_of_at_most(LONGEST_MASK))
DESCRIPTION = _kind("TEXT", values.text_of_at_most(1024))
COMMAND = _kind("TEXT", values.text_of_at_most(LONGEST_COMMAND))
INPUT = _kind("TEXT", values.text_of_at_most(LONGEST_INPUT))
WORD = _kind("NAME", values.read_word)
TYPE = _kind("TYPE", lambda value: values.read_word(values.text_of_at_most(255)(value)))
DATA = _kind("JSON", read_data)
PATH = _kind("PATH", values.read_path)
NAMES = _kind("A,B", values.read_names, tuple)
VARIABLES = _kind("NAME=VALUE", values.read_variables)
ZONE = _kind("ZONE", lambda value: str(zone_of(str(value).strip())))
DURATION = _kind("DURATION", values.read_duration, _load_duration)
LIMIT = _kind("DURATION", values.read_positive_duration, _load_duration)
INSTANT = Kind("DATE", values.read_instant, _load_instant)
START = Kind("DATE", values.read_date, _load_instant)
END = Kind("DATE", partial(values.read_date, end_of_day=True), _load_instant)
