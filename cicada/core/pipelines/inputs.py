"""What a run is given: its date, and the results of the runs that it is paired with."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from cicada.core.errors import BadInputError
from cicada.core.time.zones import zone_of

# Each upstream's result, by its id.
Inputs = Mapping[str, Mapping[str, Any]]


@lru_cache(maxsize=64)  # The runs of a burst share their tick.
def date_of(instant: datetime, zone: str | None) -> str:
    return instant.astimezone(zone_of(zone)).date().isoformat()


def merged_inputs(inputs: Inputs | None) -> dict[str, Any]:
    """Raises BadInputError if a name, in any letter case, has values that read differently."""
    merged: dict[str, Any] = {}
    first_givers: dict[str, tuple[str, str]] = {}
    for upstream, result in sorted((inputs or {}).items()):
        for name, value in result.items():
            giver, text = first_givers.setdefault(name.upper(), (upstream, as_text(value)))
            if text != as_text(value):
                who = f"{giver} gives" if giver == upstream else f"{giver} and {upstream} give"
                # By its first words, `cicada_finish` knows that `retry_for` does not apply.
                raise BadInputError(f"Not started: {who} different values for {name.upper()}")
            merged.setdefault(name, value)
    return merged


def input_variables(inputs: Inputs | None) -> dict[str, str]:
    """Each name is there in capitals and as it was written, since people expect either."""
    return {
        f"CICADA_INPUT_{spelling}": as_text(value)
        for name, value in merged_inputs(inputs).items()
        for spelling in (name.upper(), name)
    }


def as_text(value: object) -> str:
    """A task's value, as a command gets it."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
