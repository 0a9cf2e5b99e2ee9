"""The form that creates and edits a schedule. Its fields are the declared ones."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from hashlib import sha256
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from cicada.core.errors import BadInputError, CicadaError
from cicada.core.schedule.fields import FIELDS, ONE_RUN_FIELDS, SETTABLE_FIELDS, Schedule
from cicada.core.schedule.kinds import COMMAND, FLAG, INPUT, VARIABLES
from cicada.core.schedule.traits import SECTIONS
from cicada.operations.access.delegated import Delegate, StaleError
from cicada.operations.schedules import changes, reports
from cicada.operations.schedules.changes import ConflictError
from cicada.operations.schedules.preview import preview_ticks
from cicada.web.access import Form, User
from cicada.web.pages import nodes_by_id
from cicada.web.rendering import as_text, go_to, page, schedule_link

EDITABLE = [name for name in SETTABLE_FIELDS if name not in ONE_RUN_FIELDS]
_IN_FORM_ORDER = sorted(EDITABLE, key=lambda name: FIELDS[name].position)
# The first three begin open.
_SECTIONS = {
    title: [name for name in _IN_FORM_ORDER if FIELDS[name].section == title] for title in SECTIONS
}
_HINTS = {"env": "One NAME=VALUE a line. *** keeps the value that a name has."}
_LISTED_CONFLICTS = 10

router = APIRouter()


class Control(NamedTuple):
    name: str
    # flag, node, choice, lines or line.
    widget: str
    text: str
    hint: str
    choices: list[str]
    is_wrong: bool


class Draft(NamedTuple):
    # None for a new schedule.
    schedule_id: str | None
    version: int
    # What each field held before the person typed.
    texts: dict[str, str]


@router.get("/edit")
def edit_page(request: Request, user: User, schedule_id: str | None = None) -> Response:
    return _form_page(request, user, _draft(request, user, schedule_id), {})


@router.post("/edit")
def save(
    request: Request, user: User, form: Form, schedule_id: str | None = None, version: int = 0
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
            user.create(new_id, given, request.app.state.config.defaults, commit)
        else:
            user.edit(schedule_id, given, version, commit)
    except (BadInputError, ConflictError) as error:
        draft = _draft(request, user, schedule_id)
        return _form_page(request, user, draft, typed, error, version, new_id)
    return go_to(schedule_link(schedule_id or new_id), "Saved." if schedule_id else "Created.")


@router.post("/preview")
def preview(request: Request, user: User, form: Form) -> Response:
    try:
        found = preview_ticks(user.database, form)
    except BadInputError as error:
        return page(request, "preview", preview=None, error=error)
    return page(request, "preview", preview=found, error=None)


def _draft(request: Request, user: Delegate, schedule_id: str | None) -> Draft:
    user.caller.require("admin", "Editing a schedule")
    zone: tzinfo = UTC
    if schedule_id is None:
        version = 0
        values = Schedule(is_enabled=1)._asdict() | request.app.state.config.defaults
    else:
        version = user.version_of(schedule_id)
        summary = reports.schedule_details(user.database, schedule_id).summary
        values, zone = summary.schedule._asdict(), summary.zone
    return Draft(schedule_id, version, {n: _text_of(n, values[n], zone) for n in EDITABLE})


def _form_page(
    request: Request,
    user: Delegate,
    draft: Draft,
    typed: Mapping[str, str],
    error: CicadaError | None = None,
    seen_version: int | None = None,
    new_id: str = "",
) -> Response:
    texts, message = draft.texts | dict(typed), str(error or "")
    unseen = []
    if draft.schedule_id is not None and seen_version is not None:
        latest = changes.list_changes(
            user.database, schedule_id=draft.schedule_id, limit=_LISTED_CONFLICTS
        )
        unseen = [c for c in latest if c.change_id > seen_version and c.action != "requested"]
    return page(
        request,
        "editor",
        status=409 if isinstance(error, ConflictError) else 400 if error else 200,
        draft=draft,
        new_id=new_id,
        sections={
            title: [_control(name, texts[name], message) for name in names if name in texts]
            for title, names in _SECTIONS.items()
        },
        digests={name: _digest(text) for name, text in draft.texts.items()},
        nodes=nodes_by_id(user.database),
        error="" if isinstance(error, StaleError) else message,
        unseen=unseen,
    )


def _control(name: str, text: str, error: str) -> Control:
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
    is_wrong = bool(re.search(rf"\b{name}:", error))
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
