"""When a schedule would run, in words and in ticks, before it is saved."""

from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from cicada.core.errors import BadInputError
from cicada.core.masks.words import in_words
from cicada.core.schedule.fields import Schedule, read_field
from cicada.core.time.zones import zone_of
from cicada.core.timing import timing_from
from cicada.operations.nodes.servers import get_server
from cicada.operations.schedules.adopted_masks import adopted_masks
from cicada.store.connection.database import Database
from cicada.store.queries import runs

PREVIEWED_TICKS = 5


class Preview(NamedTuple):
    """A mask in words, and its next ticks."""

    words: str
    zone: tzinfo
    ticks: list[datetime]


def preview_ticks(database: Database, given: Mapping[str, str]) -> Preview:
    """Of a schedule with these fields, as they were typed."""
    now = runs.clock(database)
    server_zone = None
    if given.get("server_id") and not given.get("server_tags"):
        server_id = read_field("server_id", given["server_id"], UTC)
        server_zone = get_server(database, server_id).timezone
    zone_name = read_field("timezone", given.get("timezone"), UTC) or server_zone
    zone = zone_of(zone_name)
    mask, first, last, upstreams = (
        read_field(name, given.get(name), zone, now)
        for name in ("interval_mask", "first_run_date", "last_run_date", "run_after")
    )
    if not mask:
        words = when_in_words(Schedule(run_after=upstreams)) if upstreams else ""
        return Preview(words, zone, [])
    schedule_id = given.get("schedule_id", "")
    mask = adopted_masks(database, {schedule_id: given}).get(schedule_id, mask)
    ticks = timing_from(mask, zone_name, first, last, now).upcoming(now, PREVIEWED_TICKS)
    return Preview(in_words(mask), zone, ticks)


def when_in_words(schedule: Schedule) -> str:
    if schedule.run_after:
        return f"After {', '.join(map(str, schedule.run_after))}"
    try:
        return in_words(schedule.mask)
    except BadInputError:
        return schedule.mask
