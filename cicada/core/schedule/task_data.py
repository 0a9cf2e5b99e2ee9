"""The JSON that a schedule gives its task."""

import json
import re
from typing import Any

from cicada.core.errors import BadInputError

LONGEST_DATA = 1_000_000
DEEPEST_DATA = 64
# What `cicada_data` in the database gives in place of a value that Python could not parse.
UNREADABLE = {"": "unreadable"}
BEYOND_LIMITS = f"it is nested over {DEEPEST_DATA} deep, or has a number over 1e308."


def read_data(value: object) -> Any:
    """Reads a task's data, given as JSON text or as the value itself."""
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if len(text) > LONGEST_DATA:
            raise BadInputError(f"it has {len(text)} characters. The limit is {LONGEST_DATA}.")
        data = json.loads(text.removeprefix("\ufeff"))
    except RecursionError:
        raise BadInputError(BEYOND_LIMITS) from None
    except (TypeError, ValueError) as error:
        raise BadInputError(f'it is not JSON such as {{"name": "value"}}: {error}.') from None
    if isinstance(data, str):
        raise BadInputError('put a string in an object, as in {"name": "value"}.')
    _check(data, depth=0)
    return data


def _check(data: object, depth: int) -> None:
    if depth > DEEPEST_DATA or (isinstance(data, int | float) and not abs(data) <= 1e308):
        raise BadInputError(BEYOND_LIMITS)
    if isinstance(data, str) and re.search("[\0\ud800-\udfff]", data):
        raise BadInputError("it holds a NUL, or bytes that are not UTF-8.")
    if isinstance(data, dict | list):
        for part in [*data, *data.values()] if isinstance(data, dict) else data:
            _check(part, depth + 1)
