"""Runs, and one-off commands."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime

from cicada.operations.fleet import (
    PAGE_LENGTH,
    caveats_of,
)
from cicada.web.access import SignedIn
from cicada.web.api.common import (
    Alone,
    EvenIfFrozen,
    Limit,
    arguments_of,
    json_answer,
    listing,
    warnings_of,
)
from cicada.web.api.models import (
    AbortedRun,
    CommandBody,
    DismissBody,
    DismissedModel,
    Listing,
    Node,
    OneOffModel,
    Requested,
    RetryBody,
    RunModel,
    WaitingModel,
    around,
)
from cicada.web.node_arguments import node_ids

router = APIRouter()


@router.get("/runs", response_model=Listing[RunModel])
def list_runs(
    fleet: SignedIn,
    schedule_id: str | None = None,
    server_id: Node | None = None,
    q: Annotated[str, Query(description="Words in the schedule's id.")] = "",
    tag: Annotated[list[str] | None, Query()] = None,
    status: str | None = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    cursor: str | None = None,
    limit: Limit = PAGE_LENGTH,
) -> Response:
    """Newest first."""
    found = fleet.list_runs(
        schedule_id=schedule_id,
        server_id=server_id,
        search=q,
        tags=tag or (),
        status=status,
        since=since,
        until=until,
        cursor=cursor,
        limit=limit,
    )
    return listing((run._asdict() for run in found.items), found.next_cursor)


@router.get("/runs/{run_id}", response_model=RunModel | WaitingModel)
def get_run(fleet: SignedIn, run_id: str) -> Response:
    """Until it starts, its `status` is `waiting`."""
    run, active = fleet.get_run(run_id)
    if run is None and active:
        return json_answer(active._asdict() | {"status": "waiting"})
    return json_answer(run and run._asdict())


@router.get("/runs/{run_id}/output", response_class=Response)
def get_output(fleet: SignedIn, run_id: str) -> Response:
    """The bytes that the job has written so far."""
    return Response(fleet.read_output(run_id), media_type="text/plain")


@router.post("/runs/{run_id}/abort", status_code=202)
def abort_run(fleet: SignedIn, run_id: str) -> AbortedRun:
    """Needs `operator`. A run that still waits is withdrawn."""
    aborted = fleet.abort_run(run_id)
    return AbortedRun(was_active=any(aborted), **warnings_of(caveats_of(aborted)))


@router.post("/runs/{run_id}/release", response_model=RunModel)
def release_run(fleet: SignedIn, run_id: str) -> Response:
    """Needs `admin`. Your word that a lost run is dead. If it is not, two copies can run."""
    fleet.release_run(run_id)
    return get_run(fleet, run_id)


@router.post("/runs/{run_id}/dismiss", response_model=DismissedModel)
def dismiss_run(fleet: SignedIn, run_id: str, body: DismissBody | None = None) -> Response:
    """Needs `operator`. The gap that the run left need not be mended."""
    return json_answer(fleet.dismiss_run(run_id, reason=body.reason if body else None)._asdict())


@router.post("/runs/{run_id}/retry", status_code=202)
def retry_run(
    fleet: SignedIn,
    run_id: str,
    body: RetryBody | None = None,
    alone: Alone = False,
    force: EvenIfFrozen = False,
) -> Requested:
    """Needs `operator`, or `admin` if the run had other parameters. A pending retry starts now."""
    request = fleet.retry_run(run_id, **arguments_of(body, alone), force=force)
    return Requested(run_ids=request.run_ids, **around(request))


@router.post("/commands", status_code=202, response_model=OneOffModel)
def run_command(fleet: SignedIn, body: CommandBody) -> Response:
    """Needs `admin`. Each of the nodes runs the program once, with no shell."""
    given = body.model_dump()
    given["server_ids"] = node_ids(fleet, body.server_ids)
    return json_answer(fleet.run_command(**given).as_json(), 202)


@router.get("/commands/{command_id}", response_model=OneOffModel)
def show_command(fleet: SignedIn, command_id: str) -> Response:
    """Ask until it `has_ended`. Each node's output is that of its run."""
    return json_answer(fleet.show_command(command_id).as_json())


@router.post("/commands/{command_id}/abort", status_code=202, response_model=OneOffModel)
def abort_command(fleet: SignedIn, command_id: str) -> Response:
    """Needs `operator`. It is stopped where it runs, and no further node starts it."""
    return json_answer(fleet.abort_command(command_id).as_json(), 202)
