"""The rules for making or changing a schedule, whether it comes alone or in a batch."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

from cicada.core.errors import BadInputError, InvalidScheduleError, NotFoundError
from cicada.core.masks.doubts import refuse_doubtful
from cicada.core.messages import Argument, AtShell, Command, Label, Part
from cicada.core.node_names import NodeNames
from cicada.core.schedule.fields import (
    COMMAND_FIELDS,
    HIDDEN,
    SETTABLE_FIELDS,
    STARTING_FIELDS,
    Schedule,
    default_of,
    read_field,
)
from cicada.core.schedule.shell_syntax import new_shell_needs
from cicada.core.schedule.validation import problems_of
from cicada.core.schedule.values import is_node_name
from cicada.core.time.zones import zone_of
from cicada.operations.nodes.servers import no_such_server
from cicada.operations.schedules.named_calendars import Calendars, check_calendar
from cicada.store.connection.database import Database
from cicada.store.queries import calendars, runs, servers
from cicada.store.queries.edits import Edit, may_read_env
from cicada.store.queries.servers import Server

Given = Mapping[str, object]

_NEEDED_FOR = {
    "interval_mask": "when it runs, such as 'every day at 2am' or '@manual'",
    "exec_command": "the program to run",
}
_WAYS_TO_BE_DUE = frozenset({"interval_mask", "run_after"})
_WAYS_TO_NAME_A_TARGET = frozenset({"server_id", "server_tags"})


class RefusedScheduleError(InvalidScheduleError):
    """Says which schedule of a batch is at fault."""

    def __init__(self, schedule_id: str, *message: Part, fields: Iterable[str] = ()) -> None:
        super().__init__(*message, fields=fields)
        self.schedule_id = schedule_id


class FleetFacts(NamedTuple):
    """What the rules need to know of a fleet, read once for a batch."""

    now: datetime
    # None where there is no database to ask, and so any node will do.
    nodes: Mapping[int, Server] | None = None
    default_server_id: int | None = 0
    # If not, each stored value of `env` reads as HIDDEN.
    may_read_env: bool = True
    # The team that the caller is confined to.
    team: str | None = None
    calendars: Calendars = None
    names: NodeNames | None = None

    def with_node_id(self, given: Given) -> Given:
        """The same fields, with its id in place of a node's name."""
        if not is_node_name(name := given.get("server_id")):
            return given
        try:
            found = self.names.id_of(str(name)) if self.names else self.default_server_id
        except NotFoundError as error:
            raise BadInputError(Label("server_id", is_field=True), *error.parts) from None
        return {**given, "server_id": found}

    def zone_of_node(self, server_id: int | None) -> str | None:
        if server_id is None or self.nodes is None:
            return None
        if server_id not in self.nodes:
            raise BadInputError(Label("server_id", is_field=True), *no_such_server(server_id).parts)
        return self.nodes[server_id].timezone


def read_setting(database: Database) -> FleetFacts:
    nodes = {node.server_id: node for node in servers.list_servers(database)}
    default_server_id = servers.default_server_id(database)
    return FleetFacts(
        runs.clock(database),
        nodes,
        default_server_id,
        may_read_env(database),
        database.team,
        calendars.packed(database),
        NodeNames(nodes.values),
    )


@contextmanager
def blaming(schedule_id: str) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise RefusedScheduleError(schedule_id, *error.parts, fields=error.fields) from None


def over_defaults(given: Given, defaults: Given) -> dict[str, object]:
    # A default must not clash with a field that was given in its place. A step may have a mask, but
    # that changes which runs it reads, so it has one only if both fields are given.
    pairs = (_WAYS_TO_BE_DUE, _WAYS_TO_NAME_A_TARGET)
    displaced = {name for pair in pairs if any(map(given.get, pair)) for name in pair}
    displaced |= {*COMMAND_FIELDS, "on_lost"} if given.get("task_type") else set()
    displaced |= {"task_type", "data", "is_external"} if given.get("exec_command") else set()
    displaced |= {*STARTING_FIELDS} if is_external(given) else {"grace"}
    mask = str(given.get("interval_mask") or "").strip().lower()
    if mask == "@reboot" or (given.get("run_after") and mask in ("", "@manual")):
        displaced |= {"calendar", "on_holiday"}
    return {name: value for name, value in defaults.items() if name not in displaced} | dict(given)


def creation(setting: FleetFacts, schedule_id: str, given: Given) -> Edit:
    read_field("schedule_id", schedule_id, UTC)
    if any(character.isspace() for character in schedule_id):
        raise InvalidScheduleError(
            Label("schedule_id", is_field=True), f"{schedule_id!r} has a space. Use - or _ instead."
        )
    is_command = not (given.get("task_type") or is_external(given))
    needed = ["interval_mask"] * ("run_after" not in given) + ["exec_command"] * is_command
    if missing := [name for name in needed if name not in given]:
        for name in sorted(given.keys() - SETTABLE_FIELDS.keys(), key=str):
            read_field(name, None, UTC)  # It raises. A wrong name is the likelier cause.
        needs = " and ".join(f"{name} ({_NEEDED_FOR[name]})" for name in missing)
        # With neither, the caller may have meant a schedule that exists.
        doubt = " If you meant to change one, check its id." * bool(given and len(missing) > 1)
        raise InvalidScheduleError(f"A new schedule needs {needs}.{doubt}", fields=missing)
    given = in_callers_team(setting, given)
    if is_command and not ("server_id" in given or has_pool(given)):
        given = {**given, "server_id": default_node(setting, given.get("team"))}
    return _checked(setting, Schedule(schedule_id=schedule_id), given, is_new=True)


def change(setting: FleetFacts, before: Schedule, given: Given) -> Edit:
    if "team" in given:
        given = in_callers_team(setting, given)
    had_no_node = before.task_type or before.is_external
    is_becoming_command = had_no_node and not _has_no_node(before, given)
    if is_becoming_command and not (before.server_id or given.get("server_id") or has_pool(given)):
        given = {**given, "server_id": default_node(setting, given.get("team", before.team))}
    return _checked(setting, before, given, is_new=False)


def in_callers_team(setting: FleetFacts, given: Given) -> Given:
    """A team's caller can't make a schedule that has no team, so for it, none means its own."""
    return {**given, "team": setting.team} if setting.team and not given.get("team") else given


def default_node(setting: FleetFacts, given_team: object) -> int:
    if (team := read_field("team", given_team, UTC)) and setting.nodes is not None:
        nodes = [
            each for each in setting.nodes.values() if each.admits(team) and not each.is_ephemeral
        ]
        if enabled := [each.server_id for each in nodes if each.is_enabled == 1]:
            return max(enabled)
        raise InvalidScheduleError(
            Label("team", is_field=True),
            f"no enabled server admits a team named {team!r}. See: ",
            Command("list_teams"),
        )
    if setting.default_server_id is None:
        if any(each.is_ephemeral for each in (setting.nodes or {}).values()):
            raise InvalidScheduleError(
                "An ephemeral node is never the default. Name a pool with ",
                Argument("server_tags"),
                ".",
            )
        raise InvalidScheduleError(
            "There is no enabled server to put it on.",
            AtShell(" Run: ", Command("register_server")),
        )
    return setting.default_server_id


def has_pool(given: Given) -> bool:
    return "server_tags" in given and bool(read_field("server_tags", given["server_tags"], UTC))


def is_external(given: Given, unless_given: int = 0) -> bool:
    return bool(read_field("is_external", given.get("is_external", unless_given), UTC))


def _has_no_node(before: Schedule, given: Given) -> bool:
    # Plain SQL may have stored a flag that can't be read.
    was_external = int(before.is_external != 0)
    return bool(given.get("task_type", before.task_type)) or is_external(given, was_external)


def _checked(setting: FleetFacts, before: Schedule, given: Given, *, is_new: bool) -> Edit:
    given, server_id = setting.with_node_id(given), before.server_id
    if _has_no_node(before, given) and not given.get("server_id"):
        given = {name: value for name, value in given.items() if name != "server_id"}
        server_id = None
    if pool := has_pool(given):
        if given.get("server_id") not in (None, ""):
            raise InvalidScheduleError(
                "Give either server_id or server_tags, not both.",
                fields=["server_id", "server_tags"],
            )
        given = {name: value for name, value in given.items() if name != "server_id"}
        server_id = None
    elif "server_id" in given:
        server_id = read_field("server_id", given["server_id"], UTC)
    server_zone = setting.zone_of_node(server_id)
    zone = _zone_after(before, given, server_zone)
    values = {name: read_field(name, value, zone, setting.now) for name, value in given.items()}
    if pool or "server_id" in values:
        values = dict.fromkeys(_WAYS_TO_NAME_A_TARGET) | values
    values = _with_hidden_values_kept(setting, before, _fitted_to_kind(before, given, values))
    after = before._replace(**values)
    problems = problems_of(after, server_zone)
    for name in () if after.is_external else ("grace", "ping_key"):
        if getattr(after, name) not in (getattr(before, name), default_of(name, is_task=False)):
            problems[name] = f"{name}: it needs is_external=1."
    if problems and not is_new:
        # A row that SQL broke can still be disabled, aborted, or mended one field at a time.
        known = problems_of(before, server_zone).keys() - values.keys()
        problems = {name: message for name, message in problems.items() if name not in known}
    if problems := problems or new_shell_needs(before, after):
        raise InvalidScheduleError(" ".join(problems.values()), fields=problems)
    # With no database, there is no telling whether the mask is the one that is stored.
    if setting.nodes is not None and after.interval_mask != before.interval_mask:
        _check_new_mask(after.interval_mask or "@manual")
    if after.needs_calendar and not problems_of(after, server_zone):
        check_calendar(before, after, setting.calendars, server_zone, setting.now)
    return Edit(None if is_new else before, after._replace(ping_key=None), values)


def _check_new_mask(mask: str) -> None:
    try:
        refuse_doubtful(mask)
    except InvalidScheduleError as doubt:
        raise InvalidScheduleError(Label("interval_mask", is_field=True), *doubt.parts) from None


def _with_hidden_values_kept(
    setting: FleetFacts, before: Schedule, values: dict[str, Any]
) -> dict[str, Any]:
    """Whoever sends back what they were shown must not turn a secret into its placeholder."""
    variables = values.get("env") or {}
    hidden = [name for name, value in variables.items() if value == HIDDEN]
    if not hidden or setting.nodes is None:
        return values
    stored = before.env if isinstance(before.env, dict) else {}
    for name in hidden:
        if name not in stored:
            raise InvalidScheduleError(
                Label("env", is_field=True),
                f"{HIDDEN} stands for a value that is already stored, but nothing is stored for "
                f"{name}. Give its real value.",
            )
    variables = variables | {name: stored[name] for name in hidden}
    if variables == stored:
        return {name: value for name, value in values.items() if name != "env"}
    if not setting.may_read_env:
        raise InvalidScheduleError(
            Label("env", is_field=True),
            f"this database role may not read the stored values that {HIDDEN} stands for. "
            "Give every value, or use a role that may.",
        )
    return values | {"env": variables}


def _fitted_to_kind(before: Schedule, given: Given, values: dict[str, Any]) -> dict[str, Any]:
    """A command that becomes a task loses its program and its node or pool.

    A task that becomes a command loses its data. A job that goes elsewhere loses all of those.
    """
    goes_elsewhere = values.get("is_external") and not before.is_external
    if goes_elsewhere and before.task_type:
        values = {"task_type": None} | values
    is_task = bool(values.get("task_type", before.task_type))
    shed: dict[str, Any] = {}
    if (is_task and (before.server_id or not before.task_type)) or (
        goes_elsewhere and not before.task_type
    ):
        shed = {"exec_command": "", "parameters": None, "server_id": None, "server_tags": None}
    elif before.task_type and not is_task:
        shed = {"data": None}
    if (is_task != bool(before.task_type) or "on_lost" in given) and not given.get("on_lost"):
        values = values | {"on_lost": default_of("on_lost", is_task)}
    return shed | values


def _zone_after(before: Schedule, given: Given, server_zone: str | None) -> tzinfo:
    # A bad zone is reported as a field's problem, and must not bar the edit that mends it.
    with suppress(BadInputError):
        own = read_field("timezone", given.get("timezone", before.timezone), UTC)
        return zone_of(own or server_zone)
    return UTC
