"""The first page."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from cicada.operations.browsing import next_up
from cicada.operations.health.activity import fleet_activity
from cicada.operations.health.alerts import channel_problems, list_mutes
from cicada.operations.health.status import fleet_status
from cicada.web.access import User
from cicada.web.rendering import page
from cicada.web.timeline import axis_of, drawn_lanes

LISTED = 6
Hours = Annotated[int, Query(ge=1, le=12)]

router = APIRouter()


@router.get("/")
def overview(request: Request, user: User, hours: Hours = 1) -> Response:
    fleet = fleet_status(user.database, LISTED)
    broken = channel_problems(request.app.state.config, user.database)
    return page(
        request,
        "overview",
        fleet=fleet,
        hours=hours,
        # Without the causes, which are in the endpoints' own words.
        broken_channels=sorted({each.channel for each in broken}),
        mutes=list_mutes(user.database),
        silent=[each for each in fleet.servers if each.is_enabled == 1 and each.is_silent],
        nodes={each.server_id: each for each in fleet.servers},
        next_up=next_up(user.database, LISTED),
    )


@router.get("/timeline")
def timeline(request: Request, user: User, hours: Hours = 1) -> Response:
    """Part of the overview, fetched apart so that what needs attention never waits for it."""
    expected = request.app.state.forecaster.expected()
    activity = fleet_activity(user.database, expected, hours * 60)
    lanes, axis = drawn_lanes(activity), axis_of(activity, hours * 60)
    return page(request, "timeline", lanes=lanes, axis=axis, is_pending=expected is None)
