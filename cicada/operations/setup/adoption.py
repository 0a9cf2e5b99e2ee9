"""Adopting a database of Wise's Cicada in place: all of it in one transaction, or nothing."""

from contextlib import suppress
from typing import NamedTuple

from cicada.core.errors import InvalidScheduleError
from cicada.core.masks.wise import shared_mask
from cicada.core.schedule.fields import Schedule
from cicada.core.schedule.validation import problems_of
from cicada.core.time.english_words import listed
from cicada.core.wording import counted
from cicada.store import adoption
from cicada.store.adoption import Retyping, StuckFlag, Survey, WiseSchedule
from cicada.store.connection.database import Database

OLDEST_POSTGRES = 13


class Adoption(NamedTuple):
    """What adopting a database does, or would do, as lines for people."""

    contents: str
    table_changes: list[str]
    mask_changes: list[str]
    stuck: list[str]
    invalid: list[str]
    # With any of these, nothing is changed.
    obstacles: list[str]
    is_done: bool


class _Masks(NamedTuple):
    """The masks that adoption rewrites, by their old text, and those that it can't."""

    new: dict[str, str]
    changes: list[str]
    obstacles: list[str]


def adopt(database: Database, *, commit: bool) -> Adoption | None:
    """None if the database is not one of Wise's. Without `commit`, it holds up no agent."""
    with database.transaction():
        database.rows("schema.lock_schema")
        if not adoption.is_wises(database):
            return None
        survey, retypings = adoption.survey(database), adoption.retypings(database)
        contents = listed(counted(n, noun) for noun, n in adoption.counts(database).items())
        obstacles = _obstacles(survey, retypings)
        if commit and not obstacles:
            adoption.lock_tables(database)
        schedules, stuck = adoption.schedules(database), adoption.stuck_flags(database)
        masks = _read_masks(schedules)
        obstacles += masks.obstacles
        if is_done := commit and not obstacles:
            adoption.convert(database, _snapshot_masks(database, survey) | masks.new)
    return Adoption(
        contents,
        _table_changes(survey, retypings),
        masks.changes,
        list(map(_stuck_in_words, stuck)),
        [line for each in schedules for line in _problems(each)],
        obstacles,
        is_done,
    )


def _obstacles(survey: Survey, retypings: list[Retyping]) -> list[str]:
    found = []
    if survey.postgres_version < OLDEST_POSTGRES:
        found.append(f"PostgreSQL is too old. Upgrade it to {OLDEST_POSTGRES} or later.")
    if survey.encoding not in ("UTF8", "SQL_ASCII"):
        found.append(f"The encoding is {survey.encoding}. Dump it, and restore it as UTF8.")
    if survey.foreign_tables:
        found.append(f"Another role owns {listed(survey.foreign_tables)}. Connect as that role.")
    return found + [
        f"The {name} uses a column whose type changes. Drop it, and create it again afterwards."
        for name in sorted({name for each in retypings for name in each.dependants})
    ]


def _table_changes(survey: Survey, retypings: list[Retyping]) -> list[str]:
    changes = [
        f"Times are read as {survey.zone}. If Wise's sessions have another zone, set $PGTZ.",
        *(f"{each.table_name}: new types for {listed(each.columns)}." for each in retypings),
        "Our columns and tables are added. Our triggers and indexes take the place of its own.",
        "Servers may share an address, and the log may outlive a server.",
    ]
    if survey.lacks_smart_masks:
        changes.append("schedules gets smart_interval_mask.")
    if survey.missing_tables:
        changes.append(f"Added, as this version lacks them: {listed(survey.missing_tables)}.")
    if survey.has_old_backups:
        changes.append("schedule_backups has an older shape, and is kept as wise_schedule_backups.")
    if survey.has_blacklist:
        changes.append("The entries of schedule_blacklist are copied to schedule_blocklist.")
    return changes


def _read_masks(schedules: list[WiseSchedule]) -> _Masks:
    masks = _Masks({}, [], [])
    for schedule in schedules:
        for column in ("interval_mask", "smart_interval_mask"):
            if (mask := getattr(schedule, column)) is None:
                continue
            which = f"{schedule.schedule_id}: {column} {mask!r}"
            try:
                shared = shared_mask(mask)
            except InvalidScheduleError as cause:
                masks.obstacles.append(f"{which} needs changing: {cause}")
                continue
            if shared != mask:
                masks.new[mask] = shared
                masks.changes.append(f"{which} becomes {shared!r}")
    return masks


def _snapshot_masks(database: Database, survey: Survey) -> dict[str, str]:
    """The masks in snapshots, which a rollback would bring back.

    One that can't be rewritten is left alone, since it does no harm until then.
    """
    new = {}
    if not (survey.has_old_backups or "schedule_backups" in survey.missing_tables):
        for mask in adoption.snapshot_masks(database):
            with suppress(InvalidScheduleError):
                new[mask] = shared_mask(mask)
    return {mask: shared for mask, shared in new.items() if shared != mask}


def _problems(found: WiseSchedule) -> list[str]:
    """Other than with its masks."""
    schedule = Schedule(
        schedule_id=found.schedule_id,
        server_id=found.server_id,
        interval_mask="@daily",
        exec_command=found.exec_command,
        parameters=found.parameters,
    )
    return [f"{found.schedule_id}: {text}" for text in problems_of(schedule, None).values()]


def _stuck_in_words(flag: StuckFlag) -> str:
    if flag.running_since is None:
        return f"{flag.schedule_id}: no run of it is open"
    return f"{flag.schedule_id}: running since {flag.running_since.isoformat(' ', 'seconds')}"
