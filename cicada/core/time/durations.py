"""Durations as people write them: `90`, `5m`, `1h30m`."""

import re
from datetime import timedelta

from cicada.core.errors import BadInputError

LONGEST_DURATION = timedelta(days=36525)
_LONGEST_TEXT = 100

_MICROSECOND = timedelta(microseconds=1)
_UNITS = {
    "w": timedelta(weeks=1),
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+"
_PART = rf"({_NUMBER})\s*(ms|[wdhms])\s*"


def parse_duration(text: str) -> timedelta:
    """A number alone is seconds. Anything below a microsecond is dropped."""
    shown = repr(text[:_LONGEST_TEXT])
    spelling = text.strip().lower()
    if spelling.startswith("-"):
        raise BadInputError(f"The duration {shown} is negative. Write 0 or more, such as '5m'.")
    if re.fullmatch(_NUMBER, spelling):
        spelling += "s"
    if len(spelling) > _LONGEST_TEXT or not re.fullmatch(f"(?:{_PART})+", spelling):
        raise BadInputError(
            f"Can't read the duration {shown}. Write seconds, such as '90', or give each number "
            f"a unit ({', '.join(_UNITS)}), such as '1h30m'."
        )
    total = sum(_microseconds(number, unit) for number, unit in re.findall(_PART, spelling))
    if total > LONGEST_DURATION // _MICROSECOND:
        raise BadInputError(f"The duration {shown} is over 100 years. Write a shorter one.")
    return timedelta(microseconds=total)


def format_duration(duration: timedelta) -> str:
    """The short form, which `parse_duration` reads back if the duration is one that it allows."""
    if duration < timedelta(0):
        return "-" + format_duration(-duration)
    if timedelta(0) < duration < _UNITS["s"] and not duration % _UNITS["ms"]:
        return f"{duration // _UNITS['ms']}ms"
    text = ""
    for unit in ("d", "h", "m"):
        amount, duration = divmod(duration, _UNITS[unit])
        if amount:
            text += f"{amount}{unit}"
    if duration or not text:
        fraction = f".{duration.microseconds:06}".rstrip(".0")
        text += f"{duration.seconds}{fraction}s"
    return text


def _microseconds(number: str, unit: str) -> int:
    # Whole numbers throughout: a float can't hold every microsecond of a long duration.
    whole, _, fraction = number.partition(".")
    scale = int("1" + "0" * len(fraction))
    return int(whole + fraction) * (_UNITS[unit] // _MICROSECOND) // scale
