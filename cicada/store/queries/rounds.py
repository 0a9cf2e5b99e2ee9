"""Reading a pipeline's graph, and what is on record of its ticks and requests."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from cicada.core.pipelines.pairing import Pair
from cicada.store.connection.database import Database, Row


class TickOrRequest(NamedTuple):
    """One tick of a schedule, or its runs for one request. It has one of the two instants."""

    schedule_id: str
    tick: datetime | None
    # The steps that follow a run with no tick carry the instant of its request.
    requested_at: datetime | None = None

    @property
    def at(self) -> datetime:
        instant = self.tick or self.requested_at
        assert instant is not None
        return instant

    def of(self, schedule_id: str) -> "TickOrRequest":
        return TickOrRequest(schedule_id, self.tick, self.requested_at)


class Trace(NamedTuple):
    """One record of a tick or request: a run, a skip, or that it is still awaited."""

    state: str
    server_id: int | None
    run_id: str | None
    start_time: datetime | None
    end_time: datetime | None
    is_alone: bool
    # For a skip, the range that it lies in.
    first_tick: datetime | None
    last_tick: datetime | None
    tick_count: int | None


def connected(database: Database, schedule_id: str) -> dict[str, list[str]]:
    rows = database.rows("rounds.connected", schedule_id=schedule_id)
    return {row["schedule_id"]: row["upstreams"] for row in rows}


def latest_ticks_and_requests(
    database: Database, schedule_id: str, until: datetime, limit: int
) -> list[TickOrRequest]:
    rows = database.rows(
        "rounds.latest_ticks_and_requests", schedule_id=schedule_id, until=until, limit=limit
    )
    return [_tick_or_request(schedule_id, row) for row in rows]


def latest_skips(
    database: Database, schedule_id: str, until: datetime, limit: int
) -> list[tuple[datetime, datetime, int]]:
    rows = database.rows("rounds.latest_skips", schedule_id=schedule_id, until=until, limit=limit)
    return [(row["first_tick"], row["last_tick"], row["tick_count"]) for row in rows]


def traces(database: Database, keys: Sequence[TickOrRequest]) -> dict[TickOrRequest, list[Trace]]:
    """Each node's first trace is the one that says how things stand."""
    found: dict[TickOrRequest, list[Trace]] = {each: [] for each in keys}
    for row in database.rows("rounds.traces", **_columns(keys)):
        found[keys[row["position"] - 1]].append(Trace(*map(row.__getitem__, Trace._fields)))
    return found


def pairs(database: Database, keys: Sequence[TickOrRequest]) -> dict[TickOrRequest, list[Pair]]:
    found: dict[TickOrRequest, list[Pair]] = {each: [] for each in keys}
    for row in database.rows("rounds.pairs", **_columns(keys)):
        found[keys[row.pop("position") - 1]].append(Pair(**row))
    return found


def ticks_that_read(
    database: Database, questions: Sequence[tuple[str, TickOrRequest]], limit: int
) -> dict[tuple[str, TickOrRequest], list[datetime]]:
    """Each question is a step, and a tick of one of its upstreams."""
    rows = database.rows(
        "rounds.ticks_that_read",
        steps=[step_id for step_id, _ in questions],
        upstreams=[each.schedule_id for _, each in questions],
        ticks=[each.tick for _, each in questions],
        limit=limit,
    )
    return {question: row["ticks"] for question, row in zip(questions, rows, strict=True)}


def stand_ins(
    database: Database, keys: Sequence[TickOrRequest]
) -> dict[TickOrRequest, tuple[str, TickOrRequest]]:
    """For those that were mended: the id and the tick or request of the run that did it."""
    found = {}
    for row in database.rows("rounds.stand_ins", **_columns(keys)):
        mended = keys[row["position"] - 1]
        found[mended] = row["run_id"], _tick_or_request(mended.schedule_id, row)
    return found


def last_run_before(
    database: Database, schedule_id: str, instant: datetime
) -> tuple[TickOrRequest, str] | None:
    """With its status."""
    row = database.row("rounds.last_run_before", schedule_id=schedule_id, instant=instant)
    return (_tick_or_request(schedule_id, row), row["status"]) if row else None


def first_run_after(
    database: Database, schedule_id: str, instant: datetime
) -> TickOrRequest | None:
    row = database.row("rounds.first_run_after", schedule_id=schedule_id, instant=instant)
    return _tick_or_request(schedule_id, row) if row else None


def unfollowed_runs(database: Database, schedule_ids: list[str]) -> set[tuple[str, str]]:
    rows = database.rows("rounds.unfollowed_runs", schedule_ids=schedule_ids)
    return {(row["schedule_id"], row["run_id"]) for row in rows}


def _tick_or_request(schedule_id: str, row: Row) -> TickOrRequest:
    return TickOrRequest(schedule_id, row["tick"], row["requested_at"])


def _columns(keys: Sequence[TickOrRequest]) -> Mapping[str, object]:
    return {
        "schedule_ids": [each.schedule_id for each in keys],
        "ticks": [each.tick for each in keys],
        "requests": [each.requested_at for each in keys],
    }
