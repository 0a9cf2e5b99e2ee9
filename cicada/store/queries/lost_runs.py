"""Runs whose nodes have fallen silent, and that keep their slots."""

from datetime import datetime
from typing import NamedTuple

from cicada.store.connection.database import Database


class LostRun(NamedTuple):
    """A run that shows as lost, and that another run waits behind."""

    run_id: str
    schedule_id: str
    server_id: int


def lost_run_ahead(
    database: Database, schedule_id: str, server_id: int | None, tick: datetime
) -> LostRun | None:
    row = database.row(
        "lost_runs.lost_run_ahead", schedule_id=schedule_id, server_id=server_id, tick=tick
    )
    return LostRun(**row) if row else None
