"""The schedules that nodes keep copies of, to run them while the database is away."""

from datetime import datetime
from typing import NamedTuple

from cicada.store.connection.database import Database


class OfflineHold(NamedTuple):
    """A schedule that a node may be running from its copy on disk."""

    schedule_id: str
    server_id: int
    last_tick: datetime | None
    # The node has seen every edit so far.
    is_copy_current: bool


def offline_holds(
    database: Database, *, schedule_id: str | None = None, server_id: int | None = None
) -> list[OfflineHold]:
    rows = database.rows("offline.offline_holds", schedule_id=schedule_id, server_id=server_id)
    return [OfflineHold(**row) for row in rows]
