"""Shifts, their snapshots and the blocklist."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from cicada.core.cursor import Cursor, load_cursor
from cicada.store.connection.database import Database


class MaskChange(NamedTuple):
    """Where one cursor passes from the old mask to the new."""

    schedule_id: str
    slot: int
    # The first tick that the old timing does not account for.
    old_tick: datetime
    ticks_from: datetime
    # Whether old_tick is to be entered as a waiting run.
    is_carried: bool


class HeldCursor(NamedTuple):
    """A cursor that is locked while its schedule's shift changes."""

    schedule_id: str
    server_zone: str | None
    # Its node is enabled, and has our agent.
    can_run: bool
    cursor: Cursor


class Blocked(NamedTuple):
    """A schedule on the blocklist, which is never shifted."""

    schedule_id: str
    timestamp: datetime
    reason: str | None


def lock_all(database: Database) -> None:
    database.rows("shifts.lock_all")


def lock_cursors(database: Database, schedule_ids: list[str]) -> list[HeldCursor]:
    rows = database.rows("shifts.lock_cursors", schedule_ids=schedule_ids)
    return [HeldCursor(**row)._replace(cursor=load_cursor(row["cursor"])) for row in rows]


def shift(
    database: Database,
    masks: Mapping[str, str | None],
    handovers: Sequence[MaskChange],
    now: datetime,
) -> None:
    """`now` was read after the cursors were locked."""
    database.rows(
        "shifts.shift",
        schedule_ids=list(masks),
        masks=list(masks.values()),
        handovers=json.dumps([each._asdict() for each in handovers], default=datetime.isoformat),
        now=now,
    )


def take_snapshot(database: Database, server_id: int, reason: str, load: int | None = None) -> None:
    database.rows("shifts.take_snapshot", server_id=server_id, reason=reason, load=load)


def previous_shifts(database: Database) -> dict[str, str | None]:
    rows = database.rows("shifts.previous_shifts")
    return {row["schedule_id"]: row["smart_interval_mask"] for row in rows}


def drop_latest_snapshots(database: Database, server_id: int | None) -> None:
    database.rows("shifts.drop_latest_snapshots", server_id=server_id)


def forget_backups(database: Database, schedule_ids: list[str]) -> None:
    database.rows("shifts.forget_backups", schedule_ids=schedule_ids)


def blocklist(database: Database) -> list[Blocked]:
    return [Blocked(**row) for row in database.rows("shifts.blocklist")]


def block(database: Database, schedule_id: str, reason: str | None) -> None:
    database.rows("shifts.block", schedule_id=schedule_id, reason=reason)


def unblock(database: Database, schedule_id: str) -> bool:
    return bool(database.value("shifts.unblock", schedule_id=schedule_id))


def start_again(database: Database, schedule_ids: list[str]) -> None:
    database.rows("shifts.start_again", schedule_ids=schedule_ids)
