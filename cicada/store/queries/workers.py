"""What a worker reads and writes."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from cicada import __version__
from cicada.core.errors import BadInputError
from cicada.core.pipelines.inputs import date_of, merged_inputs
from cicada.core.plan import PlanContext
from cicada.core.schedule.fields import Schedule
from cicada.core.teams import split_type, type_for
from cicada.store.connection.database import Database
from cicada.store.queries.agent import (
    AgentStore,
    Due,
    EndedRun,
    OutputChunk,
    as_json,
    chunk_arrays,
    load_due,
)


class WorkerPoll(NamedTuple):
    """All that a worker reads from the database for one round."""

    context: PlanContext
    due: list[Due]
    has_requests: bool
    stale_flags: list[str]
    # The runs that the worker is to stop, each with the cause. One that has none was going when
    # the database went back.
    stops: dict[str, str | None]
    is_watch_due: bool
    # These two in seconds since the epoch, by the database's clock.
    next_due_at: float | None
    clock: float


class StartedTask(NamedTuple):
    """A task that has its slot, and that the worker is to give to a handler."""

    run_id: str
    schedule_id: str
    task_type: str
    scheduled_for: str | None
    attempt: int
    data: Any
    # These two in seconds.
    timeout: float | None
    lease_left: float | None
    # A worker from before an upgrade may send its new processes a task that lacks these.
    date: str | None = None
    inputs: dict[str, Any] | None = None
    # Why it is to fail without being given to a handler.
    refusal: str | None = None


def is_served(database: Database, schedule: Schedule) -> bool:
    tags = list(schedule.tags or ())
    task_type = type_for(schedule.team, schedule.task_type or "")
    return database.value("workers.is_served", task_type=task_type, tags=tags) is not False


class WorkerStore:
    """One worker's view of the database.

    `holder` marks the runs that it starts, to tell them from those of another with its name.
    """

    def __init__(
        self,
        database: Database,
        name: str,
        holder: str,
        tags: Sequence[str] | None,
        lease: float,
        team: str | None = None,
    ) -> None:
        self._given_team = team
        self._database = database
        self._who = {"key": name, "holder": holder, "tags": tags and list(tags), "lease": lease}
        # A worker claims, renews and uploads output as an agent does, but with no node.
        self.engine = AgentStore(database, name, holder, lease, only_exec=False)

    @cached_property
    def _team(self) -> str | None:
        """Whose tasks it serves. A machine that has joined for one team need not say."""
        if self._given_team or not self._database.is_joined:
            return self._given_team
        teams = list(self._database.value("workers.own_teams"))
        return teams[0] if len(teams) == 1 else None

    def _stored(self, types: list[str]) -> list[str]:
        return [type_for(self._team, each) for each in types]

    def task_types(self) -> list[str]:
        stored = map(split_type, self._ask("task_types"))
        return [task_type for team, task_type in stored if team == self._team]

    def check_in(self, types: list[str]) -> None:
        self._ask("check_in", types=self._stored(types), version=__version__)

    def listen(self) -> None:
        self._ask("listen", backend_pid=self._database.backend_pid)

    def poll(self, types: list[str], most: int, pass_over: int = 0) -> WorkerPoll:
        (row,) = self.engine.continuity.rows(
            "workers.poll", **self._who, types=self._stored(types), most=most, pass_over=pass_over
        )
        return WorkerPoll(
            PlanContext(datetime.fromtimestamp(row["read_at"], UTC)),
            [load_due(reading) for reading in row["due"] or ()],
            row["has_requests"],
            row["stale_flags"],
            row["stops"] or {},
            row["is_watch_due"],
            row["next_due_at"],
            row["clock"],
        )

    def start(self, types: list[str], room: int, spare: int = 0) -> int:
        return int(self._ask("start", types=self._stored(types), room=room, spare=spare))

    def started_tasks(self, known: Iterable[str] = ()) -> list[StartedTask]:
        rows = self._ask("started_tasks", held=list(known))
        return [_started_task(row) for row in rows]

    def stop_cause_of(self, run_id: str) -> str | None:
        row = self.engine.continuity.row("workers.standing", **self._who, run_id=run_id)
        return row["stop_cause"] if row else "lease"

    def put_back(self, run_ids: list[str]) -> list[str]:
        """Returns the runs to send again."""
        return list(self._ask("put_back", run_ids=run_ids))

    def finish(
        self, results: Sequence[EndedRun], chunks: Sequence[OutputChunk], waits: Mapping[str, float]
    ) -> list[str]:
        """`waits` has the runs whose ticks are handed back. Returns the runs to send again."""
        rows = as_json([result._asdict() for result in results])
        return list(self._ask("finish", results=rows, waits=as_json(waits), **chunk_arrays(chunks)))

    def watch(self, saw_outage: bool) -> bool:
        return bool(self._ask("watch", saw_outage=saw_outage))

    def expire(self, types: list[str]) -> None:
        self._ask("expire", types=self._stored(types))

    def _ask(self, query: str, **values: object) -> Any:
        return self.engine.continuity.value(f"workers.{query}", **self._who, **values)


def _started_task(row: dict[str, Any]) -> StartedTask:
    task = StartedTask(**{name: row[name] for name in StartedTask._fields if name in row})
    task = task._replace(task_type=split_type(task.task_type)[1])
    try:
        date = date_of(datetime.fromisoformat(row["dated_at"]), row["date_zone"])
        return task._replace(date=date, inputs=merged_inputs(row["inputs"]))
    except BadInputError as error:
        return task._replace(inputs=None, refusal=str(error))
