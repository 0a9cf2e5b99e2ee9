"""The arguments that several routes take, and the forms of their answers."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Query, Response

from cicada.core.json_forms import json_value
from cicada.core.messages import Caveat
from cicada.operations.fleet import (
    MOST_TICKS_UNASKED,
)
from cicada.web.api.models import (
    RetryBody,
)
from cicada.web.wording import caveats_as_json

Limit = Annotated[int, Query(ge=1, le=1000)]
Commit = Annotated[
    bool, Query(description=f"Allow a backlog of over {MOST_TICKS_UNASKED:,} ticks.")
]
ShowEnv = Annotated[bool, Query(description="Show the values of `env`. It needs `admin`.")]
Alone = Annotated[bool, Query(description="The same as `alone` in the body.")]
ForceMove = Annotated[
    bool,
    Query(description="Don't wait for the old node. If it is alive, run_offline ticks run twice."),
]
EvenIfFrozen = Annotated[bool, Query(description="Run it even in a freeze.")]


def arguments_of(body: RetryBody | None, alone: bool) -> dict[str, Any]:
    """The remedy `repeat_with` puts `alone` in the address."""
    return (body.model_dump() if body else {}) | ({"alone": True} if alone else {})


def warnings_of(caveats: list[Caveat]) -> dict[str, Any]:
    return {"warnings": caveats_as_json(caveats)}


def listing(items: Iterable[object], next_cursor: str | None) -> Response:
    return json_answer({"items": list(items), "next_cursor": next_cursor})


def json_answer(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value, default=json_value), status, media_type="application/json")
