"""When a schedule would run, in words and in ticks, before it is saved."""

from collections.abc import Mapping
from datetime import UTC, tzinfo
from typing import NamedTuple

from cicada.core.errors import BadInputError
from cicada.core.masks.words import in_words
from cicada.core.schedule.fields import Schedule, read_field
from cicada.core.time.english_words import listed
from cicada.core.time.zones import zone_of
from cicada.core.timing import timing_from
from cicada.operations.schedules.adopted_masks import adopted_masks
from cicada.operations.schedules.editing import check_upstreams
from cicada.operations.schedules.edits import read_setting
from cicada.operations.schedules.pipeline_edits import check_pipelines
from cicada.operations.schedules.ticks import PairedTick, next_pairs
from cicada.store.connection.database import Database
from cicada.store.queries import edits
from cicada.store.queries.edits import Edit

PREVIEWED_TICKS = 5
_READ_IN_ZONE = ("interval_mask", "first_run_date", "last_run_date", "run_after", "run_when")


class Preview(NamedTuple):
    """When a schedule runs in words, and its next ticks."""

    words: str
    zone: tzinfo
    ticks: list[PairedTick]


def preview_ticks(database: Database, given: Mapping[str, str]) -> Preview:
    """Of a schedule with these fields, as they were typed."""
    setting = read_setting(database)
    pool = read_field("server_tags", given.get("server_tags"), UTC)
    server_id = None
    if given.get("server_id") and not pool:
        server_id = read_field("server_id", given["server_id"], UTC)
    own_zone = read_field("timezone", given.get("timezone"), UTC)
    zone_name = own_zone or setting.zone_of_node(server_id)
    zone = zone_of(zone_name)
    values = {name: read_field(name, given.get(name), zone, setting.now) for name in _READ_IN_ZONE}
    values |= {"server_id": server_id, "server_tags": pool, "timezone": own_zone}
    if not (values["interval_mask"] or values["run_after"]):
        return Preview("", zone, [])
    schedule_id = given.get("schedule_id", "")
    if mask := adopted_masks(database, {schedule_id: given}).get(schedule_id):
        values["interval_mask"] = mask
    before = edits.read_schedules(database, [schedule_id]).get(schedule_id)
    schedule = (before or Schedule(schedule_id=schedule_id or "this step"))._replace(**values)
    shown = schedule._replace(smart_interval_mask=None)
    dates = (schedule.first_run_date, schedule.last_run_date)
    timing = timing_from(shown.mask, zone_name, *dates, setting.now)

    edit = Edit(before, schedule, values)
    check_upstreams(database, [edit])
    pipelines = check_pipelines(database, setting, [edit])
    if schedule.schedule_id in pipelines.upstreams:
        zone, ticks, _ = next_pairs(pipelines.as_stored(schedule.schedule_id), PREVIEWED_TICKS)
    else:
        ticks = [PairedTick(tick, {}) for tick in timing.upcoming(setting.now, PREVIEWED_TICKS)]
    return Preview(when_in_words(shown), zone, ticks)


def when_in_words(schedule: Schedule) -> str:
    try:
        mask = in_words(schedule.mask)
    except BadInputError:
        mask = schedule.mask
    if not schedule.run_after:
        return mask
    names = [str(each) for each in schedule.run_after]
    if schedule.run_when == "failed":
        condition = f"{' or '.join(names)} has failed"
    else:
        verb = "has" if len(names) == 1 else "have"
        condition = f"{listed(names)} {verb} {schedule.run_when or 'succeeded'}"
    return f"{mask}, once {condition}" if schedule.has_mask else f"When {condition}"
