"""The shapes of the API's JSON, made from the declarations that the CLI prints too."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from cicada.core.runs import Run
from cicada.core.schedule.fields import FIELDS, SETTABLE_FIELDS, Schedule
from cicada.operations.fleet import (
    SUMMARISED,
    ActiveRun,
    Backfill,
    Change,
    Freeze,
    LastRun,
    Mute,
    PairedTick,
    Request,
    Server,
    Summary,
    caveats_of,
)
from cicada.web.wording import caveats_as_json

Item = TypeVar("Item")
# What the database can hold.
Number = Annotated[int, Field(ge=0, lt=2**31)]
Node = Annotated[Number | str, Field(description="A node's name or id.")]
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


class CaveatModel(BaseModel):
    """What a request did not achieve, although it succeeded."""

    warning: str
    remedy: dict[str, Any] | None = Field(description="As in an error.")


class Warned(BaseModel):
    """An answer that may fall short of what was asked."""

    warnings: list[CaveatModel]


class AbortedModel(Warned):
    """What an abort did. A lost run is not stopped, and has a warning."""

    stopped: int
    cancelled: int


class AbortedRun(Warned):
    """Whether there was a run to abort. A lost one is not stopped, and has a warning."""

    was_active: bool


class Moved(Warned):
    """The schedules that have moved, and those that wait for their old node to see the move."""

    moved: list[str]
    moving: list[str]


class DrainProgress(BaseModel):
    """What a node must finish before it is safe to stop."""

    is_drained: bool = Field(description="It is disabled, and both lists are empty.")
    run_ids: list[str] = Field(description="Its runs that are going or lost.")
    offline: list[str] = Field(description="The run_offline schedules that it may still start.")


class MuteBody(Body):
    """What to mute, and for how long. With no schedule, tag or node, it is everything."""

    until: str = Field(description="An instant, or a duration such as `2h`.")
    schedule_id: str | list[str] = []
    tag: str | list[str] = []
    server_id: Node | None = None
    reason: str | None = None


class RetryBody(Body):
    """How to run a run's tick again."""

    alone: bool = Field(False, description="No step follows it.")


class RunBody(RetryBody):
    """How to run a schedule now."""

    parameters: str | None = Field(None, description="For this run only. It needs `admin`.")
    scheduled_for: str | None = Field(None, description="Run this past tick of the schedule.")
    expires_in: str | None = Field(None, description="Withdraw a run that has not started by then.")


class CommandBody(Body):
    """A one-off command. It takes one of `server_tags`, `server_id` and `all`."""

    arguments: list[str] = Field(alias="command", description="The program and its arguments.")
    server_tags: list[str] = []
    server_ids: list[Node] = Field([], alias="server_id")
    everything: bool = Field(False, alias="all")
    expires_in: str | None = Field(None, description="For each node to start it. Default: 2m.")
    at_once: Number | None = None
    stop_on_failure: bool = False
    timeout: str | None = None
    run_as: str | None = None
    working_dir: str | None = None
    env_file: str | None = None


class BackfillBody(RetryBody):
    """The period whose ticks are to run."""

    start: str = Field(alias="from", description="In the schedule's zone, unless it has an offset.")
    end: str = Field(alias="to", description="Included. A bare date includes that day.")


class PauseBody(Body):
    """For how long to pause, and why."""

    until: str | None = Field(None, description="An instant, or words such as `tomorrow 6:00`.")
    reason: str | None = None


class DismissBody(Body):
    """Why the ticks need not run."""

    reason: str | None = None


class DismissedModel(BaseModel):
    """What was taken off the list of troubles."""

    schedule_id: str
    gaps: list[datetime] = Field(description="The tick of each.")
    missed_ticks: int


class RemedyModel(BaseModel):
    """One thing that would help."""

    text: str
    operation: str | None = Field(description="Null for what is done at a machine's shell.")
    arguments: dict[str, Any]


class TroubleModel(BaseModel):
    """One cause, with all that it affects."""

    kind: str
    subject: str = Field(description="With `kind`, it tells this trouble from every other.")
    name: str
    cause: str = Field(description="The rest of the sentence that `name` begins.")
    since: datetime | None
    schedule_ids: list[str]
    server_ids: list[int]
    affected: dict[str, list[str]] = Field(description="Schedules, by what it does to them.")
    remedies: list[RemedyModel]


class MoveBody(Body):
    """The node or the pool to move to."""

    to_server_id: Node | None = None
    to_server_tags: list[str] | None = None


class ServerBody(Body):
    """The settings of a node to change."""

    is_enabled: int | bool | None = None
    tags: list[str] | None = None
    max_jobs: int | None = None
    teams: dict[str, str | None] | None = Field(
        None, description="The teams that it admits, each with the Unix user of its jobs."
    )


class TeamBody(Body):
    """What to set of a team."""

    description: str | None = None


class TeamModel(BaseModel):
    """A team, with how many schedules and live workers it has, and its user on each node."""

    name: str
    description: str | None
    schedules: int
    nodes: dict[str, str | None]
    workers: int


class CalendarBody(Body):
    """What to change of a calendar."""

    country: str | None = None
    subdivision: str | None = None
    market: str | None = None
    ics: str | None = Field(None, description="The text of an iCalendar file.")
    dates: list[str] | dict[str, str] | None = Field(None, description="Holidays, or their names.")
    excepted: list[str] | dict[str, str] | None = Field(
        None, alias="except", description="Business days, whatever else says."
    )
    weekend: str | list[str] | None = Field(None, description="`sat,sun`, `fri,sat` or `none`.")
    until: str | None = Field(None, description="The last day that it covers.")


class CalendarModel(BaseModel):
    """A calendar of business days."""

    name: str
    definition: dict[str, Any] = Field(description="A body that gives this calendar.")
    weekend: str
    first_day: str | None
    last_day: str | None
    schedule_count: int
    changed_at: datetime | None
    changed_by: str | None


class OneCalendar(CalendarModel):
    """A calendar with its days."""

    days: list[dict[str, Any]] = Field(description="Each has day, is_business_day and name.")
    schedule_ids: list[str]


class FreezeBody(Body):
    """When to freeze which schedules, and why."""

    start: str | None = Field(None, alias="from", description="Default: now.")
    until: str = Field(description="An instant or a duration. A bare date includes that day.")
    reason: str
    timezone: str | None = Field(None, description="Of times with no offset. Default: UTC.")
    schedule_id: str | list[str] = []
    tag: str | list[str] = []
    schedule_group_id: Number | None = None
    server_id: Node | None = None
    everything: bool = Field(False, alias="all")


class LimitBody(Body):
    """What a limit is to allow."""

    max_runs: int = Field(strict=True, description="How many runs may hold it at once.")


class LimitModel(BaseModel):
    """A limit, with the runs that hold it and the oldest of those that wait."""

    name: str
    max_runs: int
    holders: list[dict[str, Any]]
    waiting: list[dict[str, Any]]
    waiting_count: int
    schedule_count: int


class UnmetPair(BaseModel):
    """An upstream's tick that had not succeeded when a step was asked for."""

    tick: datetime
    upstream_id: str
    upstream_tick: datetime
    outcome: str | None = Field(description="failed, skipped, not_needed, or null if not ended.")


class Asked(Warned):
    """The pipeline around the runs that were asked for."""

    followers: list[str] = Field(description="The steps that will follow.")
    unmet_pairs: list[UnmetPair]


class Requested(Asked):
    """The runs that were asked for."""

    run_ids: list[str]


class NodeRunModel(BaseModel):
    """One node's part in a one-off command."""

    hostname: str
    server_id: int | None
    run_id: str
    schedule_id: str
    status: str = Field(description="A run's, or queued, waiting, expired or not_started.")
    returncode: int | None
    detail: str | None
    seconds: float | None
    expires_at: datetime | None


class OneOffModel(BaseModel):
    """A one-off command, and where each of its nodes stands."""

    command_id: str
    command: str
    requested_by: str | None
    nodes: list[NodeRunModel]
    disabled: list[str] = Field(description="Left out. Only the answer to the request has these.")
    has_ended: bool
    succeeded: bool


class Backfilled(Asked):
    """How many ticks of the period were entered, and why the rest were not."""

    entered: int
    active: int = Field(description="Waiting or running already.")
    unclaimed: int = Field(description="No agent has claimed them yet.")


def around(asked: Request | Backfill) -> dict[str, Any]:
    """The fields of `Asked`."""
    return {
        "warnings": caveats_as_json(caveats_of(asked.target)),
        "followers": [each.schedule_id for each in asked.followers],
        "unmet_pairs": [each._asdict() for each in asked.unmet_pairs],
    }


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
PairedTickModel = _model("PairedTick", get_type_hints(PairedTick))
OneSchedule: Any = create_model(
    "OneSchedule",
    __base__=ScheduleModel,
    next_pairs=(
        list[PairedTickModel],  # type: ignore[valid-type]
        Field(description="Its next ticks, each with the tick of each upstream that it reads."),
    ),
)
RunModel = _model("Run", get_type_hints(Run))
WaitingModel = _model("WaitingRun", get_type_hints(ActiveRun) | {"status": str})
ServerModel = _model("Server", get_type_hints(Server))
MuteModel = _model("Mute", get_type_hints(Mute))
MovedSchedule: Any = create_model("MovedSchedule", __base__=(OneSchedule, Warned))
DrainedServer: Any = create_model("DrainedServer", __base__=(ServerModel, Warned))
FreezeModel = _model("Freeze", get_type_hints(Freeze))
MadeFreeze: Any = create_model(
    "MadeFreeze",
    __base__=FreezeModel,
    left_to_wise=(list[str], Field(description="These go on, as Wise's agent knows no freeze.")),
)
ChangeModel = _model("Change", get_type_hints(Change))

# The fields' own readers check the values, so the API takes all that a flag or a file does.
_SETTABLE: dict[str, Any] = {
    name: (Any, Field(None, description=f"{field.meaning} ({field.kind.name})"))
    for name, field in SETTABLE_FIELDS.items()
}
Edits: Any = create_model("ScheduleEdits", __base__=Body, **_SETTABLE)
NewSchedule: Any = create_model("NewSchedule", __base__=Edits, schedule_id=(str, ...))
