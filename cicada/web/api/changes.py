"""The history of changes."""

from fastapi import APIRouter, Response

from cicada.operations.fleet import (
    PAGE_LENGTH,
)
from cicada.web.access import SignedIn
from cicada.web.api.common import Commit, Limit, ShowEnv, json_answer, listing
from cicada.web.api.models import (
    ChangeModel,
    Listing,
    Number,
)
from cicada.web.node_arguments import NodeFilter

router = APIRouter()


@router.get("/changes", response_model=Listing[ChangeModel])
def list_changes(
    fleet: SignedIn,
    schedule_id: str | None = None,
    server_id: NodeFilter = None,
    show_env: ShowEnv = False,
    cursor: str | None = None,
    limit: Limit = PAGE_LENGTH,
) -> Response:
    """Newest first."""
    found = fleet.list_changes(
        schedule_id=schedule_id,
        server_id=server_id,
        cursor=cursor,
        limit=limit,
        show_env=show_env,
    )
    return listing((change._asdict() for change in found.items), found.next_cursor)


@router.post("/changes/{change_id}/revert", response_model=ChangeModel)
def revert_change(
    fleet: SignedIn, change_id: Number, force: bool = False, commit: Commit = False
) -> Response:
    """Needs `admin`. It answers with the change that was undone."""
    return json_answer(fleet.revert_change(change_id, force=force, commit=commit)._asdict())
