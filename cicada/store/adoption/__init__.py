"""Looking at a database of Wise's Cicada, and turning it into ours."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from cicada.store import schema
from cicada.store.connection.database import Database
from cicada.store.connection.statements import read_sql


class Survey(NamedTuple):
    """Which version of Wise's Cicada made a database, and how that database is set up."""

    zone: str
    postgres_version: int
    encoding: str
    missing_tables: list[str]
    lacks_smart_masks: bool
    has_old_backups: bool
    has_blacklist: bool
    foreign_tables: list[str]


class Retyping(NamedTuple):
    """The statement that gives one table's columns the types that we need."""

    table_name: str
    columns: list[str]
    statement: str
    # The user's views, rules, policies and triggers, which PostgreSQL does not carry over.
    dependants: list[str]


class WiseSchedule(NamedTuple):
    """The fields of a schedule that adoption checks."""

    schedule_id: str
    server_id: int
    interval_mask: str
    smart_interval_mask: str | None
    exec_command: str
    parameters: str | None


class StuckFlag(NamedTuple):
    """A schedule whose is_running is up, though its job has probably ended."""

    schedule_id: str
    # None if no run of it is open.
    running_since: datetime | None


def is_wises(database: Database) -> bool:
    return bool(database.value("adoption.is_wises"))


def lock_tables(database: Database) -> None:
    database.rows("adoption.lock_tables")


def survey(database: Database) -> Survey:
    return Survey(**database.rows("adoption.survey")[0])


def counts(database: Database) -> dict[str, int]:
    return database.rows("adoption.counts")[0]


def retypings(database: Database) -> list[Retyping]:
    return [Retyping(**row) for row in database.rows("adoption.retypings")]


def schedules(database: Database) -> list[WiseSchedule]:
    return [WiseSchedule(**row) for row in database.rows("adoption.schedules")]


def snapshot_masks(database: Database) -> list[str]:
    return [row["mask"] for row in database.rows("adoption.snapshot_masks")]


def stuck_flags(database: Database) -> list[StuckFlag]:
    return [StuckFlag(**row) for row in database.rows("adoption.stuck_flags")]


def convert(database: Database, new_masks: Mapping[str, str]) -> None:
    """Converts the tables in the caller's transaction. Routines come last, so no trigger fires."""
    for retyping in retypings(database):
        database.execute(retyping.statement)
    database.execute(read_sql("adoption/reshape.sql"))
    database.execute(schema.migrations_from(1))
    database.rows("adoption.rewrite_masks", old=list(new_masks), new=list(new_masks.values()))
    database.execute(read_sql("adoption/take_stock.sql"))
    database.execute(schema.routines())
