"""Reading a pipeline's graph, and what is on record of its ticks and requests."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from cicada.core.pipelines.pairing import Pair
from cicada.store.connection.database import Database, Row


class Occasion(NamedTuple):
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

    def of(self, schedule_id: str) -> "Occasion":
        return Occasion(schedule_id, self.tick, self.requested_at)


class Trace(NamedTuple):
    """One record of an occasion: a run, a skip, or that it is still awaited."""

    state: str
    server_id: int | None
    run_id: str | None
    start_time: datetime | None
    end_time: datetime | None
    is_alone: bool


def connected(database: Database, schedule_id: str) -> dict[str, list[str]]:
    rows = database.rows("rounds.connected", schedule_id=schedule_id)
    return {row["schedule_id"]: row["upstreams"] for row in rows}


def latest_occasions(
    database: Database, schedule_id: str, until: datetime, limit: int
) -> list[Occasion]:
    rows = database.rows(
        "rounds.latest_occasions", schedule_id=schedule_id, until=until, limit=limit
    )
    return [_occasion(schedule_id, row) for row in rows]


def latest_skips(
    database: Database, schedule_id: str, until: datetime, limit: int
) -> list[tuple[datetime, datetime]]:
    rows = database.rows("rounds.latest_skips", schedule_id=schedule_id, until=until, limit=limit)
    return [(row["first_tick"], row["last_tick"]) for row in rows]


def traces(database: Database, occasions: Sequence[Occasion]) -> dict[Occasion, list[Trace]]:
    """Each node's first trace is the one that says how things stand."""
    found: dict[Occasion, list[Trace]] = {each: [] for each in occasions}
    for row in database.rows("rounds.traces", **_columns(occasions)):
        found[occasions[row["position"] - 1]].append(Trace(*map(row.__getitem__, Trace._fields)))
    return found


def pairs(database: Database, occasions: Sequence[Occasion]) -> dict[Occasion, list[Pair]]:
    found: dict[Occasion, list[Pair]] = {each: [] for each in occasions}
    for row in database.rows("rounds.pairs", **_columns(occasions)):
        found[occasions[row.pop("position") - 1]].append(Pair(**row))
    return found


def ticks_that_read(
    database: Database, questions: Sequence[tuple[str, Occasion]], limit: int
) -> dict[tuple[str, Occasion], list[datetime]]:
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
    database: Database, occasions: Sequence[Occasion]
) -> dict[Occasion, tuple[str, Occasion]]:
    """For those that were mended: the id and the occasion of the run that did it."""
    found = {}
    for row in database.rows("rounds.stand_ins", **_columns(occasions)):
        mended = occasions[row["position"] - 1]
        found[mended] = row["run_id"], _occasion(mended.schedule_id, row)
    return found


def last_run_before(
    database: Database, schedule_id: str, instant: datetime
) -> tuple[Occasion, str] | None:
    """With its status."""
    row = database.row("rounds.last_run_before", schedule_id=schedule_id, instant=instant)
    return (_occasion(schedule_id, row), row["status"]) if row else None


def first_run_after(database: Database, schedule_id: str, instant: datetime) -> Occasion | None:
    row = database.row("rounds.first_run_after", schedule_id=schedule_id, instant=instant)
    return _occasion(schedule_id, row) if row else None


def unfollowed_runs(database: Database, schedule_ids: list[str]) -> set[tuple[str, str]]:
    rows = database.rows("rounds.unfollowed_runs", schedule_ids=schedule_ids)
    return {(row["schedule_id"], row["run_id"]) for row in rows}


def _occasion(schedule_id: str, row: Row) -> Occasion:
    return Occasion(schedule_id, row["tick"], row["requested_at"])


def _columns(occasions: Sequence[Occasion]) -> Mapping[str, object]:
    return {
        "schedule_ids": [each.schedule_id for each in occasions],
        "ticks": [each.tick for each in occasions],
        "requests": [each.requested_at for each in occasions],
    }
