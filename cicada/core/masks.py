"""From a schedule's mask to its ticks."""

from collections.abc import Hashable
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Protocol

from cicada.core.cron_fields import parse_cron
from cicada.core.cron_ticks import CronTicks
from cicada.core.errors import InvalidScheduleError

LONGEST_MASK = 255


class Ticks(Hashable, Protocol):
    """The instants at which a schedule is due. Arguments are aware, and results are in UTC."""

    def first_from(self, instant: datetime) -> datetime | None:
        """The first tick at or after the instant, if there is one before the year 10000."""

    def last_until(self, instant: datetime) -> datetime | None:
        """The last tick at or before the instant, if there is one since the year 1."""

    def count(self, start: datetime, end: datetime) -> int:
        """How many ticks there are from start to end, both included."""


@lru_cache(maxsize=4096)
def ticks_of(mask: str, zone: tzinfo) -> Ticks:
    """The ticks of a mask, read in a zone. Raises InvalidScheduleError if it can't have any."""
    if len(mask) > LONGEST_MASK:
        raise InvalidScheduleError(
            f"Invalid mask {mask[:30]!r}...: it has {len(mask)} characters. "
            f"Shorten it to {LONGEST_MASK} with ranges and steps, such as '0-30/5'."
        )
    try:
        return CronTicks(parse_cron(mask), zone)
    except InvalidScheduleError as cause:
        raise InvalidScheduleError(f"Invalid mask {mask!r}: {cause}") from None
