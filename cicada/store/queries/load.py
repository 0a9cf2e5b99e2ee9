"""Reading what forecasts are made from."""

from typing import NamedTuple

from cicada.core.schedule.fields import Schedule, load_schedule
from cicada.store.connection.database import Database

MEASURED_RUNS = 15


class Measured(NamedTuple):
    """The time and the memory that a schedule's latest runs took."""

    seconds: float
    # 0 where no run's memory is known.
    memory_bytes: int


def timings(database: Database, schedule_ids: list[str] | None = None) -> list[Schedule]:
    """Schedules with only the fields that say when and where they run."""
    return list(map(load_schedule, database.value("load.timings", schedule_ids=schedule_ids)))


def measured(database: Database) -> dict[str, Measured]:
    rows = database.rows("load.measured", runs=MEASURED_RUNS)
    return {row["schedule_id"]: Measured(row["seconds"], row["memory_bytes"]) for row in rows}


def busy_seconds(database: Database, server_ids: list[int]) -> dict[str, float]:
    rows = database.rows("load.busy_seconds", server_ids=server_ids)
    return {row["schedule_id"]: row["seconds"] for row in rows}


def unsupported_by_wise(database: Database, server_ids: list[int]) -> set[str]:
    return {
        row["schedule_id"]
        for row in database.rows("load.unsupported_by_wise", server_ids=server_ids)
    }
