"""Starting `run_offline` schedules from the node's own copy, while the database is away."""

from datetime import UTC, datetime
from math import inf
from typing import Any, NamedTuple

from cicada.agent.journal.offline import OfflineState
from cicada.agent.journal.offline_files import Entry
from cicada.agent.launch.handover import Handover
from cicada.agent.launch.keeper_link import KeeperLink
from cicada.core.cursor import Cursor
from cicada.core.ledger import Skip, dump_skip
from cicada.core.plan import Plan, PlanContext, plan_ticks
from cicada.core.schedule.fields import Schedule
from cicada.store.queries.agent import UnlaunchedRun
from cicada.system.clock import boot_id, uptime

# How soon a tick that waits for its turn is looked at again.
TURN_SECONDS = 0.1
# A wall clock that moves by more than this against the uptime has been set.
STEP_SECONDS = 0.25


class WaitingTick(NamedTuple):
    """A tick that is due and has yet to start: what a waiting run is to the database."""

    # When it was found to be due. Its plan is made as of then, so that it never becomes late.
    since: datetime
    # The sync ticks that were found together share this, which is the newest of them.
    chain: datetime | None


class OfflineStarts:
    """Does on the node what the database's claim and start do, by the same rules."""

    def __init__(self, offline: OfflineState, keeper: KeeperLink, handover: Handover) -> None:
        self._offline = offline
        self._keeper = keeper
        self._handover = handover
        # For each cursor: the uptime at which it is next due, and how long to stay for that.
        self._looks: dict[Cursor, tuple[float, int]] = {}
        self._offset_of_looks = 0.0
        # By the seed and revision of each cursor, so that a round with the database forgets them.
        self._waiting: dict[tuple[str | None, int], WaitingTick] = {}
        self._chains_of_runs: dict[str, datetime | None] = {}

    @property
    def next_due_at(self) -> float:
        """An uptime."""
        return min((due_at for due_at, _ in self._all_looks()), default=inf)

    @property
    def is_tick_near(self) -> bool:
        return any(due_at - uptime() <= stay_seconds for due_at, stay_seconds in self._all_looks())

    def start_what_is_due(self) -> None:
        if self.next_due_at > uptime():
            return
        keeper, copy = self._keeper, self._offline.copy
        keeper.fleet_id = keeper.fleet_id or copy["fleet_id"]
        # Listening comes first, since it is what notices a keeper that has died. A run that is
        # journaled and then handed to such a keeper would never start.
        keeper.listen()
        keeper.connect()
        offset = self._offline.clock_offset
        context = self._context(offset)
        self._offline.take_back_after(context.now.timestamp())
        going = self._offline.live_runs()
        self._chains_of_runs = {run_id: self._chain_of(run_id, going) for run_id in going}
        entries: list[Entry] = []
        runs: list[UnlaunchedRun] = []
        for schedule, cursor, waiting in self._line_up(context):
            plan = plan_ticks(schedule, cursor, context._replace(now=waiting.since))
            assert plan.tick is not None
            is_skipped = waiting.since == context.now and self._is_overlap(schedule, plan, going)
            # A freeze may have begun while the tick waited.
            if not is_skipped and (
                cursor.frozen_until(context.now)
                or self._waits_for(schedule, plan, waiting, going, len(runs))
            ):
                self._waiting[cursor.seed, cursor.revision] = waiting
                self._looks[cursor] = (uptime() + TURN_SECONDS, 1)
                continue
            self._looks.pop(cursor, None)
            plan = _skipping(plan) if is_skipped else _after_wait(schedule, cursor, plan, context)
            if plan.policy == "allow" and plan.due_at and plan.due_at <= context.now:
                # No tick is skipped for overlap, so the next has been waiting since it came due.
                self._waiting[cursor.seed, cursor.revision] = WaitingTick(plan.due_at, None)
            teams = copy.get("teams")
            run = _run_of(schedule, cursor, plan.tick, context, teams) if plan.tick else None
            entries.append(self._entry(schedule, cursor, plan, run, waiting.since, context.now))
            if run:
                runs.append(run)
                going[run.run_id] = schedule.schedule_id
                self._chains_of_runs[run.run_id] = waiting.chain
        if entries:
            self._offline.add_to_journal(entries)
            self._handover.launch_offline(runs, offset, self._offline.is_guessing_time)

    def _line_up(self, context: PlanContext) -> list[tuple[Schedule, Cursor, WaitingTick]]:
        """All that have a tick due, in the order in which they are to start."""
        earlier, self._waiting = self._waiting, {}
        line, found = [], []
        for schedule, cursor in self._due():
            waiting = earlier.get((cursor.seed, cursor.revision))
            if (
                waiting
                and waiting.since <= context.now
                and plan_ticks(schedule, cursor, context._replace(now=waiting.since)).tick
            ):
                line.append((schedule, cursor, waiting))
            elif self._look_of(schedule, cursor)[0] <= uptime() + TURN_SECONDS:
                plan = plan_ticks(schedule, cursor, context)
                if plan.tick:
                    found.append((schedule, cursor, plan.tick))
                else:
                    self._looks[cursor] = self._look_from(plan)
        chain = max((tick for schedule, _, tick in found if not schedule.is_async), default=None)
        for schedule, cursor, _ in found:
            waiting = WaitingTick(context.now, None if schedule.is_async else chain)
            line.append((schedule, cursor, waiting))
        return sorted(
            line, key=lambda each: (each[0].schedule_order, each[2].since, each[0].schedule_id)
        )

    def _all_looks(self) -> list[tuple[float, int]]:
        if not self._offline.schedules:
            return []
        offset = self._offline.clock_offset
        if abs(offset - self._offset_of_looks) > STEP_SECONDS:
            self._looks.clear()
            self._offset_of_looks = offset
        if self._offline.guessed_until > uptime() + offset:
            return [(uptime(), 1)]  # The cursors are too far on.
        return [self._look_of(*due) for due in self._due()]

    def _due(self) -> list[tuple[Schedule, Cursor]]:
        # The instant of a boot is an estimate, which may move on with the wall clock.
        return [
            (schedule, cursor)
            for name, (schedule, cursor) in self._offline.schedules.items()
            if "@reboot" not in schedule.mask.lower()
            or not self._offline.has_run_in_this_boot(name)
        ]

    def _context(self, offset: float) -> PlanContext:
        copy = self._offline.copy
        now = datetime.fromtimestamp(uptime() + offset, UTC)
        is_new_boot = self._offline.is_guessing_time
        booted_at = datetime.fromtimestamp(round(offset), UTC) if is_new_boot else None
        return PlanContext(now, copy["zone"], copy["is_enabled"], booted_at=booted_at)

    def _look_of(self, schedule: Schedule, cursor: Cursor) -> tuple[float, int]:
        if cursor not in self._looks:
            if len(self._looks) > 2 * len(self._offline.schedules):
                self._looks.clear()
            plan = plan_ticks(schedule, cursor, self._context(self._offline.clock_offset))
            is_due = plan.tick or (cursor.seed, cursor.revision) in self._waiting
            self._looks[cursor] = (uptime(), 1) if is_due else self._look_from(plan)
        return self._looks[cursor]

    def _look_from(self, plan: Plan) -> tuple[float, int]:
        due_at = plan.due_at.timestamp() if plan.due_at else inf
        return due_at - self._offline.clock_offset, plan.stay_seconds

    def _is_overlap(self, schedule: Schedule, plan: Plan, going: dict[str, str]) -> bool:
        """Whether a tick that has just come due is skipped, as in `cicada_admits`.

        A run on another node may have ended unknown to this one. So a tick waits for that, and the
        database later says what became of it.
        """
        return plan.policy == "skip" and bool(self._rivals_of(schedule, going))

    def _waits_for(
        self,
        schedule: Schedule,
        plan: Plan,
        waiting: WaitingTick,
        going: dict[str, str],
        new_runs: int,
    ) -> str | None:
        """As `cicada_waits_for`. The plan has seen to a pause, a delay and a disabled node."""
        copy = self._offline.copy
        is_taken = schedule.schedule_id in (*going.values(), *copy["taken_elsewhere"])
        if is_taken and plan.policy != "allow":
            if plan.policy == "replace":
                self._keeper.stop(self._rivals_of(schedule, going), "replaced")
            return "overlap"
        if waiting.chain and waiting.chain in self._chains_of_runs.values():
            return "chain"
        if len(going) >= (copy["max_jobs"] or inf) or new_runs >= self._keeper.room:
            return "max_jobs"
        return None

    def _rivals_of(self, schedule: Schedule, going: dict[str, str]) -> list[str]:
        """Its runs that are going, but for past ticks that a person has asked for again."""
        return [
            run_id
            for run_id, schedule_id in going.items()
            if schedule_id == schedule.schedule_id and self._ticket(run_id).get("origin") != "redo"
        ]

    def _chain_of(self, run_id: str, going: dict[str, str]) -> datetime | None:
        """A sync run that began before this agent went offline is in the chain of its tick."""
        if run_id in self._chains_of_runs:
            return self._chains_of_runs[run_id]
        copied = self._offline.schedules.get(going[run_id])
        tick = copied and not copied[0].is_async and self._ticket(run_id).get("scheduled_for")
        return datetime.fromisoformat(tick) if tick else None

    def _ticket(self, run_id: str) -> dict[str, Any]:
        record = self._keeper.records.get(run_id)
        return record.ticket if record else {}

    def _entry(
        self,
        schedule: Schedule,
        cursor: Cursor,
        plan: Plan,
        run: UnlaunchedRun | None,
        waiting_since: datetime,
        now: datetime,
    ) -> Entry:
        assert plan.last_tick is not None
        facts: dict[str, Any] | None = run and {
            "run_id": run.run_id,
            "schedule_id": run.schedule_id,
            "team": schedule.team,
            "slot": run.slot,
            "origin": run.origin,
            "attempt": run.attempt,
            "full_command": run.full_command,
            "scheduled_for": plan.tick and plan.tick.isoformat(),
            "start_time": now.isoformat(),
            "waited_seconds": (now - waiting_since).total_seconds(),
            "boot_id": boot_id(),
        }
        entry = {
            "fleet_id": self._offline.copy["fleet_id"],
            "schedule_id": schedule.schedule_id,
            "seed": cursor.seed,
            "last_tick": plan.last_tick.isoformat(),
            "skips": [dump_skip(skip) for skip in plan.skips],
            "run": facts,
        }
        if not self._offline.is_guessing_time:
            return entry
        # Only first_run_at starts a tick before it is due.
        due_at = plan.last_tick + schedule.delay_in(cursor.slot)
        return entry | {"guessed_due": min(now, due_at).timestamp(), "uptime": uptime()}


def _skipping(plan: Plan) -> Plan:
    """The same plan, with its tick skipped for overlap."""
    if plan.tick is None:
        return plan
    skip = Skip(plan.tick, plan.tick, 1, "overlap", plan.tick_before)
    return plan._replace(tick=None, skips=[*plan.skips, skip])


def _after_wait(schedule: Schedule, cursor: Cursor, plan: Plan, context: PlanContext) -> Plan:
    """Adds the ticks that came due while the plan's own tick waited. They found it waiting, so they
    are skipped for overlap. With `replace`, the newest of them runs instead."""
    if plan.policy in ("allow", "wait") or plan.holds_back:
        return plan
    never_late = schedule._replace(catch_up="latest")
    later = plan_ticks(never_late, cursor._replace(last_tick=plan.last_tick), context)
    skips = [
        skip._replace(reason="overlap") if skip.reason == "late" else skip for skip in later.skips
    ]
    if plan.policy == "replace" and later.tick:
        return later._replace(skips=[*_skipping(plan).skips, *skips])
    later = _skipping(later._replace(skips=skips))
    return plan._replace(skips=[*plan.skips, *later.skips], last_tick=later.last_tick)


def _run_of(
    schedule: Schedule,
    cursor: Cursor,
    tick: datetime,
    context: PlanContext,
    node_teams: dict[str, str | None] | None,
) -> UnlaunchedRun:
    schedule = schedule._replace(adhoc_parameters=None)  # Only the database can use them up.
    run_id = cursor.run_id_of(tick)
    assert run_id is not None
    return UnlaunchedRun(
        run_id,
        schedule.schedule_id,
        "tick",
        tick,
        1,
        None,
        schedule.line,
        schedule,
        date_zone=schedule.zone_name(context.server_zone),
        node_teams=node_teams,
    )
