"""Files in which `schedules:` maps each id to its fields."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

import yaml

from cicada.config.document import Limits, LineError, Value, read_document, unknown_key
from cicada.core.errors import BadInputError
from cicada.core.messages import COMMAND_LINE, Part
from cicada.core.schedule.fields import FIELDS
from cicada.formats.yaml_values import FILE_FIELDS, is_nothing, keyed, typed

LIMITS = Limits("a file of schedules", size=16 * 2**20, values=1_000_000)
STANDARD_INPUT = "-"

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_NEVER_FOLD = 2**30
_WORDS_FOR_A_NODE = ("server", "node", "host", "hostname")


class Entry(NamedTuple):
    """One schedule as a YAML file has it, with the lines that errors point to."""

    schedule_id: str
    fields: dict[str, object]
    path: str
    line: int
    lines: dict[str, int]

    def fault(self, *problem: Part, fields: Iterable[str] = ()) -> BadInputError:
        """At the line of the field that the problem begins by naming, or else of the id."""
        line = self.lines.get(COMMAND_LINE.of(problem).partition(":")[0], self.line)
        where = f"{self.path}, line {line}, in {self.schedule_id[:60]!r}: "
        return BadInputError(where, *problem, fields=fields)


def read_entries(path: str) -> list[Entry]:
    try:
        document = read_document("/dev/stdin" if path == STANDARD_INPUT else path, LIMITS)
        schedules = _mapping(_schedules_in(document), "schedules must map each id to its fields")
        return [_entry(path, *each) for each in keyed(schedules)]
    except LineError as error:
        raise BadInputError(f"{path}, line {error.line}: {error}.") from None


def dump_schedules(fields_by_id: Mapping[str, Mapping[str, object]]) -> str:
    text: str = yaml.dump(
        {"schedules": fields_by_id},
        Dumper=_DUMPER,
        sort_keys=False,
        allow_unicode=True,
        width=_NEVER_FOLD,
    )
    return text


def _schedules_in(document: Value) -> Value:
    schedules = Value(line=1, text="")
    top = _mapping(document, "the file must begin with schedules:")
    for name, line, value in keyed(top, ignore_case=True):
        if name == "schedules":
            schedules = value
        elif not name.startswith("x_"):
            raise LineError(
                line,
                f"{unknown_key(name, value)}. Indent schedules under schedules:, "
                "and begin a key that only holds anchors with x-",
            )
    return schedules


def _entry(path: str, schedule_id: str, line: int, mapping: Value) -> Entry:
    if mapping.pairs is None:
        raise LineError(line, "an id needs its fields indented below it, as 'key: value' lines")
    entry = Entry(schedule_id, {}, path, line, {})
    for name, key_line, value in keyed(mapping, ignore_case=True):
        if name not in FILE_FIELDS:
            raise LineError(key_line, _why_not_a_key(name, value))
        entry.fields[name] = typed(name, FILE_FIELDS[name].kind, value)
        entry.lines[name] = key_line
    return entry


def _mapping(value: Value, problem: str) -> Value:
    if value.pairs is None and not is_nothing(value):
        raise LineError(value.line, problem)
    return value


def _why_not_a_key(name: str, value: Value) -> str:
    if name == "schedule_id":
        return "the id is the key above its fields. Remove schedule_id"
    if name in FIELDS:
        return f"{name} is a request about one run, which a file can't make. Remove it"
    if name in _WORDS_FOR_A_NODE:
        return f"unknown key {name}. Write server_id, which also takes a host name"
    (nearest,) = get_close_matches(name[:40], FILE_FIELDS, n=1, cutoff=0)
    return f"{unknown_key(name, value)}. The nearest known key is {nearest}"
