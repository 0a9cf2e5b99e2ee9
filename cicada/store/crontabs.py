"""Reading and switching the schedules that came from a crontab."""

from cicada.core.schedule import Schedule, load_schedule
from cicada.store.database import Database


def find_schedules(database: Database, schedule_ids: list[str]) -> dict[str, Schedule]:
    rows = database.rows("crontabs.find_schedules", schedule_ids=schedule_ids)
    return {row["definition"]["schedule_id"]: load_schedule(row["definition"]) for row in rows}


def forgo_this_minute(database: Database) -> None:
    database.rows("crontabs.forgo_this_minute")


def set_enabled(database: Database, schedule_ids: list[str], is_enabled: int) -> list[str]:
    """Returns those that changed."""
    rows = database.rows("crontabs.set_enabled", schedule_ids=schedule_ids, is_enabled=is_enabled)
    return [row["schedule_id"] for row in rows]


def with_unstarted_ticks(database: Database, schedule_ids: list[str]) -> list[str]:
    rows = database.rows("crontabs.with_unstarted_ticks", schedule_ids=schedule_ids)
    return [row["schedule_id"] for row in rows]
