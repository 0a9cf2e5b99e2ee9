"""The size of history, and deleting what is old."""

from collections.abc import Mapping
from typing import NamedTuple

from cicada.store.database import Database


class HistorySize(NamedTuple):
    """Estimates, once there are many runs."""

    bytes: int
    runs: int
    runs_a_day: int
    bytes_a_day: int


def history_size(database: Database) -> HistorySize:
    (row,) = database.rows("retention.size")
    return HistorySize(**row, bytes_a_day=row["runs_a_day"] * row["bytes"] // max(row["runs"], 1))


def prune(database: Database, seconds: Mapping[str, float]) -> bool:
    """One batch. False if none was due."""
    ages = {"output_seconds": seconds.get("output"), "run_seconds": seconds.get("runs")}
    return bool(database.value("retention.prune", **ages))
