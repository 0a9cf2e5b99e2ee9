"""A schedule's fields, declared once. Flags, JSON, validation and the reference come from here."""

from collections.abc import Callable, Mapping
from datetime import datetime, tzinfo
from typing import Annotated, Any, NamedTuple

from cicada.core.errors import BadInputError, InvalidScheduleError
from cicada.core.masks import LONGEST_MASK
from cicada.core.values import read_date, read_flag, read_integer, text_of_at_most

LONGEST_COMMAND = 100_000


class Kind(NamedTuple):
    name: str
    # From what a person gave, in the schedule's zone.
    read: Callable[[object, tzinfo], Any]
    # From the database's JSON.
    load: Callable[[Any], Any] | None = None


def _kind(name: str, read: Callable[[object], Any]) -> Kind:
    return Kind(name, lambda value, _zone: read(value))


def _load_instant(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None  # SQL can write instants that Python can't hold, such as 'infinity'.


FLAG = _kind("0|1", read_flag)
INTEGER = _kind("INTEGER", read_integer)
ID = _kind("ID", text_of_at_most(255))
MASK = _kind("MASK", text_of_at_most(LONGEST_MASK))
DESCRIPTION = _kind("TEXT", text_of_at_most(1024))
COMMAND = _kind("TEXT", text_of_at_most(LONGEST_COMMAND))
START = Kind("DATE", read_date, _load_instant)
END = Kind("DATE", lambda value, zone: read_date(value, zone, end_of_day=True), START.load)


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
    interval_mask: Annotated[str, _needed(MASK, "When it is due, as in a crontab.")] = ""
    smart_interval_mask: Annotated[
        str | None, _derived(MASK, "If set, in place of interval_mask.")
    ] = None
    first_run_date: Annotated[datetime | None, Field(START, "No tick before this.")] = None
    last_run_date: Annotated[
        datetime | None, Field(END, "No tick after this. A bare date includes that day.")
    ] = None
    exec_command: Annotated[str, _needed(COMMAND, "The program to run.")] = ""
    parameters: Annotated[str | None, Field(COMMAND, "Its arguments.")] = None
    adhoc_parameters: Annotated[
        str | None, Field(COMMAND, "In place of parameters for the next run. Resets itself.")
    ] = None
    schedule_group_id: Annotated[int | None, Field(INTEGER, "For grouping schedules.")] = None

    @property
    def mask(self) -> str:
        return self.smart_interval_mask or self.interval_mask

    @property
    def line(self) -> str:
        """The command line of its next run."""
        parameters = self.parameters if self.adhoc_parameters is None else self.adhoc_parameters
        return f"{self.exec_command} {parameters}" if parameters else self.exec_command


FIELDS: dict[str, Field] = {
    name: annotation.__metadata__[0] for name, annotation in Schedule.__annotations__.items()
}
_LOADERS = {name: field.kind.load for name, field in FIELDS.items() if field.kind.load}


def load_schedule(row: Mapping[str, Any]) -> Schedule:
    """From the database's JSON. Columns that a later release has added are passed over."""
    values = {name: value for name, value in row.items() if value is not None and name in FIELDS}
    for name in _LOADERS.keys() & values.keys():
        values[name] = _LOADERS[name](values[name])
    return Schedule(**values)


def read_field(name: str, value: object, zone: tzinfo) -> Any:
    """A value that a person gave for a field. None clears the field."""
    field = FIELDS.get(name)
    if field is None or not field.is_settable:
        raise InvalidScheduleError(f"{name} is not a field that can be set.")
    try:
        if value is not None and value != "":
            return field.kind.read(value, zone)
        if not field.is_optional:
            raise BadInputError("it can't be empty.")
    except BadInputError as error:
        raise InvalidScheduleError(f"{name}: {error}") from None
    return None
