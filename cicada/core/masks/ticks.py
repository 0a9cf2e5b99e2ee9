"""From a schedule's mask to its ticks."""

import re
from collections.abc import Hashable
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Literal, Protocol

from cicada.core.errors import InvalidScheduleError
from cicada.core.masks.cron_fields import parse_cron
from cicada.core.masks.cron_ticks import CronTicks
from cicada.core.masks.english import Interval, read_english
from cicada.core.masks.interval_ticks import UNIX_EPOCH, IntervalTicks

LONGEST_MASK = 255

MaskKind = Literal["cron", "interval", "reboot", "manual"]


class Ticks(Hashable, Protocol):
    """The instants at which a schedule is due. Arguments are aware, and results are in UTC."""

    def first_from(self, instant: datetime) -> datetime | None:
        """The first tick at or after the instant, if there is one before the year 10000."""

    def last_until(self, instant: datetime) -> datetime | None:
        """The last tick at or before the instant, if there is one since the year 1."""

    def count(self, start: datetime, end: datetime) -> int:
        """How many ticks there are from start to end, both included."""


class _NoTicks:
    """The ticks of `@manual` and `@reboot`, which no calendar gives any."""

    def first_from(self, instant: datetime) -> None:
        return None

    def last_until(self, instant: datetime) -> None:
        return None

    def count(self, start: datetime, end: datetime) -> int:
        return 0


_NO_TICKS = _NoTicks()
_KINDS_WITHOUT_TICKS: dict[str, MaskKind] = {"@reboot": "reboot", "@manual": "manual"}


def ticks_of(
    mask: str, zone: tzinfo, origin: datetime | None = None, since: datetime | None = None
) -> Ticks:
    """The ticks of a mask, read in a zone. Raises InvalidScheduleError for a bad mask.

    An interval's grid runs through `origin`, in both directions. With `first at`, it begins at
    the first such time from `origin`, or else from `since`. The Unix epoch stands in for both.
    """
    meaning = meaning_of(mask)
    if not isinstance(meaning, Interval):
        return _NO_TICKS if meaning in _KINDS_WITHOUT_TICKS else _cron_ticks(mask, meaning, zone)
    if meaning.first_at is None:
        return IntervalTicks(meaning.seconds, origin or UNIX_EPOCH)
    # The instant is passed in UTC. In local time, both occurrences of a repeated hour would be the
    # same key to the cache.
    return _ticks_from_time_of_day(meaning, zone, (origin or since or UNIX_EPOCH).astimezone(UTC))


@lru_cache(maxsize=4096)
def kind_of(mask: str) -> MaskKind:
    """Raises InvalidScheduleError as `ticks_of` does in UTC."""
    meaning = meaning_of(mask)
    if isinstance(meaning, Interval):
        return "interval"
    ticks_of(mask, UTC)
    return _KINDS_WITHOUT_TICKS.get(meaning, "cron")


@lru_cache(maxsize=4096)
def meaning_of(mask: str) -> Interval | str:
    """An interval, `@reboot`, `@manual`, or a cron mask whose fields are yet to be checked."""
    if len(mask) > LONGEST_MASK:
        raise InvalidScheduleError(
            f"Invalid mask {mask[:30]!r}...: it has {len(mask)} characters. "
            f"Shorten it to {LONGEST_MASK} with ranges and steps, such as '0-30/5'."
        )
    text = " ".join(mask.lower().split())
    if text in _KINDS_WITHOUT_TICKS:
        return text
    if not mask.isascii() or not _is_english(text):
        return mask
    if meaning := read_english(text):
        return meaning
    from cicada.core.masks.advice import advice_for

    raise InvalidScheduleError(f"Invalid mask {mask!r}: {advice_for(text)}")


def _is_english(text: str) -> bool:
    """Whether it begins with a word, or is one number with or without units."""
    return re.match(r"[a-z]{2}|-?[0-9.]+(?:$| ?[a-z][^*]*$)", text) is not None


@lru_cache(maxsize=4096)
def _cron_ticks(mask: str, cron_mask: str, zone: tzinfo) -> CronTicks:
    try:
        return CronTicks(parse_cron(cron_mask), zone)
    except InvalidScheduleError as cause:
        raise InvalidScheduleError(f"Invalid mask {mask!r}: {cause}") from None


@lru_cache(maxsize=4096)
def _ticks_from_time_of_day(interval: Interval, zone: tzinfo, start: datetime) -> Ticks:
    first = ticks_of(f"{interval.first_at:%M %H} * * *", zone).first_from(start)
    return IntervalTicks(interval.seconds, first, starts_at_anchor=True) if first else _NO_TICKS
