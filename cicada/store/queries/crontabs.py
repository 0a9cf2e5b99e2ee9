"""Switching the schedules that came from a crontab."""

from cicada.store.connection.database import Database


def set_enabled(database: Database, schedule_ids: list[str], is_enabled: int) -> list[str]:
    """Returns the ids of the schedules that changed."""
    rows = database.rows("crontabs.set_enabled", schedule_ids=schedule_ids, is_enabled=is_enabled)
    return [row["schedule_id"] for row in rows]


def with_unstarted_ticks(database: Database, schedule_ids: list[str]) -> list[str]:
    rows = database.rows("crontabs.with_unstarted_ticks", schedule_ids=schedule_ids)
    return [row["schedule_id"] for row in rows]
