"""Nodes, which the API calls servers."""

from fastapi import APIRouter, Response

from cicada.operations.fleet import (
    PAGE_LENGTH,
    Selector,
    caveats_of,
)
from cicada.web.access import SignedIn
from cicada.web.api.common import ForceMove, Limit, json_answer, listing, warnings_of
from cicada.web.api.models import (
    DrainedServer,
    DrainProgress,
    Listing,
    MoveBody,
    Moved,
    ServerBody,
    ServerModel,
)
from cicada.web.node_arguments import NodeId, node_id

router = APIRouter()


@router.get("/servers", response_model=Listing[ServerModel])
def list_servers(fleet: SignedIn, cursor: int = 0, limit: Limit = PAGE_LENGTH) -> Response:
    """In the order of their ids."""
    found = [each for each in fleet.list_servers() if each.server_id > cursor]
    next_cursor = str(found[limit - 1].server_id) if len(found) > limit else None
    return listing((each._asdict() for each in found[:limit]), next_cursor)


@router.get("/servers/{server_id}", response_model=ServerModel)
def get_server(fleet: SignedIn, server_id: NodeId) -> Response:
    """With its health and load."""
    return json_answer(fleet.get_server(server_id)._asdict())


@router.patch("/servers/{server_id}", response_model=ServerModel)
def update_server(fleet: SignedIn, server_id: NodeId, body: ServerBody) -> Response:
    """Needs `admin`."""
    return json_answer(
        fleet.update_server(server_id, body.model_dump(exclude_unset=True))._asdict()
    )


@router.delete("/servers/{server_id}", status_code=204)
def delete_server(fleet: SignedIn, server_id: NodeId) -> None:
    """Needs `admin`. It is refused while the node has a schedule or a run."""
    fleet.delete_server(server_id)


@router.post("/servers/{server_id}/revoke", response_model=ServerModel)
def revoke_server(fleet: SignedIn, server_id: NodeId) -> Response:
    """Needs `admin`. It ends a joined node's access at once, and disables it."""
    return json_answer(fleet.revoke_server(server_id)._asdict())


@router.post("/servers/{server_id}/drain", response_model=DrainedServer, status_code=202)
def drain_server(fleet: SignedIn, server_id: NodeId) -> Response:
    """Needs `admin`. It disables the node. `GET` says when it is safe to stop."""
    begun = fleet.drain_server(server_id)
    return json_answer(begun.server._asdict() | warnings_of(caveats_of(begun)), 202)


@router.get("/servers/{server_id}/drain")
def drain_progress(fleet: SignedIn, server_id: NodeId) -> DrainProgress:
    """Whether the node is safe to stop."""
    is_disabled = fleet.get_server(server_id).is_enabled != 1
    going, offline = fleet.drain_progress(server_id)
    return DrainProgress(
        is_drained=is_disabled and not (going or offline),
        run_ids=[run.run_id for run in going],
        offline=offline,
    )


@router.post("/servers/{server_id}/move")
def move_schedules(
    fleet: SignedIn, server_id: NodeId, body: MoveBody, force: ForceMove = False
) -> Moved:
    """Needs `admin`. It moves all of the node's schedules to another node or a pool."""
    selector = Selector(server_id=server_id)
    plan = fleet.move_schedules(
        selector, node_id(fleet, body.to_server_id), body.to_server_tags, commit=True, force=force
    )
    return Moved(
        moved=[each.schedule_id for each in plan.settled],
        moving=[each.schedule_id for each in plan.moves if each.held_by and not force],
        **warnings_of(caveats_of(plan)),
    )
