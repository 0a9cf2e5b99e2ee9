"""Limits."""

from fastapi import APIRouter, Response

from cicada.operations.fleet import (
    PAGE_LENGTH,
)
from cicada.web.access import SignedIn
from cicada.web.api.common import Limit, json_answer, listing
from cicada.web.api.models import (
    LimitBody,
    LimitModel,
    Listing,
)

router = APIRouter()


@router.get("/limits", response_model=Listing[LimitModel])
def list_limits(fleet: SignedIn, cursor: str = "", limit: Limit = PAGE_LENGTH) -> Response:
    """In the order of their names."""
    found = [each for each in fleet.list_limits() if each.name > cursor]
    next_cursor = found[limit - 1].name if len(found) > limit else None
    return listing((each.as_row() for each in found[:limit]), next_cursor)


@router.get("/limits/{name}", response_model=LimitModel)
def get_limit(fleet: SignedIn, name: str) -> Response:
    """With its holders, and the oldest runs that wait."""
    return json_answer(fleet.get_limit(name).as_row())


@router.put("/limits/{name}", response_model=LimitModel)
def upsert_limit(fleet: SignedIn, name: str, body: LimitBody) -> Response:
    """Needs `admin`. It answers 201 if the limit is new."""
    is_new = fleet.upsert_limit(name, body.max_runs)
    return json_answer(fleet.get_limit(name).as_row(), 201 if is_new else 200)


@router.delete("/limits/{name}", status_code=204)
def delete_limit(fleet: SignedIn, name: str, if_exists: bool = False) -> None:
    """Needs `admin`. It is refused while the limit is in use."""
    fleet.delete_limit(name, if_exists=if_exists)
