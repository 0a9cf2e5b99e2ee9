"""The runs of nodes that still have the agent of Wise's Cicada."""

from datetime import datetime
from typing import NamedTuple

from cicada.store.connection.database import Database


class OpenRun(NamedTuple):
    """A run that Wise's agent has started, and has logged no end of."""

    run_id: str
    schedule_id: str
    full_command: str


class LoggedRun(NamedTuple):
    """A run that Wise's agent logged, found by the minute in which it began."""

    run_id: str
    server_id: int
    start_time: datetime
    status: str


def runs_on(database: Database, node: int) -> list[OpenRun]:
    return [OpenRun(**row) for row in database.rows("wise.runs_on", node=node)]


def run_in_minute(database: Database, schedule_id: str, tick: datetime) -> LoggedRun | None:
    row = database.row("wise.run_in_minute", schedule_id=schedule_id, tick=tick)
    return LoggedRun(**row) if row else None


def raise_adhoc_flag(database: Database, schedule_id: str, parameters: str | None) -> None:
    database.rows("wise.raise_adhoc_flag", schedule_id=schedule_id, parameters=parameters)
