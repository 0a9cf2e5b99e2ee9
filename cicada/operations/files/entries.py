"""From a schedule as a file has it to the edit that makes the database agree."""

from datetime import UTC

from cicada.core.errors import BadInputError
from cicada.core.schedule.fields import Schedule, default_of
from cicada.core.schedule.kinds import END, INSTANT, INTEGER, START, VARIABLES
from cicada.formats.yaml_schedules import Entry
from cicada.formats.yaml_values import FILE_FIELDS, written
from cicada.operations.schedules import edits
from cicada.operations.schedules.edits import FleetFacts, Given
from cicada.store.queries.edits import Edit

WordedDates = dict[str, list[str]]

# What a schedule has where neither its file nor the config says.
UNSAID = Schedule(is_enabled=1)

_DATES = [name for name, field in FILE_FIELDS.items() if field.kind in (START, END, INSTANT)]
_SECRETS = [name for name, field in FILE_FIELDS.items() if field.kind is VARIABLES]


def unsaid_for(task_type: object) -> Schedule:
    return UNSAID._replace(on_lost=default_of("on_lost", is_task=bool(task_type)))


class EntryEditor:
    """Turns each entry of a file into the edit that makes its schedule agree with it."""

    def __init__(self, setting: FleetFacts, defaults: Given) -> None:
        self._setting = setting
        self._defaults = {name: each for name, each in defaults.items() if name in FILE_FIELDS}

    def edit_for(
        self, entry: Entry, before: Schedule | None, worded: WordedDates
    ) -> tuple[Edit, WordedDates]:
        """The edit holds only what differs.

        A date in words, such as `tomorrow`, keeps the instant that it meant when first applied.
        """
        given = edits.over_defaults(entry.fields, self._defaults)
        given = dict(edits.in_callers_team(self._setting, given))
        words = {name: str(given[name]) for name in _DATES if _is_in_words(name, given.get(name))}
        for name, text in words.items():
            if name in worded and worded[name][0] == text:
                given[name] = worded[name][1]
        try:
            given = dict(self._setting.with_node_id(given))
            if before is None:
                fields = {"is_enabled": UNSAID.is_enabled, **given}
                edit = edits.creation(self._setting, entry.schedule_id, fields)
            else:
                edit = self._change(before, entry, given)
        except BadInputError as error:
            raise entry.fault(*error.parts, fields=error.fields) from None
        return edit, {name: [text, str(getattr(edit.after, name))] for name, text in words.items()}

    def _change(self, before: Schedule, entry: Entry, given: dict[str, object]) -> Edit:
        _require_team_named(before, given)
        for name in _SECRETS:
            if name not in entry.fields:
                given[name] = written(VARIABLES, getattr(before, name))
        is_pool = edits.has_pool(given)
        if is_pool or given.get("task_type") or edits.is_external(given):
            given.setdefault("server_id", "")
        elif "server_id" not in given:
            # The default node changes as a fleet grows, which is no reason to move a schedule.
            present = written(INTEGER, before.server_id)
            had_none = before.server_tags is not None or before.task_type or before.is_external
            team = given.get("team")
            given["server_id"] = edits.default_node(self._setting, team) if had_none else present
        differing = {}
        blank = unsaid_for(given.get("task_type"))
        for name, field in FILE_FIELDS.items():
            stored = getattr(before, name)
            if name not in given:
                if stored != (unsaid := getattr(blank, name)):
                    differing[name] = unsaid
            # A value that is spelled as an export would spell it counts as unchanged, even if
            # plain SQL stored it and Cicada would refuse it.
            elif not _is_alike(given[name], written(field.kind, stored)):
                differing[name] = given[name]
        if not differing:
            return Edit(before, before, {})
        if is_pool and differing.keys() & {"server_id", "server_tags"}:
            differing |= {name: given[name] for name in ("server_id", "server_tags")}
        if "task_type" in differing:
            differing["on_lost"] = given.get("on_lost", blank.on_lost)
        edit = edits.change(self._setting, before, differing)
        values = {name: new for name, new in edit.values.items() if new != getattr(before, name)}
        return edit._replace(values=values)


def _require_team_named(before: Schedule, given: Given) -> None:
    """With no team it would run as the fleet's jobs do, maybe as root, with the team's env."""
    if before.team and "team" not in given:
        raise BadInputError(
            f"it belongs to the team {before.team}. Add `team: {before.team}`, "
            "or `team: ''` to take it from them.",
            fields=["team"],
        )


def _is_alike(given: object, stored: object) -> bool:
    if given == stored:
        return True
    if isinstance(given, dict) and isinstance(stored, dict):
        return given == {name: str(value) for name, value in stored.items()}
    return isinstance(stored, int) and given == str(stored)


def _is_in_words(name: str, text: object) -> bool:
    if not text:
        return False
    try:
        FILE_FIELDS[name].kind.read(text, UTC, None)
    except BadInputError:
        return True
    return False
