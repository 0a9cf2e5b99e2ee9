"""What a node that can't be heard may be holding."""

from datetime import datetime
from typing import NamedTuple

from cicada.store.connection.database import Database


class OfflineHold(NamedTuple):
    schedule_id: str
    server_id: int
    last_tick: datetime | None
    # The node has seen every edit so far.
    is_copy_current: bool


class LostRun(NamedTuple):
    run_id: str
    schedule_id: str
    server_id: int


def offline_holds(
    database: Database, *, schedule_id: str | None = None, server_id: int | None = None
) -> list[OfflineHold]:
    rows = database.rows("holds.offline_holds", schedule_id=schedule_id, server_id=server_id)
    return [OfflineHold(**row) for row in rows]


def lost_run_ahead(
    database: Database, schedule_id: str, server_id: int | None, tick: datetime
) -> LostRun | None:
    row = database.row(
        "holds.lost_run_ahead", schedule_id=schedule_id, server_id=server_id, tick=tick
    )
    return LostRun(**row) if row else None
