"""A stored schedule's ticks: those of its mask, or for a step with none, of its upstreams."""

from datetime import datetime, tzinfo

from cicada.core.pipelines.joins import date_of
from cicada.core.pipelines.pairing import Pairing, pairing_of
from cicada.core.pipelines.sources import source_of_step
from cicada.core.time.zones import zone_of
from cicada.core.timing import Timing, timing_of
from cicada.store.queries.schedules import StoredSchedule


def stored_pairing(stored: StoredSchedule, since: datetime | None = None) -> Pairing | None:
    """None unless it is a step. Raises BadInputError if its own mask can't be read.

    A disabled schedule's mask is read as if it came into force at `since`, or else now.
    """
    schedule, cursor, context = stored.schedule, stored.cursor, stored.context
    if not (schedule.run_after and cursor.upstreams):
        return None
    cursor = cursor._replace(ticks_from=cursor.ticks_from or since or context.now)
    return pairing_of(schedule, cursor, context.server_zone, context.now)


def stored_timing(stored: StoredSchedule, since: datetime | None = None) -> Timing:
    if pairing := stored_pairing(stored, since):
        return pairing.timing
    since = stored.cursor.ticks_from or since or stored.context.now
    return timing_of(stored.schedule, stored.context.server_zone, since)


def stored_zone(stored: StoredSchedule) -> tzinfo:
    """The zone in which its ticks are shown, and times given for it are read."""
    schedule, context = stored.schedule, stored.context
    if not schedule.has_mask and (pairing := stored_pairing(stored)) and not pairing.unpaired:
        return zone_of(date_of(source_of_step(stored.cursor.upstreams), context.now)[1])
    return zone_of(schedule.zone_name(context.server_zone))


def written(instant: datetime, zone: tzinfo) -> str:
    """As people read it in a message, and can give it back as an argument."""
    return instant.astimezone(zone).isoformat(" ", "seconds")
