"""Time zones by their IANA names."""

import re
from datetime import UTC, tzinfo
from functools import cache
from typing import TYPE_CHECKING

from cicada.core.errors import BadInputError

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

# The capitals keep out the other files of the zone folder, such as `localtime` and `right/UTC`,
# whose meaning differs from one machine to the next.
_IANA_SPELLING = re.compile(r"[A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2}", re.ASCII)
_PLACEHOLDER_ZONE = "Factory"
_LONGEST_QUOTED = 60


@cache
def zone_of(name: str | None) -> tzinfo:
    """The named zone, or UTC. UTC needs no zone files, so most passes never import `zoneinfo`."""
    return UTC if name is None or name in ("UTC", "Etc/UTC") else zone_named(name)


def zone_named(name: str) -> "ZoneInfo":
    """The zone of that name in any letter case. Its `key` is the canonical spelling."""
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    if _looks_like_a_zone(name):
        try:
            return ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            pass  # a folder, a file that is no zone, or only the wrong letter case
    if name.isascii() and (key := _keys_by_lower_case().get(name.lower())):
        return ZoneInfo(key)

    shown = name[:_LONGEST_QUOTED]
    near_match = _near_match(shown)
    remedy = (
        f"Did you mean {near_match!r}?"
        if near_match
        else "Write an IANA name, such as 'Europe/London' or 'UTC'."
    )
    raise BadInputError(f"Unknown time zone {shown!r}. {remedy}")


def _looks_like_a_zone(name: str) -> bool:
    return name != _PLACEHOLDER_ZONE and _IANA_SPELLING.fullmatch(name) is not None


@cache
def _keys_by_lower_case() -> dict[str, str]:
    """Slow the first time, as listing the zones opens every file."""
    from zoneinfo import available_timezones

    return {key.lower(): key for key in sorted(available_timezones()) if _looks_like_a_zone(key)}


def _near_match(name: str) -> str | None:
    from difflib import get_close_matches  # slow, and only an error needs it

    wanted = name.strip().lower().replace(" ", "_")
    # Etc/GMT+2 is two hours behind UTC, so the name nearest to an offset is the wrong zone.
    if re.search(r"[+-]\d", wanted):
        return None
    keys = _keys_by_lower_case()
    by_city = {lower.rpartition("/")[2]: key for lower, key in reversed(keys.items())}
    candidates = by_city | keys
    for attempt in (wanted, wanted.rpartition("/")[2]):
        if attempt in candidates:
            return candidates[attempt]
    matches = get_close_matches(wanted, candidates, n=1, cutoff=0.8)
    return candidates[matches[0]] if matches else None
