"""Joins whose upstreams' ticks lie too far apart to say which of them belong together."""

from collections.abc import Sequence
from datetime import datetime

from cicada.core.pipelines.joins import date_of, guess_in, has_ticks
from cicada.core.pipelines.sources import JoinSource, Source, Upstream
from cicada.core.time.durations import format_duration
from cicada.core.time.zones import zone_of
from cicada.operations.schedules.ticks import written
from cicada.store.queries.schedules import StoredSchedule


def guess_between(upstreams: Sequence[Upstream], now: datetime) -> str | None:
    """For a step with no mask: in words, the ticks that lie apart, if its join is a guess."""
    names: dict[Source, str] = {}
    for upstream in upstreams:
        names.setdefault(upstream.source, upstream.schedule_id)
    if len(names) < 2 or not all(has_ticks(source, now) for source in names):
        return None
    join = JoinSource(tuple(names))
    guess = guess_in(join, now)
    if guess is None:
        return None
    zone = zone_of(date_of(join, now)[1])
    (first, earliest), *_, (last, latest) = sorted(zip(guess.ticks, names.values(), strict=True))
    return (
        f"{earliest} at {written(first, zone)} and {latest} at {written(last, zone)} lie "
        f"{format_duration(guess.spread)} apart, which is over a third of the "
        f"{format_duration(guess.shortest_gap)} between its ticks"
    )


def stored_guess(stored: StoredSchedule) -> str | None:
    """What to tell people of a guess that plain SQL or an earlier release stored."""
    if stored.schedule.has_mask or stored.cursor.unpaired == ():
        return None
    apart = guess_between(stored.cursor.upstreams, stored.context.now)
    return apart and (
        f"Its upstreams can't be paired: {apart}. It runs whenever each has succeeded since it "
        "last started, so it may read results of different rounds. Give it an interval_mask."
    )
