"""A schedule's fields, declared once. Flags, JSON, validation and the reference come from here."""

from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from typing import Annotated, Any, NamedTuple

from cicada.core.errors import BadInputError, InvalidScheduleError
from cicada.core.schedule.kinds import (
    COMMAND,
    DATA,
    DESCRIPTION,
    DURATION,
    END,
    FLAG,
    ID,
    INPUT,
    INSTANT,
    INTEGER,
    LIMIT,
    MASK,
    NAMES,
    PATH,
    START,
    TALLY,
    TYPE,
    VARIABLES,
    WORD,
    ZONE,
    Kind,
    choice,
)

HIDDEN = "***"


class Field(NamedTuple):
    kind: Kind
    meaning: str
    # Whether an empty value clears it.
    is_optional: bool = True
    # Whether `upsert_schedule` has a flag for it.
    is_settable: bool = True


def _needed(kind: Kind, meaning: str) -> Field:
    return Field(kind, meaning, is_optional=False)


def _derived(kind: Kind, meaning: str) -> Field:
    return Field(kind, meaning, is_settable=False)


class Schedule(NamedTuple):
    auto_update_time: Annotated[datetime | None, _derived(START, "When the row last changed.")] = (
        None
    )
    schedule_id: Annotated[str, _needed(ID, "Its name, without spaces.")] = ""
    schedule_description: Annotated[str | None, Field(DESCRIPTION, "For people.")] = None
    server_id: Annotated[
        int | None,
        _needed(INTEGER, "Its node. Default: the enabled server with the highest id."),
    ] = None
    schedule_order: Annotated[int, _needed(INTEGER, "Lower ones start first.")] = 1
    is_async: Annotated[
        int, _needed(FLAG, "1: start at once. 0: one at a time, with the others due then.")
    ] = 1
    is_enabled: Annotated[int, _needed(FLAG, "Whether its ticks run.")] = 0
    adhoc_execute: Annotated[
        int, _needed(FLAG, "Run once at the next pass, even if disabled. Resets itself.")
    ] = 0
    is_running: Annotated[int, _derived(FLAG, "Whether a run is going.")] = 0
    abort_running: Annotated[int, _needed(FLAG, "Stop the run that is going. Resets itself.")] = 0
    interval_mask: Annotated[
        str | None, Field(MASK, "When it is due: cron fields, an interval or plain English.")
    ] = None
    smart_interval_mask: Annotated[
        str | None, _derived(MASK, "If set, in place of interval_mask.")
    ] = None
    first_run_date: Annotated[datetime | None, Field(START, "No tick before this.")] = None
    last_run_date: Annotated[
        datetime | None, Field(END, "No tick after this. A bare date includes that day.")
    ] = None
    exec_command: Annotated[str, Field(COMMAND, "The program to run.")] = ""
    parameters: Annotated[str | None, Field(COMMAND, "Its arguments.")] = None
    adhoc_parameters: Annotated[
        str | None, Field(COMMAND, "In place of parameters for the next run. Resets itself.")
    ] = None
    schedule_group_id: Annotated[int | None, Field(INTEGER, "For grouping schedules.")] = None
    timezone: Annotated[
        str | None, Field(ZONE, "The zone of its mask and dates. Default: its node's.")
    ] = None
    delay: Annotated[timedelta, Field(DURATION, "Start this long after the tick.")] = timedelta(0)
    first_run_at: Annotated[
        datetime | None, Field(INSTANT, "When the first tick starts, in place of tick plus delay.")
    ] = None
    catch_up: Annotated[str, Field(choice("skip", "latest", "all"), "Which late ticks run.")] = (
        "skip"
    )
    overlap: Annotated[
        str,
        Field(
            choice("skip", "queue", "replace", "allow"),
            "What a tick does if the last run is going.",
        ),
    ] = "skip"
    timeout: Annotated[timedelta | None, Field(LIMIT, "Stop a run that takes longer.")] = None
    retries: Annotated[int, Field(TALLY, "More attempts after a failure or a timeout.")] = 0
    retry_wait: Annotated[timedelta, Field(DURATION, "The wait before each.")] = timedelta(
        minutes=5
    )
    run_after: Annotated[
        tuple[str, ...] | None,
        Field(NAMES, "In place of a mask: run when these schedules have succeeded."),
    ] = None
    shell: Annotated[
        str | None, Field(WORD, "Give the command line to this shell, such as /bin/sh.")
    ] = None
    env: Annotated[
        dict[str, str] | None, Field(VARIABLES, "Its variables. Repeat the flag for each.")
    ] = None
    env_file: Annotated[
        str | None, Field(PATH, "A file of variables on the node, read at each start.")
    ] = None
    working_dir: Annotated[str | None, Field(PATH, "The folder to start in.")] = None
    run_as: Annotated[str | None, Field(WORD, "The Unix user to run as.")] = None
    stdin: Annotated[str | None, Field(INPUT, "Its standard input.")] = None
    tags: Annotated[tuple[str, ...] | None, Field(NAMES, "For selecting schedules.")] = None
    paused_at: Annotated[datetime | None, _derived(INSTANT, "When it was paused.")] = None
    paused_until: Annotated[
        datetime | None, _derived(INSTANT, "When the pause ends by itself.")
    ] = None
    paused_by: Annotated[str | None, _derived(DESCRIPTION, "Who paused it.")] = None
    pause_reason: Annotated[str | None, _derived(DESCRIPTION, "Why.")] = None
    server_tags: Annotated[
        tuple[str, ...] | None,
        Field(NAMES, "In place of server_id: the pool of nodes that have all these tags."),
    ] = None
    run_on: Annotated[str, Field(choice("any", "all"), "One node of the pool, or each.")] = "any"
    on_lost: Annotated[
        str,
        Field(
            choice("report", "rerun"),
            "What happens to a run whose node falls silent. A task's default is rerun.",
        ),
    ] = "report"
    run_offline: Annotated[int, Field(FLAG, "Keep starting it while the database is away.")] = 0
    task_type: Annotated[
        str | None, Field(TYPE, "In place of exec_command: a task for a Python worker.")
    ] = None
    data: Annotated[Any, Field(DATA, "What its task is given.")] = None

    @property
    def mask(self) -> str:
        return self.smart_interval_mask or self.interval_mask or "@manual"

    def zone_name(self, server_zone: str | None) -> str | None:
        """A pool has no one zone of its own, so there the default is UTC."""
        return self.timezone or (None if self.server_tags else server_zone)

    def is_paused(self, now: datetime) -> bool:
        has_begun = self.paused_at is not None and self.paused_at <= now
        return has_begun and (self.paused_until is None or now < self.paused_until)

    def with_env_hidden(self) -> "Schedule":
        if self.env is None:
            return self
        names = self.env if isinstance(self.env, dict) else [HIDDEN]
        return self._replace(env={name.partition("=")[0]: HIDDEN for name in names})

    @property
    def line(self) -> str:
        """The command line of its next run."""
        if self.task_type:
            return f"task {self.task_type}"
        parameters = self.parameters if self.adhoc_parameters is None else self.adhoc_parameters
        return f"{self.exec_command} {parameters}" if parameters else self.exec_command


FIELDS: dict[str, Field] = {
    name: annotation.__metadata__[0] for name, annotation in Schedule.__annotations__.items()
}
# All that a person may give besides the id.
SETTABLE_FIELDS = {
    name: field for name, field in FIELDS.items() if field.is_settable and name != "schedule_id"
}
_LOADERS = {name: field.kind.load for name, field in FIELDS.items() if field.kind.load}


# What concerns a process or a node, and so means nothing for a task.
COMMAND_FIELDS = (
    *("exec_command", "parameters", "adhoc_parameters", "server_id", "server_tags", "run_on"),
    *("run_offline", "is_async", "shell", "env", "env_file", "working_dir", "run_as", "stdin"),
)


def default_of(name: str, is_task: bool) -> Any:
    return "rerun" if is_task and name == "on_lost" else Schedule._field_defaults[name]


def load_schedule(row: Mapping[str, Any]) -> Schedule:
    """From the database's JSON. Columns that a later release has added are passed over."""
    values = {name: value for name, value in row.items() if value is not None and name in FIELDS}
    for name in _LOADERS.keys() & values.keys():
        values[name] = _LOADERS[name](values[name])
    return Schedule(**values)


def read_field(name: str, value: object, zone: tzinfo, now: datetime | None = None) -> Any:
    """A value that a person gave for a field. An empty one gives the field's default."""
    field = FIELDS.get(name)
    if field is None or not field.is_settable:
        raise InvalidScheduleError(f"{name} is not a field that can be set.")
    try:
        if value is not None and value != "":
            return field.kind.read(value, zone, now)
        if not field.is_optional:
            raise BadInputError("it can't be empty.")
    except BadInputError as error:
        raise InvalidScheduleError(f"{name}: {error}") from None
    return Schedule._field_defaults[name]
