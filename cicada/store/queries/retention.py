"""The size of history, and deleting what is old."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from cicada.store.connection.database import Database

# The setting under `retention` that each sweep follows.
_SETTING_OF_SWEEP = {
    "output": "output",
    "runs": "runs",
    "archive": "runs",
    "skips": "runs",
    "steps": "runs",
    "changes": "changes",
}


class HistorySize(NamedTuple):
    """How large the history is. With many runs, the figures are estimates."""

    bytes: int
    runs: int
    runs_a_day: int
    bytes_a_day: int


def history_size(database: Database) -> HistorySize:
    (row,) = database.rows("retention.size")
    return HistorySize(**row, bytes_a_day=row["runs_a_day"] * row["bytes"] // max(row["runs"], 1))


def prune(database: Database, seconds: Mapping[str, float]) -> bool:
    """Deletes one batch of old history. False if none was due."""
    ages = {sweep: seconds[name] for sweep, name in _SETTING_OF_SWEEP.items() if name in seconds}
    return bool(database.value("retention.prune", ages=json.dumps(ages)))
