"""Teams."""

from fastapi import APIRouter, Response

from cicada.web.access import SignedIn
from cicada.web.api.common import json_answer, listing
from cicada.web.api.models import (
    Listing,
    TeamBody,
    TeamModel,
)

router = APIRouter()


@router.get("/teams", response_model=Listing[TeamModel])
def list_teams(fleet: SignedIn) -> Response:
    """In the order of their names."""
    return listing((each._asdict() for each in fleet.list_teams()), None)


@router.get("/teams/{name}", response_model=TeamModel)
def get_team(fleet: SignedIn, name: str) -> Response:
    """With the nodes that admit it."""
    return json_answer(fleet.get_team(name)._asdict())


@router.put("/teams/{name}", response_model=TeamModel)
def upsert_team(fleet: SignedIn, name: str, body: TeamBody | None = None) -> Response:
    """Needs `admin` in the whole fleet. It answers 201 if the team is new."""
    is_new = fleet.upsert_team(name, body.description if body else None)
    return json_answer(fleet.get_team(name)._asdict(), 201 if is_new else 200)


@router.delete("/teams/{name}", status_code=204)
def delete_team(fleet: SignedIn, name: str, if_exists: bool = False) -> None:
    """Needs `admin` in the whole fleet. It is refused while the team has schedules or nodes."""
    fleet.delete_team(name, if_exists=if_exists)
