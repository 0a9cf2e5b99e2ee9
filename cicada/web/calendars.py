"""The pages of calendars and freezes, and what their buttons do."""

from fastapi import APIRouter, Request, Response

from cicada.core.errors import naming
from cicada.core.schedule.values import read_integer
from cicada.core.wording import named
from cicada.operations.fleet import Selector
from cicada.web.access import Form, SignedIn
from cicada.web.api.models import Number
from cicada.web.rendering import go_to, link, page

_FORM_KEYS = ("country", "subdivision", "market", "dates", "except", "weekend", "until")

router = APIRouter()


@router.get("/calendars")
def calendars(
    request: Request, fleet: SignedIn, name: str | None = None, year: Number | None = None
) -> Response:
    if name:
        return page(request, "calendar", details=fleet.show_calendar(name, year))
    return page(
        request, "calendars", calendars=fleet.list_calendars(), freezes=fleet.list_freezes()
    )


@router.post("/do/upsert_calendar")
def upsert_calendar(fleet: SignedIn, form: Form) -> Response:
    """Only what differs from the values that the form began with."""
    name = form.get("name", "").strip()
    given = {
        key: form[key]
        for key in _FORM_KEYS
        if key in form and form[key].split() != form.get(f"was_{key}", "").split()
    }
    if form.get("ics", "").strip() or form.get("clear_ics"):
        given["ics"] = form.get("ics", "")
    is_new = fleet.upsert_calendar(name, given)
    return go_to(link("/calendars", name=name), f"{'Created' if is_new else 'Updated'} {name}.")


@router.post("/do/delete_calendar")
def delete_calendar(fleet: SignedIn, name: str) -> Response:
    fleet.delete_calendar(name)
    return go_to("/calendars", f"Deleted {name}.")


@router.post("/do/create_freeze")
def create_freeze(fleet: SignedIn, form: Form) -> Response:
    def number(name: str) -> int | None:
        with naming(name):
            return read_integer(form[name]) if form.get(name, "").strip() else None

    tags = form.get("tag", "").strip()
    selector = Selector(
        form.get("schedule_id", "").split(),
        [tags] if tags else [],
        number("schedule_group_id"),
        number("server_id"),
        everything=bool(form.get("all")),
    )
    freeze, left_to_wise = fleet.create_freeze(
        selector,
        start=form.get("from", "").strip(),
        until=form.get("until", ""),
        reason=form.get("reason", ""),
        timezone=form.get("timezone", "").strip(),
    )
    notice = f"Made freeze {freeze.freeze_id}."
    if left_to_wise:
        notice += f" Wise's agent knows no freeze, and will go on starting {named(left_to_wise)}."
    return go_to("/calendars", notice, is_warning=bool(left_to_wise))


@router.post("/do/delete_freeze")
def delete_freeze(fleet: SignedIn, freeze_id: Number) -> Response:
    was_in_force = fleet.delete_freeze(freeze_id).is_in_force
    return go_to("/calendars", "The freeze has ended." if was_in_force else "The freeze is off.")
