"""Moving old rows from `schedule_log` to `schedule_log_historical`."""

from collections.abc import Iterator
from datetime import datetime

from cicada.core.runs import Run
from cicada.store.connection.database import Database
from cicada.store.connection.statements import statement
from cicada.store.queries.runs import runs_from


def count_old(database: Database, before: datetime) -> int:
    return int(database.value("archive.count_old", before=before))


def move_in_batches(database: Database, before: datetime, limit: int) -> Iterator[tuple[int, int]]:
    """Each batch commits itself. Yields how many rows it looked at, and how many it moved."""
    columns = [row["name"].replace("%", "%%") for row in database.rows("archive.shared_columns")]
    sql = statement("archive.move_batch").format(
        columns=", ".join(columns), new_values=", ".join(f"excluded.{name}" for name in columns)
    )
    position = {"start_time": "-infinity", "run_id": ""}
    while rows := database.execute(sql, position | {"before": before, "limit": limit}):
        (position,) = rows
        yield rows[0]["seen"], rows[0]["moved"]


def archived_runs(database: Database, run_id: str) -> list[Run]:
    """The run of that id, or none."""
    return runs_from(database.rows("archive.archived_run", run_id=run_id))
