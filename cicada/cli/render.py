"""Values as tables for people, and as JSON for programs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo

from tabulate import tabulate

from cicada.core.json_forms import json_value
from cicada.core.time.durations import format_duration


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=json_value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(_table(headers, rows, "simple"))


def print_details(details: Mapping[str, object]) -> None:
    """In the layout of Wise's Cicada, which scripts may read."""
    print(_table(["Detail", "Value"], details.items(), "psql"))


def shown(value: object) -> str:
    match value:
        case None:
            return ""
        case datetime():
            return shown_instant(value)
        case timedelta():
            return format_duration(value)
        case list() | tuple():
            return ", ".join(map(shown, value))
        case dict():
            return shown([f"{name}={each}" for name, each in value.items()])
        case _:
            # A job's output must not be able to drive the terminal.
            return "".join(
                repr(each)[1:-1] if each < " " or "\x7f" <= each <= "\x9f" else each
                for each in str(value)
            )


def shown_instant(instant: datetime, zone: tzinfo | None = None) -> str:
    """In the zone given, or else the reader's own."""
    return instant.astimezone(zone).isoformat(" ", "seconds")


def shown_bytes(count: int | None) -> str:
    return "" if count is None else f"{count / 2**20:.1f} MiB"


def shown_seconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f}s" if seconds < 60 else format_duration(timedelta(seconds=round(seconds)))


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]], layout: str) -> str:
    cells = [[shown(value) for value in row] for row in rows]
    return tabulate(cells, headers, tablefmt=layout, disable_numparse=bool(cells))
