"""Which source made each schedule, and removing those that it no longer lists."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cicada.store.connection.database import Database


class Origin(NamedTuple):
    """Where an applied schedule came from."""

    source: str | None
    # Whether --source named it.
    is_named: bool
    # By field: the words, and the instant that they meant when first applied.
    worded_dates: dict[str, list[str]]


NO_ORIGIN = Origin(None, False, {})


def take_turn(database: Database) -> None:
    database.rows("sources.take_turn")


def origins(
    database: Database, schedule_ids: Iterable[str], sources: Iterable[str]
) -> dict[str, Origin]:
    rows = database.rows("sources.origins", schedule_ids=list(schedule_ids), sources=list(sources))
    return {row.pop("schedule_id"): Origin(**row) for row in rows}


def record_origins(database: Database, by_id: Mapping[str, Origin]) -> None:
    rows = [{"schedule_id": each, **origin._asdict()} for each, origin in by_id.items()]
    database.rows("sources.record_origins", rows=json.dumps(rows, ensure_ascii=False))


def dependencies(database: Database) -> dict[str, tuple[str, ...]]:
    rows = database.rows("sources.dependencies")
    return {row["schedule_id"]: tuple(row["upstreams"]) for row in rows}


def lock_for_pruning(database: Database, schedule_ids: Iterable[str]) -> None:
    database.rows("sources.lock_for_pruning", schedule_ids=list(schedule_ids))


def prune(database: Database, schedule_ids: Iterable[str]) -> None:
    database.rows("sources.prune", schedule_ids=list(schedule_ids))
