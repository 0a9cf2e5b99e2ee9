"""Asking for runs, and finding them."""

from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from cicada.core.errors import BadInputError, CicadaError, NotFoundError
from cicada.core.runs import STATUSES, Run
from cicada.core.schedule.command import arguments_of
from cicada.core.schedule.shell_syntax import new_shell_needs
from cicada.operations.access.person import this_person
from cicada.operations.runs.targets import Place, willing_place
from cicada.operations.schedules.editing import get_schedule, lock_schedule, no_such_schedule
from cicada.store.connection.database import Database
from cicada.store.queries import runs, wise

abort_run = runs.abort_run
withdraw_run = runs.withdraw_run


class Request(NamedTuple):
    # With run_on=all, one for each node. Empty on a node of Wise's, whose agent picks the id.
    run_ids: list[str]
    place: Place


def new_run_id() -> str:
    return str(uuid4())


def request_run(
    database: Database, schedule_id: str, parameters: str | None = None, *, needs_id: bool = True
) -> Request:
    """An adhoc run wherever the schedule runs, after any that is going."""
    with database.transaction():
        stored = lock_schedule(database, schedule_id)
        if parameters is not None and stored.schedule.task_type:
            raise BadInputError("A task takes no parameters. It is given its schedule's data.")
        if parameters is not None:
            arguments_of(stored.schedule.exec_command, parameters, stored.schedule.shell)
            asked = stored.schedule._replace(adhoc_parameters=parameters)
            if need := new_shell_needs(stored.schedule, asked).get("adhoc_parameters"):
                raise BadInputError(need.removeprefix("adhoc_"))
        place = willing_place(database, stored)
        if stored.schedule.server_id and place.servers[0].is_wise and not needs_id:
            wise.raise_adhoc_flag(database, schedule_id, parameters)
            return Request([], place)
        return Request(runs.request_run(database, schedule_id, parameters), place)


def request_exec(database: Database, run_id: str, schedule_id: str, server_id: int) -> None:
    """A run on the given node, now or not at all."""
    match runs.request_exec(database, run_id, schedule_id, server_id):
        case "unknown":
            raise no_such_schedule(schedule_id)
        case "offline":
            raise CicadaError(
                f"{schedule_id!r} has run_offline, so only its own node may run it. "
                "Ask that node, with run_schedule."
            )
        case "running":
            active = runs.active_runs(database, schedule_id=schedule_id)
            going = [run for run in active if run.started_at or run.origin == "exec"]
            going.sort(key=lambda run: run.server_id != server_id)
            which = f" (run {going[0].run_id})" if going else ""
            raise CicadaError(f"{schedule_id!r} is already running{which}, so it was not started.")


def release_run(database: Database, run_id: str) -> Run:
    """A person's word that a lost run is dead. It frees the slot."""
    with database.transaction():
        is_lost = runs.lock_if_lost(database, run_id)
        found = runs.list_runs(database, run_id=run_id)
        if is_lost is None and not found:
            raise NotFoundError(f"No run has the id {run_id!r}. See: cicada status")
        if is_lost is None:
            raise CicadaError(f"The run {run_id} has ended, and holds no slot.")
        if not (is_lost and found):
            raise CicadaError(
                f"The run {run_id} does not show as lost. To stop it, use abort_schedules."
            )
        if not runs.release_run(database, run_id, f"Released by {this_person()}"[:255]):
            raise CicadaError(f"Somebody has locked the log row of {run_id}. Try again.")
    return found[0]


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
