"""All the API's routes, and its description."""

from fastapi import APIRouter, Request, Response

from cicada.web.api import calendars, changes, limits, nodes, runs, schedules, teams, troubles
from cicada.web.api.common import json_answer
from cicada.web.api.models import Error

SUBJECTS = (schedules, troubles, runs, nodes, limits, teams, calendars, changes)

router = APIRouter(prefix="/api/v1", responses={"4XX": {"model": Error}})
for subject in SUBJECTS:
    router.include_router(subject.router)


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> Response:
    return json_answer(request.app.openapi())
