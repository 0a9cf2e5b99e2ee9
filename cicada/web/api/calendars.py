"""Calendars and freezes."""

from fastapi import APIRouter, Response

from cicada.operations.fleet import (
    PAGE_LENGTH,
    Selector,
)
from cicada.web.access import SignedIn
from cicada.web.api.common import Limit, json_answer, listing
from cicada.web.api.models import (
    CalendarBody,
    CalendarModel,
    FreezeBody,
    FreezeModel,
    Listing,
    MadeFreeze,
    Number,
    OneCalendar,
)
from cicada.web.node_arguments import node_id

router = APIRouter()


@router.get("/calendars", response_model=Listing[CalendarModel])
def list_calendars(fleet: SignedIn, cursor: str = "", limit: Limit = PAGE_LENGTH) -> Response:
    """In the order of their names."""
    found = [each for each in fleet.list_calendars() if each.name > cursor]
    next_cursor = found[limit - 1].name if len(found) > limit else None
    return listing((each.as_row() for each in found[:limit]), next_cursor)


@router.get("/calendars/{name}", response_model=OneCalendar)
def show_calendar(fleet: SignedIn, name: str, year: Number | None = None) -> Response:
    """With the holidays of that year, or else of the coming 12 months."""
    return json_answer(fleet.show_calendar(name, year).as_row())


@router.put("/calendars/{name}", response_model=OneCalendar)
def upsert_calendar(fleet: SignedIn, name: str, body: CalendarBody) -> Response:
    """Needs `admin`. It sets what is given, and null clears. It answers 201 if it is new."""
    is_new = fleet.upsert_calendar(name, body.model_dump(exclude_unset=True, by_alias=True))
    return json_answer(fleet.show_calendar(name).as_row(), 201 if is_new else 200)


@router.delete("/calendars/{name}", status_code=204)
def delete_calendar(fleet: SignedIn, name: str, if_exists: bool = False) -> None:
    """Needs `admin`. It is refused while a schedule has the calendar."""
    fleet.delete_calendar(name, if_exists=if_exists)


@router.get("/freezes", response_model=Listing[FreezeModel])
def list_freezes(
    fleet: SignedIn, schedule_id: str | None = None, cursor: Number = 0, limit: Limit = PAGE_LENGTH
) -> Response:
    """Those that are in force or to come, earliest first."""
    found = fleet.list_freezes(schedule_id)[cursor:]
    next_cursor = str(cursor + limit) if len(found) > limit else None
    return listing((each._asdict() for each in found[:limit]), next_cursor)


@router.post("/freezes", response_model=MadeFreeze, status_code=201)
def create_freeze(fleet: SignedIn, body: FreezeBody) -> Response:
    """Needs `operator`. It covers the schedules that match all that is given."""
    ids, tags = ([each] if isinstance(each, str) else each for each in (body.schedule_id, body.tag))
    selector = Selector(
        ids, tags, body.schedule_group_id, node_id(fleet, body.server_id), body.everything
    )
    freeze, left_to_wise = fleet.create_freeze(
        selector, start=body.start, until=body.until, reason=body.reason, timezone=body.timezone
    )
    return json_answer(freeze._asdict() | {"left_to_wise": left_to_wise}, 201)


@router.delete("/freezes/{freeze_id}", status_code=204)
def delete_freeze(fleet: SignedIn, freeze_id: Number) -> None:
    """Needs `operator`. It ends now, and the ticks that it has covered are not caught up."""
    fleet.delete_freeze(freeze_id)
