"""How `--json` and the HTTP API spell the values that JSON has no type for."""

from datetime import UTC, datetime, timedelta


def json_value(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    raise TypeError(f"{type(value).__name__} has no JSON form")
