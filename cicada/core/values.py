"""Readers for the kinds of value that fields hold. Each takes typed text or the value itself."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo

from cicada.core.errors import BadInputError
from cicada.core.instants import is_unset_date, parse_instant

_FLAG_WORDS = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
_LARGEST_INTEGER = 2**31 - 1


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def read_flag(value: object) -> int:
    flag = _FLAG_WORDS.get(str(value).strip().lower())
    if flag is None:
        raise BadInputError(
            f"{quoted(value)} is not a flag. Write 0 or 1, true or false, yes or no."
        )
    return flag


def read_integer(value: object) -> int:
    text = str(value).strip()
    if not re.fullmatch("[-+]?[0-9]{1,20}", text):
        raise BadInputError(f"{quoted(value)} is not a whole number.")
    if abs(int(text)) > _LARGEST_INTEGER:
        raise BadInputError(f"{text} is too large. The limit is {_LARGEST_INTEGER}.")
    return int(text)


def count_up_to(most: int) -> Callable[[object], int]:
    def read_count(value: object) -> int:
        count = read_integer(value)
        if not 1 <= count <= most:
            raise BadInputError(f"{count} is not from 1 to {most}.")
        return count

    return read_count


def text_of_at_most(longest: int) -> Callable[[object], str]:
    def read_text(value: object) -> str:
        if not isinstance(value, str):
            raise BadInputError(f"it must be text, not {type(value).__name__}.")
        if len(value) > longest:
            raise BadInputError(f"it has {len(value)} characters. The limit is {longest}.")
        if re.search("[\0\ud800-\udfff]", value):
            raise BadInputError("it holds a NUL, or bytes that are not UTF-8.")
        return value

    return read_text


def read_instant(value: object, zone: tzinfo, *, end_of_day: bool = False) -> datetime:
    if is_unset_date(str(value)):
        raise BadInputError(f"{quoted(value)} is not in the years 1001 to 9998.")
    return parse_instant(str(value), zone, end_of_day=end_of_day)


def read_date(value: object, zone: tzinfo, *, end_of_day: bool = False) -> datetime | None:
    """One end of a window. None for the column's default, which leaves that end open."""
    # The other end's default would mean "never", so it must not clear the field.
    if is_unset_date(str(value)) and (parse_instant(str(value), UTC).year > 5000) == end_of_day:
        return None
    return read_instant(value, zone, end_of_day=end_of_day)
