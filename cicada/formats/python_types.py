"""The types of the Python client's keywords, as source code, since type checkers run none.

Run as a module, this prints `core/schedule/given_fields.py`.
"""

from cicada.core.schedule.fields import SETTABLE_FIELDS
from cicada.core.schedule.traits import Field

_TEMPLATE = '''\
"""The types that Python callers may give for a schedule's fields. Text is read as by the CLI.

`make schema` writes this file from `fields.py`: edit that.
"""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, Literal, TypedDict

# A number is seconds.
Duration = timedelta | float | str
Instant = datetime | date | str
Flag = bool | int
Names = Sequence[str]


class Fields(TypedDict, total=False):
    """The keywords that set a schedule's fields. None puts a field back to its default."""

{fields}


class NewSchedule(Fields, total=False):
    """The fields of a schedule, together with its id."""

    schedule_id: str
'''


def given_fields_source() -> str:
    lines = (f"    {name}: {_type_of(field)}" for name, field in SETTABLE_FIELDS.items())
    return _TEMPLATE.format(fields="\n".join(lines))


def _type_of(field: Field) -> str:
    choices = ", ".join(f'"{choice}"' for choice in field.kind.choices)
    given = f"Literal[{choices}]" if choices else field.kind.given_type
    return f"{given} | None" if field.is_optional and given != "Any" else given


if __name__ == "__main__":
    print(given_fields_source(), end="")
