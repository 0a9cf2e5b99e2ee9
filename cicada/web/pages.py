"""The pages that list and show schedules, runs, nodes and changes."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator

from cicada.core.errors import (
    BadInputError,
    CicadaError,
    DatabaseError,
    NotAllowedError,
    NotFoundError,
    naming,
)
from cicada.core.messages import Label
from cicada.core.periods import Bound, read_bound
from cicada.core.runs import STATUSES
from cicada.core.schedule.fields import Schedule
from cicada.core.time.zones import zone_of
from cicada.operations.fleet import STATES, Fleet, Server
from cicada.web.access import SignedIn
from cicada.web.api.models import Number
from cicada.web.rendering import page
from cicada.web.wording import PAGES

PAGE_SIZE = 50
STRIP_LENGTH = 20
CHARTED_RUNS = 60
LISTED = 8
SHOWN_OUTPUT_BYTES = 256 * 2**10
# The page says these in its own way.
_SHOWN_ELSEWHERE = {
    *("auto_update_time", "schedule_id", "schedule_description", "server_id", "is_enabled"),
    *("is_running", "tags", "paused_at", "paused_until", "paused_by", "pause_reason"),
}

# A form sends an empty choice too.
NodeChoice = Annotated[Number | None, BeforeValidator(lambda text: text or None), Query()]

router = APIRouter()


def nodes_by_id(fleet: Fleet) -> dict[int, Server]:
    return {each.server_id: each for each in fleet.list_servers()}


@router.get("/schedules")
def schedules(
    request: Request,
    fleet: SignedIn,
    q: str = "",
    state: str = "",
    tag: str = "",
    server_id: NodeChoice = None,
    team: str = "",
    cursor: str = "",
) -> Response:
    found = fleet.find_schedules(
        team=team,
        search=q,
        state=state,
        tags=[tag] if tag.strip() else [],
        server_id=server_id,
        cursor=cursor,
        limit=PAGE_SIZE,
    )
    ids = [each.schedule.schedule_id for each in found.items]
    return page(
        request,
        "schedules",
        found=found,
        results=fleet.recent_results(ids, STRIP_LENGTH),
        nodes=nodes_by_id(fleet),
        states=STATES,
        filters={"q": q, "state": state, "tag": tag, "server_id": server_id, "team": team},
    )


@router.get("/schedule")
@router.get("/schedules/{schedule_id:id}")
def schedule(
    request: Request, fleet: SignedIn, schedule_id: str, show_env: bool = False, at: str = ""
) -> Response:
    version = fleet.schedule_version(schedule_id)
    # A deleted schedule still has its past, and an alert may link to it.
    changes = fleet.list_changes(schedule_id=schedule_id, limit=LISTED, show_env=show_env)
    details, explanation, slip = None, None, None
    with suppress(NotFoundError):
        details = fleet.show_schedule(schedule_id, show_env=show_env)
    try:
        explanation = fleet.explain_schedule(schedule_id, at) if at else None
    except BadInputError as error:
        slip = PAGES.of(part for part in error.parts if not isinstance(part, Label))
    fields = details.summary.schedule._asdict() if details else {}
    ping_address = None
    if fields.get("is_external"):
        with suppress(NotAllowedError):
            ping_address = fleet.ping_address(schedule_id)
    return page(
        request,
        "schedule",
        ping_address=ping_address,
        schedule_id=schedule_id,
        version=version,
        details=details,
        fields={
            name: value
            for name, value in fields.items()
            if name not in _SHOWN_ELSEWHERE and value != Schedule._field_defaults[name]
        },
        runs=fleet.list_runs(schedule_id=schedule_id, limit=CHARTED_RUNS).items,
        skips=fleet.recent_skips(schedule_id, LISTED),
        changes=changes,
        nodes=nodes_by_id(fleet),
        show_env=show_env,
        at=at,
        explanation=explanation,
        slip=slip,
        lost=fleet.list_lost_runs([schedule_id]),
    )


@router.get("/runs")
def runs(
    request: Request,
    fleet: SignedIn,
    schedule_id: str = "",
    q: str = "",
    tag: str = "",
    status: str = "",
    server_id: NodeChoice = None,
    since: str = "",
    until: str = "",
    zone: str = "",
    cursor: str = "",
) -> Response:
    """`zone` is the viewer's, in which the page shows times."""
    found, slip = None, None
    try:
        found = fleet.list_runs(
            schedule_id=schedule_id or None,
            server_id=server_id,
            search=q,
            tags=[tag] if tag.strip() else [],
            status=status,
            since=_bound("since", since, zone),
            until=_bound("until", until, zone),
            cursor=cursor,
            limit=PAGE_SIZE,
        )
    except BadInputError as error:
        slip = error.parts
    filters = {"schedule_id": schedule_id, "q": q, "tag": tag, "status": status}
    return page(
        request,
        "runs",
        status=400 if slip else 200,
        found=found,
        slip=slip,
        nodes=nodes_by_id(fleet),
        statuses=STATUSES,
        filters=filters | {"server_id": server_id, "since": since, "until": until},
        zone=zone,
    )


def _bound(name: str, text: str, zone: str) -> Bound | None:
    if not text.strip():
        return None
    with naming(name):
        return read_bound(text, zone_of(zone or "UTC"), datetime.now(UTC), is_end=name == "until")


@router.get("/runs/{run_id:id}")
def run(request: Request, fleet: SignedIn, run_id: str) -> Response:
    logged, active = fleet.get_run(run_id)
    output = fleet.read_output(run_id)
    schedule_id = next(each.schedule_id for each in (logged, active) if each)
    pending, refusal = None, None
    if active is None and logged and logged.end_time:
        try:
            pending = fleet.preview_retry(run_id).pending
        except DatabaseError:
            raise
        except CicadaError as error:
            refusal = error.parts
    text = output[-SHOWN_OUTPUT_BYTES:].decode(errors="replace")
    return page(
        request,
        "run",
        run_id=run_id,
        run=logged,
        active=active,
        pending=pending,
        no_retry=refusal,
        gap=fleet.gap_of_run(run_id),
        lost=fleet.list_lost_runs([schedule_id]) if active else [],
        output=text,
        is_cut=len(output) > SHOWN_OUTPUT_BYTES,
        nodes=nodes_by_id(fleet),
    )


@router.get("/servers")
def nodes(request: Request, fleet: SignedIn) -> Response:
    nodes = nodes_by_id(fleet)
    disabled = [server_id for server_id, each in nodes.items() if each.is_enabled != 1]
    return page(
        request,
        "servers",
        nodes=nodes,
        lost=fleet.list_lost_runs(),
        awaited={server_id: fleet.drain_progress(server_id) for server_id in disabled},
    )


@router.get("/mutes")
def mutes(request: Request, fleet: SignedIn) -> Response:
    return page(request, "mutes", mutes=fleet.list_mutes(), nodes=nodes_by_id(fleet))


@router.get("/limits")
def limits(request: Request, fleet: SignedIn) -> Response:
    return page(request, "limits", limits=fleet.list_limits(LISTED), nodes=nodes_by_id(fleet))


@router.get("/changes")
def changes(
    request: Request,
    fleet: SignedIn,
    schedule_id: str = "",
    server_id: NodeChoice = None,
    cursor: str = "",
) -> Response:
    found = fleet.list_changes(
        schedule_id=schedule_id or None,
        server_id=server_id,
        cursor=cursor,
        limit=PAGE_SIZE,
    )
    filters = {"schedule_id": schedule_id, "server_id": server_id}
    nodes = nodes_by_id(fleet)
    return page(request, "changes", found=found, nodes=nodes, filters=filters)


@router.get("/api")
def api_reference(request: Request) -> Response:
    return page(request, "api", paths=request.app.openapi()["paths"])
