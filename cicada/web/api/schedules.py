"""Schedules: reading, editing and running them."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response

from cicada.core.errors import BadInputError
from cicada.operations.fleet import (
    PAGE_LENGTH,
    STATES,
    Fleet,
    Selector,
    Summary,
    caveats_of,
)
from cicada.web.access import SignedIn
from cicada.web.api.common import (
    Alone,
    Commit,
    EvenIfFrozen,
    ForceMove,
    Limit,
    ShowEnv,
    arguments_of,
    json_answer,
    listing,
    warnings_of,
)
from cicada.web.api.models import (
    AbortedModel,
    BackfillBody,
    Backfilled,
    DismissBody,
    DismissedModel,
    Edits,
    Listing,
    MoveBody,
    MovedSchedule,
    NewSchedule,
    OneSchedule,
    PauseBody,
    Requested,
    RunBody,
    ScheduleModel,
    around,
)
from cicada.web.node_arguments import NodeFilter, node_id
from cicada.web.wording import API

IfMatch = Annotated[str | None, Header(description="The ETag that the schedule was read with.")]
IfExists = Annotated[bool, Query(description="Answer 204 even if there is no such schedule.")]
ONE = "/schedules/{schedule_id:id}"

router = APIRouter()


@router.get("/schedules", response_model=Listing[ScheduleModel])
def list_schedules(
    fleet: SignedIn,
    q: str = "",
    state: Annotated[str | None, Query(description=", ".join(STATES))] = None,
    tag: Annotated[list[str] | None, Query()] = None,
    server_id: NodeFilter = None,
    team: str | None = None,
    show_env: ShowEnv = False,
    cursor: str | None = None,
    limit: Limit = PAGE_LENGTH,
) -> Response:
    """In the order of their ids."""
    found = fleet.find_schedules(
        team=team,
        search=q,
        state=state,
        tags=tag or (),
        server_id=server_id,
        cursor=cursor,
        limit=limit,
        show_env=show_env,
    )
    return listing(map(Summary.as_row, found.items), found.next_cursor)


@router.post("/schedules", response_model=OneSchedule, status_code=201)
def create_schedule(fleet: SignedIn, body: NewSchedule, commit: Commit = False) -> Response:
    """Needs `admin`. It starts disabled unless `is_enabled` is given."""
    given = body.model_dump(exclude_unset=True, exclude={"schedule_id"})
    fleet.create_schedule(body.schedule_id, given, commit=commit)
    return _schedule(fleet, body.schedule_id, status=201)


@router.get("/ping_addresses/{schedule_id:id}")
def get_ping_address(fleet: SignedIn, schedule_id: str) -> dict[str, str]:
    """Needs `admin`. Where a job that runs elsewhere reports."""
    return {"schedule_id": schedule_id, "ping_address": fleet.ping_address(schedule_id)}


@router.get(ONE, response_model=OneSchedule)
def get_schedule(fleet: SignedIn, schedule_id: str, show_env: ShowEnv = False) -> Response:
    """With an ETag, for `If-Match`."""
    return _schedule(fleet, schedule_id, show_env=show_env)


@router.patch(ONE, response_model=OneSchedule)
def edit_schedule(
    fleet: SignedIn, schedule_id: str, body: Edits, if_match: IfMatch = None, commit: Commit = False
) -> Response:
    """Needs `admin`. It sets the fields given, and null clears one."""
    given = body.model_dump(exclude_unset=True)
    fleet.edit_schedule(schedule_id, given, version=_version_in(if_match), commit=commit)
    return _schedule(fleet, schedule_id)


@router.delete(ONE, status_code=204)
def delete_schedule(
    fleet: SignedIn, schedule_id: str, if_match: IfMatch = None, if_exists: IfExists = False
) -> None:
    """Needs `admin`. Its log stays."""
    fleet.delete_schedule(schedule_id, version=_version_in(if_match), if_exists=if_exists)


@router.post(f"{ONE}/run", status_code=202)
def run_schedule(
    fleet: SignedIn,
    schedule_id: str,
    body: RunBody | None = None,
    alone: Alone = False,
    force: EvenIfFrozen = False,
) -> Requested:
    """Needs `operator`, or `admin` with parameters."""
    request = fleet.run_schedule(schedule_id, **arguments_of(body, alone), force=force)
    return Requested(run_ids=request.run_ids, **around(request))


@router.post(f"{ONE}/backfill", status_code=202)
def backfill_schedule(
    fleet: SignedIn,
    schedule_id: str,
    body: BackfillBody,
    commit: bool = False,
    alone: Alone = False,
    force: EvenIfFrozen = False,
) -> Backfilled:
    """Needs `operator`. It runs each past tick of a period, oldest first."""
    done = fleet.backfill_schedule(
        schedule_id, **arguments_of(body, alone), force=force, commit=commit
    )
    return Backfilled(
        entered=done.entered,
        active=len(done.ticks) - done.entered,
        unclaimed=done.unclaimed,
        **around(done),
    )


@router.post(f"{ONE}/abort", status_code=202)
def abort_schedule(fleet: SignedIn, schedule_id: str) -> AbortedModel:
    """Needs `operator`. It stops what is running, and cancels retries."""
    aborted = fleet.abort_schedules(Selector([schedule_id]))
    return AbortedModel(
        stopped=len(aborted.stopped),
        cancelled=aborted.cancelled,
        **warnings_of(caveats_of(aborted)),
    )


@router.post(f"{ONE}/pause", response_model=OneSchedule)
def pause_schedule(fleet: SignedIn, schedule_id: str, body: PauseBody | None = None) -> Response:
    """Needs `operator`."""
    body = body or PauseBody(until=None, reason=None)
    fleet.pause_schedules(Selector([schedule_id]), until=body.until, reason=body.reason)
    return _schedule(fleet, schedule_id)


@router.post(f"{ONE}/dismiss", response_model=DismissedModel)
def dismiss_gaps(fleet: SignedIn, schedule_id: str, body: DismissBody | None = None) -> Response:
    """Needs `operator`. None of its gaps and missed ticks need run."""
    reason = body.reason if body else None
    return json_answer(fleet.dismiss_run(schedule_id=schedule_id, reason=reason)._asdict())


@router.post(f"{ONE}/resume", response_model=OneSchedule)
def resume_schedule(fleet: SignedIn, schedule_id: str) -> Response:
    """Needs `operator`."""
    fleet.resume_schedules(Selector([schedule_id]))
    return _schedule(fleet, schedule_id)


@router.post(f"{ONE}/move", response_model=MovedSchedule)
def move_schedule(
    fleet: SignedIn, schedule_id: str, body: MoveBody, force: ForceMove = False
) -> Response:
    """Needs `admin`. Give a node or a pool."""
    plan = fleet.move_schedules(
        Selector([schedule_id]),
        node_id(fleet, body.to_server_id),
        body.to_server_tags,
        commit=True,
        force=force,
    )
    return _schedule(fleet, schedule_id, more=warnings_of(caveats_of(plan)))


@router.get("/explanation")
def explain_schedule(fleet: SignedIn, schedule_id: str, at: str | None = None) -> Response:
    """Why a schedule ran at an instant, or did not."""
    answer = fleet.explain_schedule(schedule_id, at)
    return json_answer(answer.as_row(API))


@router.get("/pipeline")
def show_pipeline(
    fleet: SignedIn, schedule_id: str, at: str | None = None, limit: int | None = None
) -> Response:
    """All that is connected to a schedule, and its last rounds up to an instant."""
    return json_answer(fleet.show_pipeline(schedule_id, at, limit).as_row())


def _schedule(
    fleet: Fleet,
    schedule_id: str,
    *,
    status: int = 200,
    show_env: bool = False,
    more: dict[str, Any] | None = None,
) -> Response:
    version = fleet.schedule_version(schedule_id)
    details = fleet.show_schedule(schedule_id, show_env=show_env)
    row = details.summary.as_row() | {"next_pairs": details.next_pairs.as_rows()}
    response = json_answer(row | (more or {}), status)
    response.headers["ETag"] = f'"{version}"'
    return response


def _version_in(if_match: str | None) -> int | None:
    if if_match in (None, "*"):
        return None
    if found := re.fullmatch(r'(?:W/)?"?([0-9]{1,18})"?', str(if_match)):
        return int(found[1])
    raise BadInputError("If-Match: give the ETag that the schedule was read with.")
