"""Asking for runs, and finding them."""

from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from cicada.core.command import arguments_of
from cicada.core.errors import BadInputError, CicadaError, NotFoundError
from cicada.core.runs import STATUSES, Run
from cicada.core.schedule import Schedule
from cicada.operations.schedules import get_schedule, lock_schedule
from cicada.operations.servers import get_server
from cicada.store import runs
from cicada.store.database import Database
from cicada.store.servers import Server

abort_run = runs.abort_run
withdraw_run = runs.withdraw_run


class Request(NamedTuple):
    run_id: str
    server: Server | None


def new_run_id() -> str:
    return str(uuid4())


def request_run(database: Database, schedule_id: str, parameters: str | None = None) -> Request:
    """An adhoc run on the schedule's own node, after any that is going."""
    with database.transaction():
        schedule = lock_schedule(database, schedule_id).schedule
        if parameters is not None:
            arguments_of(schedule.exec_command, parameters, schedule.shell)
        server = willing_server(database, schedule)
        run_id = new_run_id()
        runs.request_run(database, run_id, schedule_id, schedule.server_id, "request", parameters)
    return Request(run_id, server)


def willing_server(database: Database, schedule: Schedule) -> Server | None:
    """The node that would take a run of it, if it has one of its own."""
    if schedule.server_id is None:
        return None
    server = get_server(database, schedule.server_id)
    if server.is_enabled != 1:
        raise CicadaError(
            f"Its server, {server.hostname}, is disabled. Enable that with update_server, or run "
            "the schedule on this node with exec_schedule."
        )
    return server


def request_exec(database: Database, run_id: str, schedule_id: str, server_id: int) -> None:
    """A run on the given node, now or not at all."""
    with database.transaction():
        if lock_schedule(database, schedule_id).schedule.overlap != "allow":
            for run in runs.active_runs(database, schedule_id=schedule_id):
                if run.started_at or run.origin == "exec":
                    raise CicadaError(
                        f"{schedule_id!r} is already running (run {run.run_id}), "
                        "so it was not started."
                    )
        runs.request_run(database, run_id, schedule_id, server_id, "exec")


def list_runs(
    database: Database,
    *,
    schedule_id: str | None = None,
    status: str | None = None,
    since: datetime | timedelta | None = None,
    limit: int,
) -> list[Run]:
    status = status and status.lower()
    if status is not None and status not in STATUSES:
        raise BadInputError(f"status: {status!r} is not one of {', '.join(STATUSES)}.")
    if isinstance(since, timedelta):
        since = runs.clock(database) - since
    found = runs.list_runs(
        database, schedule_id=schedule_id, status=status, since=since, limit=limit
    )
    # A deleted schedule still has its log. An id with neither is a slip.
    if not (found or schedule_id is None or runs.list_runs(database, schedule_id=schedule_id)):
        get_schedule(database, schedule_id)
    return found


def latest_run_id(database: Database, schedule_id: str, *, or_waiting: bool = False) -> str:
    """With `or_waiting`, a run that is about to start goes before one that has ended."""
    if or_waiting and (active := runs.active_runs(database, schedule_id=schedule_id)):
        return active[0].run_id
    found = list_runs(database, schedule_id=schedule_id, limit=1)
    if not found:
        raise NotFoundError(f"{schedule_id!r} has not run yet.")
    return found[0].schedule_log_id
