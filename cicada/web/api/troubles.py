"""What is wrong, and the mutes on its alerts."""

from fastapi import APIRouter, Response

from cicada.operations.fleet import (
    PAGE_LENGTH,
)
from cicada.web.access import SignedIn
from cicada.web.api.common import Limit, json_answer, listing
from cicada.web.api.models import (
    Listing,
    MuteBody,
    MuteModel,
    Number,
    TroubleModel,
)
from cicada.web.node_arguments import node_id
from cicada.web.wording import API

router = APIRouter()


@router.get("/troubles", response_model=Listing[TroubleModel])
def list_troubles(fleet: SignedIn, cursor: Number = 0, limit: Limit = PAGE_LENGTH) -> Response:
    """All that is wrong, with one item for each cause. It is empty if all is well."""
    found = fleet.list_troubles()[cursor:]
    next_cursor = str(cursor + limit) if len(found) > limit else None
    return listing((each.as_row(API) for each in found[:limit]), next_cursor)


@router.get("/mutes", response_model=Listing[MuteModel])
def list_mutes(fleet: SignedIn) -> Response:
    """All that are in force."""
    return listing((each._asdict() for each in fleet.list_mutes()), None)


@router.post("/mutes", response_model=MuteModel, status_code=201)
def mute_alerts(fleet: SignedIn, body: MuteBody) -> Response:
    """Needs `operator`. Nobody is alerted about what matches all that is given, until it ends."""
    ids = [body.schedule_id] if isinstance(body.schedule_id, str) else body.schedule_id
    mute = fleet.mute_alerts(
        body.until,
        schedule_ids=ids,
        tags=body.tag,
        server_id=node_id(fleet, body.server_id),
        reason=body.reason,
    )
    return json_answer(mute._asdict(), 201)


@router.delete("/mutes/{mute_id}", status_code=204)
def unmute_alerts(fleet: SignedIn, mute_id: Number) -> None:
    """Needs `operator`."""
    fleet.unmute_alerts(mute_id)
