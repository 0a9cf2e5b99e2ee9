"""The shapes of the API's JSON, made from the declarations that the CLI prints too."""

from datetime import timedelta
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from cicada.core.runs import Run
from cicada.core.schedule.fields import FIELDS, SETTABLE_FIELDS, Schedule
from cicada.operations.fleet import SUMMARISED, ActiveRun, Change, LastRun, Server, Summary

Item = TypeVar("Item")
# What the database can hold.
Number = Annotated[int, Field(ge=0, lt=2**31)]
_AS_SECONDS = {timedelta: float, timedelta | None: float | None}


class Body(BaseModel):
    """A request's JSON, which may hold no unknown key."""

    model_config = ConfigDict(extra="forbid")


class Listing(BaseModel, Generic[Item]):
    """One page of a list."""

    items: list[Item]
    next_cursor: str | None = Field(description="Give it as `cursor` for the next page.")


class Error(BaseModel):
    """Why a request failed."""

    error: str
    field: str | None = Field(None, description="The field or argument that is at fault.")
    remedy: dict[str, Any] | None = Field(
        None, description="`repeat_with` some arguments, or an `operation` and its `arguments`."
    )


class RunBody(Body):
    """How to run a schedule now."""

    parameters: str | None = Field(None, description="For this run only. It needs `admin`.")


class PauseBody(Body):
    """For how long to pause, and why."""

    until: str | None = Field(None, description="An instant, or words such as `tomorrow 6:00`.")
    reason: str | None = None


class MoveBody(Body):
    """The node or the pool to move to."""

    to_server_id: Number | None = None
    to_server_tags: list[str] | None = None


class ServerBody(Body):
    """The settings of a node to change."""

    is_enabled: int | bool | None = None
    tags: list[str] | None = None
    max_jobs: int | None = None


class Requested(BaseModel):
    """The runs that were asked for."""

    run_ids: list[str]


def _model(name: str, types: dict[str, Any]) -> Any:
    fields: dict[str, Any] = {
        key: (_AS_SECONDS.get(kind, kind), Field(description=_meaning(name, key)))
        for key, kind in types.items()
    }
    return create_model(name, **fields)


def _meaning(model: str, key: str) -> str | None:
    return FIELDS[key].meaning if model == "Schedule" and key in FIELDS else None


_SUMMARY_TYPES = get_type_hints(Summary)
ScheduleModel = _model(
    "Schedule",
    get_type_hints(Schedule)
    | {name: _SUMMARY_TYPES[name] for name in SUMMARISED}
    | get_type_hints(LastRun),
)
RunModel = _model("Run", get_type_hints(Run))
WaitingModel = _model("WaitingRun", get_type_hints(ActiveRun) | {"status": str})
ServerModel = _model("Server", get_type_hints(Server))
ChangeModel = _model("Change", get_type_hints(Change))

# The fields' own readers check the values, so the API takes all that a flag or a file does.
_SETTABLE: dict[str, Any] = {
    name: (Any, Field(None, description=f"{field.meaning} ({field.kind.name})"))
    for name, field in SETTABLE_FIELDS.items()
}
Edits: Any = create_model("ScheduleEdits", __base__=Body, **_SETTABLE)
NewSchedule: Any = create_model("NewSchedule", __base__=Edits, schedule_id=(str, ...))
