"""The form that creates and edits a schedule. Its fields are the declared ones."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from hashlib import sha256
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from cicada.core.errors import BadInputError, CicadaError, ConflictError, StaleError
from cicada.core.messages import Switch
from cicada.core.schedule.fields import FIELDS, ONE_RUN_FIELDS, SETTABLE_FIELDS, Schedule
from cicada.core.schedule.kinds import COMMAND, FLAG, INPUT, VARIABLES
from cicada.core.schedule.traits import SECTIONS
from cicada.operations.fleet import Fleet
from cicada.web.access import Form, SignedIn
from cicada.web.pages import nodes_by_id
from cicada.web.rendering import as_text, go_to, page, schedule_link
from cicada.web.wording import EDITOR, PAGES

EDITABLE = [name for name in SETTABLE_FIELDS if name not in ONE_RUN_FIELDS]
_IN_FORM_ORDER = sorted(EDITABLE, key=lambda name: FIELDS[name].position)
# The first three begin open.
_SECTIONS = {
    title: [name for name in _IN_FORM_ORDER if FIELDS[name].section == title] for title in SECTIONS
}
_HINTS = {"env": "One NAME=VALUE a line. Leave *** to keep a value that is already stored."}
_LISTED_CONFLICTS = 10

router = APIRouter()


class Control(NamedTuple):
    """One field of the form, ready to be drawn."""

    name: str
    # flag, node, choice, lines or line.
    widget: str
    text: str
    hint: str
    choices: list[str]
    is_wrong: bool


class Draft(NamedTuple):
    """The schedule as the form found it."""

    # None for a new schedule.
    schedule_id: str | None
    version: int
    # What each field held before the person typed.
    texts: dict[str, str]


@router.get("/edit")
def edit_page(request: Request, fleet: SignedIn, schedule_id: str | None = None) -> Response:
    return _form_page(request, fleet, _draft(fleet, schedule_id), {})


@router.post("/edit")
def save(
    request: Request, fleet: SignedIn, form: Form, schedule_id: str | None = None, version: int = 0
) -> Response:
    """Only the fields that the person changed are set, so the rest stay as others left them."""
    typed = {
        name: form[name]
        for name in EDITABLE
        if name in form and _digest(form[name]) != form.get(f"was_{name}")
    }
    given = {name: _value_of(name, text) for name, text in typed.items()}
    new_id, commit = form.get("schedule_id", "").strip(), "commit" in form
    try:
        if schedule_id is None:
            given.setdefault("is_enabled", form.get("is_enabled", "0"))
            fleet.create_schedule(new_id, given, commit=commit)
        else:
            fleet.edit_schedule(schedule_id, given, version=version, commit=commit)
    except (BadInputError, ConflictError) as error:
        draft = _draft(fleet, schedule_id)
        return _form_page(request, fleet, draft, typed, error, version, new_id)
    return go_to(schedule_link(schedule_id or new_id), "Saved." if schedule_id else "Created.")


@router.post("/preview")
def preview(request: Request, fleet: SignedIn, form: Form) -> Response:
    try:
        found = fleet.preview_ticks(form)
    except BadInputError as error:
        return page(request, "preview", preview=None, error=PAGES.of(error.parts))
    return page(request, "preview", preview=found, error=None)


def _draft(fleet: Fleet, schedule_id: str | None) -> Draft:
    fleet.caller.require(Fleet.edit_schedule.role, "Editing a schedule")
    zone: tzinfo = UTC
    if schedule_id is None:
        version = 0
        values = Schedule(is_enabled=1)._asdict() | fleet.config.defaults
    else:
        version = fleet.schedule_version(schedule_id)
        summary = fleet.show_schedule(schedule_id).summary
        values, zone = summary.schedule._asdict(), summary.zone
    return Draft(schedule_id, version, {n: _text_of(n, values[n], zone) for n in EDITABLE})


def _form_page(
    request: Request,
    fleet: Fleet,
    draft: Draft,
    typed: Mapping[str, str],
    error: CicadaError | None = None,
    seen_version: int | None = None,
    new_id: str = "",
) -> Response:
    texts, wrong = draft.texts | dict(typed), error.fields if error else ()
    unseen = []
    if draft.schedule_id is not None and seen_version is not None:
        latest = fleet.list_changes(schedule_id=draft.schedule_id, limit=_LISTED_CONFLICTS).items
        unseen = [c for c in latest if c.change_id > seen_version and c.action != "requested"]
    return page(
        request,
        "editor",
        status=409 if isinstance(error, ConflictError) else 400 if error else 200,
        draft=draft,
        new_id=new_id,
        sections={
            title: [_control(name, texts[name], name in wrong) for name in names if name in texts]
            for title, names in _SECTIONS.items()
        },
        digests={name: _digest(text) for name, text in draft.texts.items()},
        nodes=nodes_by_id(fleet),
        error=EDITOR.of(error.parts) if error and not isinstance(error, StaleError) else "",
        offers_commit=bool(error and isinstance(error.remedy, Switch)),
        unseen=unseen,
    )


def _control(name: str, text: str, is_wrong: bool) -> Control:
    kind = FIELDS[name].kind
    choices = kind.name.split("|")
    if kind is FLAG:
        widget = "flag"
    elif name == "server_id":
        widget = "node"
    elif len(choices) > 1:
        widget = "choice"
    elif kind in (COMMAND, INPUT, VARIABLES) or kind.name == "JSON" or re.search("[\r\n]", text):
        widget = "lines"
    else:
        widget = "line"
    hint = _HINTS.get(name, FIELDS[name].meaning)
    return Control(name, widget, text, hint, list(dict.fromkeys([*choices, text])), is_wrong)


def _text_of(name: str, value: object, zone: tzinfo) -> str:
    kind = FIELDS[name].kind
    if isinstance(value, datetime):
        return value.astimezone(zone).isoformat(" ")
    if kind is FLAG:
        return "0" if str(value).lower() in ("0", "false", "no") else "1"
    if kind is VARIABLES and isinstance(value, dict):
        return "\n".join(f"{variable}={text}" for variable, text in value.items())
    if kind.name == "JSON" and value is not None:
        return json.dumps(value, indent=2, ensure_ascii=False)
    return as_text(value)


def _value_of(name: str, text: str) -> object:
    if FIELDS[name].kind is VARIABLES:
        return [line for line in text.split("\n") if line.strip()]
    return text


def _digest(text: str) -> str:
    """A browser changes line endings, which is no edit."""
    return sha256(re.sub("\r\n?", "\n", text).encode()).hexdigest()[:16]
