"""What an agent reads and writes."""

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from cicada import __version__
from cicada.core.cursor import Cursor, load_cursor
from cicada.core.ledger import Skip
from cicada.core.plan import Plan, PlanContext
from cicada.core.schedule.fields import Schedule, load_schedule
from cicada.store.connection.database import Database
from cicada.store.queries.continuity import Continuity

if TYPE_CHECKING:
    from cicada.core.pipelines.pairing import StepTick

# A burst is read in three parts, each of which keeps the keeper busy while the next is claimed.
BURST_DIVISORS = (12, 3, 1)
# The reasons for a skip that a person's change gave.
_ASKED_FOR = ("paused", "frozen", "changed", "calendar_changed")

# Run id, position in its output, bytes.
OutputChunk = tuple[str, int, bytes]
Due = tuple[Schedule, Cursor]
Planned = tuple[Schedule, Cursor, Plan]


class StartedRun(NamedTuple):
    """A run that the database has as going on this node."""

    run_id: str
    boot_id: str
    is_launched: bool
    stop_cause: str | None
    is_lost: bool


class Poll(NamedTuple):
    """All that an agent reads from the database for one round."""

    is_ours: bool
    context: PlanContext
    due: list[Due]
    # More is due, and the next poll brings it.
    is_due_in_part: bool
    # An adhoc_execute needs a run.
    has_requests: bool
    has_startable: bool
    stale_flags: list[str]
    started: list[StartedRun]
    # A run is going or waiting, or a tick is near.
    has_work: bool
    offline_stamp: str | None
    is_watch_due: bool
    # A run somewhere looks lost, and is about to be declared so.
    has_suspects: bool
    # A run somewhere has a lease, which may end.
    has_leases: bool
    # These three in seconds since the epoch, by the database's clock.
    stop_requested_at: float | None
    next_due_at: float | None
    clock: float


class UnlaunchedRun(NamedTuple):
    """A run that has its slot, and that the keeper may not have been given yet."""

    run_id: str
    schedule_id: str
    origin: str
    scheduled_for: datetime | None
    attempt: int
    stop_cause: str | None
    full_command: str
    # The fields that say what to run and how, as they were when it started.
    schedule: Schedule
    slot: int = 0
    # The seconds left of its lease, if it has one.
    lease_left: float | None = None
    # For a step: each upstream's result.
    inputs: dict[str, dict[str, Any]] | None = None
    # The instant that gives its date, if that is not its tick, and the zone to read it in.
    dated_at: datetime | None = None
    date_zone: str | None = None
    waited_seconds: float | None = None
    # For a team's run: the teams that its node admits, with their users.
    node_teams: dict[str, str | None] | None = None


class Progress(NamedTuple):
    """What a node or a worker says of a run that is going."""

    start_time: datetime
    # When the run's timeout will surely have ended it.
    dead_by: datetime | None
    # Why it has not ended, though it was stopped.
    detail: str | None


class EndedRun(NamedTuple):
    """How a run ended, as its node or worker reports it."""

    schedule_log_id: str
    schedule_id: str
    full_command: str
    scheduled_for: str | None
    attempt: int
    start_time: datetime
    end_time: datetime | None
    status: str
    returncode: int
    error_detail: str | None
    cpu_seconds: float | None
    max_rss_bytes: int | None
    output_bytes: int
    # What it hands on to the steps below it.
    result: dict[str, Any] | None = None
    team: str | None = None


class AgentStore:
    """One node's view of the database. `only_exec` limits it to what `exec_schedule` asks for."""

    def __init__(
        self, database: Database, machine_key: str, boot_id: str, lease: float, only_exec: bool
    ) -> None:
        self._database = database
        self.is_joined = database.is_joined
        self.continuity = Continuity(database, machine_key)
        self._boot_id = boot_id
        self._parts_read = 0
        # As of the last check-in.
        self.has_burst = False
        self.folder_trouble: str | None = None
        self._who: dict[str, Any] = {
            "node": None,
            "key": machine_key,
            "lease": lease,
            "only_exec": only_exec,
        }

    @property
    def node_id(self) -> int:
        return int(self._who["node"])

    @property
    def known_node_id(self) -> int | None:
        """None until a check-in has found the node."""
        return None if self._who["node"] is None else self.node_id

    def check_in(self, name: str, zone: str | None, uptime: float) -> bool:
        """False if no node has this name."""
        row = self.continuity.row(
            "agent.check_in",
            **self._who,
            name=name,
            zone=zone,
            version=__version__,
            boot_id=self._boot_id,
            uptime=uptime,
        )
        self._who["node"] = row and row["node"]
        self.continuity.take_check_in(row)
        self.has_burst = bool(row and row["has_burst"])
        self.folder_trouble = row["folder_trouble"] if row else None
        return row is not None

    def note_folder_trouble(self, trouble: str | None) -> None:
        self._ask("note_folder_trouble", trouble=trouble)
        self.folder_trouble = trouble

    def stop_claiming(self) -> None:
        self._who["only_exec"] = True

    def leave(self) -> bool:
        return bool(self._ask("leave"))

    def listen(self) -> None:
        self._ask("listen", backend_pid=self._database.backend_pid)

    def poll(self, room: int, invoked_seconds_ago: float | None, with_launched: bool) -> Poll:
        read = partial(
            self.continuity.rows,
            "agent.poll",
            **self._who,
            room=room,
            invoked_seconds_ago=invoked_seconds_ago,
            with_launched=with_launched,
            divisor=BURST_DIVISORS[min(self._parts_read, len(BURST_DIVISORS) - 1)],
        )
        (row,) = read()
        if row["crowded_pools"]:
            self._ask("become_reader", pools=as_json(row["crowded_pools"]))
            (row,) = read()
        self._parts_read = self._parts_read + 1 if row["is_due_in_part"] else 0
        return Poll(
            is_ours=row["is_ours"],
            context=PlanContext(
                datetime.fromtimestamp(row["read_at"], UTC),
                row["server_zone"],
                row["server_is_enabled"],
                _instant(row["invoked_minute"]),
                _instant(row["booted_at"]),
            ),
            due=[load_due(reading) for reading in row["due"] or ()],
            is_due_in_part=row["is_due_in_part"],
            has_requests=row["has_requests"],
            has_startable=row["has_startable"],
            stale_flags=row["stale_flags"],
            started=[
                StartedRun(*(run[name] for name in StartedRun._fields))
                for run in row["started"] or ()
            ],
            has_work=row["has_work"],
            offline_stamp=row["offline_stamp"],
            is_watch_due=bool(row["is_watch_due"]),
            has_suspects=bool(row["has_suspects"]),
            has_leases=row["has_leases"],
            stop_requested_at=row["stop_requested_at"],
            next_due_at=row["next_due_at"],
            clock=row["clock"],
        )

    def claim_and_start(
        self, plans: Sequence[Planned], room: int, keeps_chain_whole: bool
    ) -> tuple[int, int]:
        """How many claims, and how many starts, went through."""
        rows = [plan_row(*plan) for plan in plans]
        chain = [row for row in rows if "tick" in row and not row["is_async"]]
        is_whole = keeps_chain_whole and len(chain) > 1
        (row,) = self.continuity.rows(
            "agent.claim_and_start",
            **self._who,
            plans=as_json(
                [r for r in rows if r["is_async"] or "tick" not in r] if is_whole else rows
            ),
            whole_chain=as_json(chain) if is_whole else None,
            chain_tick=max((row["tick"] for row in chain), default=None),
            boot_id=self._boot_id,
            room=room,
        )
        if row["claimed"] and (passed := self._passed_for_good(plans)):
            self.continuity.take_mark(row["mark"], "passed", as_json(passed))
        return row["claimed"], row["started"]

    def _passed_for_good(self, plans: Sequence[Planned]) -> list[dict[str, Any]]:
        """The ticks that a pause, a freeze or an edit has skipped. A rewind may take that back,
        and they must not be caught up then."""
        return [
            {"schedule_id": schedule.schedule_id, "slot": cursor.slot, **skip._asdict()}
            for schedule, cursor, plan in plans
            for skip in plan.skips
            if skip.reason in _ASKED_FOR and cursor.slot in (0, self._who["node"])
        ]

    def start(self, room: int) -> int:
        return int(self._ask("start", boot_id=self._boot_id, room=room)) if room else 0

    def unlaunched_runs(
        self, is_known: Callable[[str], bool], handed: Iterable[str] = ()
    ) -> list[UnlaunchedRun]:
        """The node remembers them from here on, which is before any of their jobs starts.

        `is_known` decides. `handed` only spares the database a burst's earlier parts.
        """
        (answer,) = self.continuity.rows(
            "agent.unlaunched_runs", **self._who, boot_id=self._boot_id, handed=list(handed)
        )
        rows = [row for row in answer["runs"] if not is_known(row[0]["run_id"])]
        if rows:
            facts = [row[0] for row in rows]
            self.continuity.take_mark(answer["mark"], "started", as_json(facts))
        return [_unlaunched(*row) for row in rows]

    def confirm(self, runs: dict[str, Progress]) -> list[str]:
        """Returns the runs to send again."""
        launches = [{"run_id": run_id, **each._asdict()} for run_id, each in runs.items()]
        return list(self._ask("confirm", launches=as_json(launches)))

    def add_output(self, chunks: Sequence[OutputChunk], head: int, tail: int) -> None:
        self._ask("add_output", **chunk_arrays(chunks), head=head, tail=tail)

    def finish(self, results: Sequence[EndedRun], chunks: Sequence[OutputChunk]) -> list[str]:
        """Returns the runs to send again."""
        rows = as_json([result._asdict() for result in results])
        (answer,) = self.continuity.rows(
            "agent.finish", **self._who, results=rows, **chunk_arrays(chunks)
        )
        if put_off := list(answer["put_off"]):
            logged = [each._asdict() for each in results if each.schedule_log_id not in put_off]
            rows = as_json(logged) if logged else ""
        self.continuity.take_mark(answer["mark"], "ended", rows)
        return put_off

    def close_lost(self, run_ids: list[str], detail: str) -> int:
        (answer,) = self.continuity.rows("agent.close_lost", run_ids=run_ids, detail=detail)
        lost = [{"schedule_log_id": run_id} for run_id in run_ids]
        self.continuity.take_mark(answer["mark"], "lost", as_json(lost))
        return int(answer["closed"])

    def reset_flags(self, schedule_ids: list[str]) -> None:
        self._ask("reset_flags", schedule_ids=schedule_ids)

    def renew(self, run_ids: list[str]) -> list[str]:
        """Returns those that were not renewed."""
        return list(self._ask("renew", run_ids=run_ids))

    def readopt(self, runs: list[dict[str, Any]]) -> None:
        self._ask("readopt", runs=as_json(runs))

    def watch(self, saw_outage: bool) -> tuple[bool, bool]:
        """A turn at the fleet's watch. Says whether to poll again, and whether to do the chores."""
        (row,) = self.continuity.rows("agent.watch", saw_outage=saw_outage)
        return bool(row["has_news"]), bool(row["does_chores"])

    def deserted_cursors(self) -> list[Due]:
        if self._database.is_joined:
            return []  # They are not its work. Whoever sends the alerts sees to them.
        return [load_due(reading) for reading in self._ask("deserted_cursors")]

    def uncertain_cursors(self) -> list[tuple[Due, str | None]]:
        """Each with the zone of its silent node."""
        if self._database.is_joined:
            return []
        rows = self.continuity.value("continuity.uncertain_cursors")
        return [(load_due(row["reading"]), row["zone"]) for row in rows]

    def clock(self) -> float:
        return float(self.continuity.value("schema.clock").timestamp())

    def offline_copy(self) -> dict[str, Any]:
        return dict(self._ask("offline_copy"))

    def release_offline(self, schedule_ids: list[str]) -> bool:
        return bool(self._ask("release_offline", schedule_ids=schedule_ids))

    def upload(
        self,
        schedule_id: str,
        revision: int | None,
        reached: str | None,
        skips: list[Skip],
        runs: list[dict[str, Any]],
        cuts: str,
    ) -> bool:
        """False if the cursor is locked, or no longer at that revision."""
        (answer,) = self.continuity.rows(
            "agent.upload",
            **self._who,
            schedule_id=schedule_id,
            revision=revision,
            reached=reached,
            skips=as_json([skip._asdict() for skip in skips]),
            runs=as_json(runs),
            cuts=cuts,
        )
        if answer["is_done"]:  # The journal is about to drop these runs, so the memory takes them.
            facts = [
                r | {"command": r["full_command"], "started_at": r["start_time"]} for r in runs
            ]
            self.continuity.take_mark(answer["mark"], "started", as_json(facts))
        return bool(answer["is_done"])

    def _ask(self, query: str, **values: object) -> Any:
        return self.continuity.value(f"agent.{query}", **self._who, **values)


def load_due(reading: dict[str, Any]) -> Due:
    return load_schedule(reading["definition"]), load_cursor(reading)


def _instant(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def plan_row(schedule: Schedule, cursor: Cursor, plan: Plan) -> dict[str, Any]:
    row = plan._asdict() | {
        "schedule_id": schedule.schedule_id,
        "is_async": schedule.is_async != 0,
        "start_order": plan.tick and schedule.schedule_order,
        "limits": plan.tick and schedule.limits,
        "run_id": plan.tick and cursor.run_id_of(plan.tick),
        "slot": cursor.slot,
        "revision": cursor.revision,
        "skips": [skip._asdict() for skip in plan.skips] or None,
        # SQL takes a missing one for false, which saves room in a burst.
        "is_behind": plan.is_behind or None,
        "uses_grace": plan.uses_grace or None,
        "keeps_grace": plan.keeps_grace or None,
        "keeps_pauses": plan.keeps_pauses or None,
        "step_ticks": [
            step_tick_row(schedule.schedule_id, cursor.slot, step_tick)
            | {"tick_before": before, "is_behind": plan.is_behind}
            for step_tick, before in plan.step_ticks
        ]
        or None,
    }
    return {name: value for name, value in row.items() if value is not None}


def step_tick_row(schedule_id: str, slot: int, step_tick: "StepTick") -> dict[str, Any]:
    """As `cicada_open_step_ticks` takes it."""
    pairs = [pair._asdict() for pair in step_tick.pairs]
    return step_tick._asdict() | {"schedule_id": schedule_id, "slot": slot, "pairs": pairs}


def _unlaunched(
    facts: dict[str, Any],
    options: dict[str, Any] | None,
    stop_cause: str | None,
    lease_left: float | None,
    waited_seconds: float,
) -> UnlaunchedRun:
    command, parameters = facts.get("command", ""), facts.get("parameters")
    tick, dated_at = facts.get("scheduled_for"), facts.get("dated_at")
    return UnlaunchedRun(
        facts["run_id"],
        facts["schedule_id"],
        facts["origin"],
        datetime.fromisoformat(tick) if tick else None,
        facts["attempt"],
        stop_cause,
        f"{command} {parameters}" if parameters else command,
        load_schedule({"exec_command": command, "parameters": parameters, **(options or {})}),
        facts.get("slot", 0),
        lease_left,
        facts.get("inputs"),
        datetime.fromisoformat(dated_at) if dated_at else None,
        facts.get("date_zone"),
        waited_seconds,
        options.get("node_teams") if options else None,
    )


def chunk_arrays(chunks: Sequence[OutputChunk]) -> dict[str, list[Any]]:
    names = ("run_ids", "offsets", "chunks")
    return {name: [chunk[index] for chunk in chunks] for index, name in enumerate(names)}


# A burst's plans hold the same few instants many times over.
_iso_text = lru_cache(maxsize=64)(datetime.isoformat)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_iso_text)
