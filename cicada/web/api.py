"""`/api/v1/`. Answers are not checked against the models, as SQL can write rows that break them."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import AwareDatetime

from cicada.core.errors import BadInputError
from cicada.operations import browsing
from cicada.operations.access.delegated import Delegate
from cicada.operations.health import explain
from cicada.operations.json_forms import json_value
from cicada.operations.nodes import servers
from cicada.operations.runs.output import OutputReader
from cicada.operations.schedules import reports
from cicada.operations.schedules.selection import Selector
from cicada.web.access import User
from cicada.web.api_models import (
    ChangeModel,
    Edits,
    Error,
    Listing,
    MoveBody,
    NewSchedule,
    Number,
    PauseBody,
    Requested,
    RunBody,
    RunModel,
    ScheduleModel,
    ServerBody,
    ServerModel,
    WaitingModel,
)

Limit = Annotated[int, Query(ge=1, le=1000)]
Commit = Annotated[bool, Query(description="Allow a backlog of over 1,000 ticks.")]
ShowEnv = Annotated[bool, Query(description="Show the values of `env`. It needs `admin`.")]
IfMatch = Annotated[str | None, Header(description="The ETag that the schedule was read with.")]
IfExists = Annotated[bool, Query(description="Answer 204 even if there is no such schedule.")]
ONE = "/schedules/{schedule_id:id}"

router = APIRouter(prefix="/api/v1", responses={"4XX": {"model": Error}})


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> Response:
    return _json(request.app.openapi())


@router.get("/schedules", response_model=Listing[ScheduleModel])
def list_schedules(
    user: User,
    q: str = "",
    state: Annotated[str | None, Query(description=", ".join(browsing.STATES))] = None,
    tag: Annotated[list[str] | None, Query()] = None,
    server_id: Number | None = None,
    show_env: ShowEnv = False,
    cursor: str | None = None,
    limit: Limit = 100,
) -> Response:
    """In the order of their ids."""
    found = browsing.find_schedules(
        user.database,
        search=q,
        state=state,
        tags=tag or (),
        server_id=server_id,
        cursor=cursor,
        limit=limit,
        show_env=user.may_show_env(show_env),
    )
    return _listing(map(reports.schedule_row, found.items), found.next_cursor)


@router.post("/schedules", response_model=ScheduleModel, status_code=201)
def create_schedule(
    request: Request, user: User, body: NewSchedule, commit: Commit = False
) -> Response:
    """Needs `admin`. It starts disabled unless `is_enabled` is given."""
    given = body.model_dump(exclude_unset=True, exclude={"schedule_id"})
    user.create(body.schedule_id, given, request.app.state.config.defaults, commit)
    return _schedule(user, body.schedule_id, status=201)


@router.get(ONE, response_model=ScheduleModel)
def get_schedule(user: User, schedule_id: str, show_env: ShowEnv = False) -> Response:
    """With an ETag, for `If-Match`."""
    return _schedule(user, schedule_id, show_env=user.may_show_env(show_env))


@router.patch(ONE, response_model=ScheduleModel)
def edit_schedule(
    user: User, schedule_id: str, body: Edits, if_match: IfMatch = None, commit: Commit = False
) -> Response:
    """Needs `admin`. It sets the fields given, and null clears one."""
    user.edit(schedule_id, body.model_dump(exclude_unset=True), _version_in(if_match), commit)
    return _schedule(user, schedule_id)


@router.delete(ONE, status_code=204)
def delete_schedule(
    user: User, schedule_id: str, if_match: IfMatch = None, if_exists: IfExists = False
) -> None:
    """Needs `admin`. Its log stays."""
    user.delete(schedule_id, _version_in(if_match), if_exists=if_exists)


@router.post(f"{ONE}/run", status_code=202)
def run_schedule(user: User, schedule_id: str, body: RunBody | None = None) -> Requested:
    """Needs `operator`, or `admin` with parameters."""
    return Requested(run_ids=user.run(schedule_id, body.parameters if body else None))


@router.post(f"{ONE}/abort", status_code=202)
def abort_schedule(user: User, schedule_id: str) -> dict[str, int]:
    """Needs `operator`. It stops what is running, and cancels retries."""
    stopped, cancelled = user.abort(schedule_id)
    return {"stopped": len(stopped), "cancelled": cancelled}


@router.post(f"{ONE}/pause", response_model=ScheduleModel)
def pause_schedule(user: User, schedule_id: str, body: PauseBody | None = None) -> Response:
    """Needs `operator`."""
    body = body or PauseBody(until=None, reason=None)
    user.pause(schedule_id, body.until, body.reason)
    return _schedule(user, schedule_id)


@router.post(f"{ONE}/resume", response_model=ScheduleModel)
def resume_schedule(user: User, schedule_id: str) -> Response:
    """Needs `operator`."""
    user.resume(schedule_id)
    return _schedule(user, schedule_id)


@router.post(f"{ONE}/move", response_model=ScheduleModel)
def move_schedule(user: User, schedule_id: str, body: MoveBody) -> Response:
    """Needs `admin`. Give a node or a pool."""
    user.move(Selector([schedule_id]), body.to_server_id, body.to_server_tags, commit=True)
    return _schedule(user, schedule_id)


@router.get("/explanation")
def explain_schedule(user: User, schedule_id: str, at: str | None = None) -> Response:
    """Why a schedule ran at an instant, or did not."""
    answer = explain.explain_schedule(user.database, schedule_id, at)
    return _json(answer.as_row())


@router.get("/runs", response_model=Listing[RunModel])
def list_runs(
    user: User,
    schedule_id: str | None = None,
    server_id: Number | None = None,
    status: str | None = None,
    since: AwareDatetime | None = None,
    cursor: str | None = None,
    limit: Limit = 100,
) -> Response:
    """Newest first."""
    found = browsing.find_runs(
        user.database,
        schedule_id=schedule_id,
        server_id=server_id,
        status=status,
        since=since,
        cursor=cursor,
        limit=limit,
    )
    return _listing((run._asdict() for run in found.items), found.next_cursor)


@router.get("/runs/{run_id}", response_model=RunModel | WaitingModel)
def get_run(user: User, run_id: str) -> Response:
    """Until it starts, its `status` is `waiting`."""
    run, active = browsing.get_run(user.database, run_id)
    if run is None and active:
        return _json(active._asdict() | {"status": "waiting"})
    return _json(run and run._asdict())


@router.get("/runs/{run_id}/output", response_class=Response)
def get_output(user: User, run_id: str) -> Response:
    """The bytes that the job has written so far."""
    output = bytearray()
    OutputReader(user.database, run_id, output.extend).read()
    return Response(bytes(output), media_type="text/plain")


@router.post("/runs/{run_id}/abort", status_code=202)
def abort_run(user: User, run_id: str) -> dict[str, bool]:
    """Needs `operator`. A run that still waits is withdrawn."""
    return {"was_active": user.abort_run(run_id)}


@router.post("/runs/{run_id}/retry", status_code=202)
def retry_run(user: User, run_id: str) -> Requested:
    """Needs `operator`, or `admin` if the run had other parameters."""
    return Requested(run_ids=user.retry(run_id))


@router.get("/servers", response_model=Listing[ServerModel])
def list_servers(user: User, cursor: int = 0, limit: Limit = 100) -> Response:
    """In the order of their ids."""
    found = [each for each in servers.list_servers(user.database) if each.server_id > cursor]
    next_cursor = str(found[limit - 1].server_id) if len(found) > limit else None
    return _listing((each._asdict() for each in found[:limit]), next_cursor)


@router.get("/servers/{server_id}", response_model=ServerModel)
def get_server(user: User, server_id: Number) -> Response:
    """With its health and load."""
    return _json(servers.get_server(user.database, server_id)._asdict())


@router.patch("/servers/{server_id}", response_model=ServerModel)
def update_server(user: User, server_id: Number, body: ServerBody) -> Response:
    """Needs `admin`."""
    return _json(user.update_server(server_id, body.model_dump(exclude_unset=True))._asdict())


@router.post("/servers/{server_id}/drain", response_model=ServerModel, status_code=202)
def drain_server(user: User, server_id: Number) -> Response:
    """Needs `admin`. It disables the node, which is drained once `running` is 0."""
    user.drain(server_id)
    return _json(servers.get_server(user.database, server_id)._asdict(), 202)


@router.get("/changes", response_model=Listing[ChangeModel])
def list_changes(
    user: User,
    schedule_id: str | None = None,
    server_id: Number | None = None,
    show_env: ShowEnv = False,
    cursor: str | None = None,
    limit: Limit = 100,
) -> Response:
    """Newest first."""
    found = browsing.find_changes(
        user.database,
        schedule_id=schedule_id,
        server_id=server_id,
        cursor=cursor,
        limit=limit,
        show_env=user.may_show_env(show_env),
    )
    return _listing((change._asdict() for change in found.items), found.next_cursor)


@router.post("/changes/{change_id}/revert", response_model=ChangeModel)
def revert_change(
    user: User, change_id: Number, force: bool = False, commit: Commit = False
) -> Response:
    """Needs `admin`. It answers with the change that was undone."""
    return _json(user.revert(change_id, force, commit)._asdict())


def _schedule(
    user: Delegate, schedule_id: str, *, status: int = 200, show_env: bool = False
) -> Response:
    version = user.version_of(schedule_id)
    details = reports.schedule_details(user.database, schedule_id, show_env=show_env)
    response = _json(reports.schedule_row(details.summary), status)
    response.headers["ETag"] = f'"{version}"'
    return response


def _version_in(if_match: str | None) -> int | None:
    if if_match in (None, "*"):
        return None
    if found := re.fullmatch(r'(?:W/)?"?([0-9]{1,18})"?', str(if_match)):
        return int(found[1])
    raise BadInputError("If-Match: give the ETag that the schedule was read with.")


def _listing(items: Iterable[object], next_cursor: str | None) -> Response:
    return _json({"items": list(items), "next_cursor": next_cursor})


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value, default=json_value), status, media_type="application/json")
