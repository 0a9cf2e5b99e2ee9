"""How a change reads in a list, on the command line and on the pages."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from cicada.core.schedule.fields import FIELDS, HIDDEN, fields_with
from cicada.core.schedule.traits import STATUS
from cicada.store.field_sql import defaults_in_history
from cicada.store.queries.changes import Change

_DEFAULTS = defaults_in_history()
_UNREMARKABLE = set(fields_with(STATUS))
_PAUSE_FIELDS = {"paused_at", "paused_until", "paused_by", "pause_reason"}
_REQUESTS = {"abort_running": "an abort of what is running", "adhoc_execute": "one run"}


class Difference(NamedTuple):
    """One column that a change touched, or one variable of `env`."""

    name: str
    before: object
    after: object


def subject_of(change: Change, name_of_node: Callable[[int | None], str] = str) -> str:
    if change.schedule_id is not None:
        return change.schedule_id
    return change.subject or f"server {name_of_node(change.server_id)}"


def story_of(change: Change) -> list[str | datetime]:
    """A sentence for a pause, resume, restore or request. Front ends write times their own way."""
    before, after = change.before or {}, change.after or {}
    parts: list[str | datetime]
    match change.deed:
        case "restored":
            return ["As it was when it was deleted"]
        case "requested":
            asked = [words for name, words in _REQUESTS.items() if after.get(name)]
            return [" and ".join(asked).capitalize()] if asked else []
        case "resumed":
            by = f" by {before['paused_by']}" if before.get("paused_by") else ""
            parts = [f"Had been paused{by} since ", _instant(before["paused_at"])]
            reason = before.get("pause_reason")
        case "paused" if after.keys() & {"paused_at", "paused_until"}:
            until = after.get("paused_until")
            parts = ["Until ", _instant(until) if until else "resumed"]
            reason = after.get("pause_reason")
        case "paused":
            parts, reason = ["For as long as before"], after.get("pause_reason")
        case _:
            return []
    return [*parts, f": {reason}"] if reason else parts


def differences_of(change: Change) -> list[Difference]:
    """All that its story leaves out. Of a whole row that came or went, what is not a default."""
    if change.deed == "restored":
        return []
    before, after = change.before or {}, change.after or {}
    names = (before.keys() | after.keys()) - _UNREMARKABLE
    if change.subject:
        names = {name for name in names if before.get(name) != after.get(name)}
    elif before and after:
        names -= _PAUSE_FIELDS | _REQUESTS.keys()
    else:
        row, is_schedule = before or after, change.server_id is None
        defaults = _DEFAULTS if is_schedule else {"tags": []}
        names = {name for name in names if row[name] != defaults.get(name)}
        names.discard("schedule_id" if is_schedule else "server_id")
    differences = []
    for name in [name for name in FIELDS if name in names] + sorted(names - FIELDS.keys()):
        if name == "env" and change.changed_variables:
            differences += [_of_variable(change, each) for each in change.changed_variables]
        else:
            differences.append(Difference(name, before.get(name), after.get(name)))
    return differences


def _of_variable(change: Change, name: str) -> Difference:
    envs = ((columns or {}).get("env") for columns in (change.before, change.after))
    before, after = (env.get(name) if isinstance(env, dict) else None for env in envs)
    if before == after == HIDDEN:
        before, after = "(old value)", "(new value)"
    return Difference(f"env.{name}", before, after)


def _instant(text: str) -> str | datetime:
    """SQL can write instants that Python can't hold, such as 'infinity'."""
    with suppress(ValueError):
        if 1 < (instant := datetime.fromisoformat(text)).year < 9999:
            return instant
    return text
