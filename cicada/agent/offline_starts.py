"""Starting `run_offline` schedules from the node's own copy, while the database is away."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from cicada.agent.handover import Handover
from cicada.agent.keeper_link import KeeperLink
from cicada.agent.offline import Offline
from cicada.agent.offline_files import Entry
from cicada.core.cursor import Cursor
from cicada.core.ledger import Skip, dump_skip
from cicada.core.plan import Occasion, Plan, plan_ticks
from cicada.core.schedule import Schedule
from cicada.keeper.clock import boot_id, uptime
from cicada.store.agent import UnlaunchedRun

# How soon a tick that waits for its turn is looked at again.
TURN_SECONDS = 0.1
# A wall clock that moves by more than this against the uptime has been set.
STEP_SECONDS = 0.25


class OfflineStarts:
    def __init__(self, offline: Offline, keeper: KeeperLink, handover: Handover) -> None:
        self._offline = offline
        self._keeper = keeper
        self._handover = handover
        # For each cursor: the uptime at which it is next due, and how long to stay for that.
        self._looks: dict[Cursor, tuple[float, int]] = {}
        self._offset_of_looks = 0.0

    @property
    def next_due_at(self) -> float:
        """An uptime."""
        return min((due_at for due_at, _ in self._all_looks()), default=float("inf"))

    @property
    def is_tick_near(self) -> bool:
        return any(due_at - uptime() <= stay_seconds for due_at, stay_seconds in self._all_looks())

    def start_what_is_due(self) -> None:
        if self.next_due_at > uptime():
            return
        keeper, copy = self._keeper, self._offline.copy
        keeper.fleet_id = keeper.fleet_id or copy["fleet_id"]
        keeper.connect()
        keeper.listen()
        offset = self._offline.clock_offset
        occasion = self._occasion(offset)
        self._offline.take_back_after(occasion.now.timestamp())
        # With all that wait for their turn, or a later one could jump the queue.
        due = [each for each in self._due() if self._look_of(*each)[0] <= uptime() + TURN_SECONDS]
        going = Counter(self._offline.live_runs().values())
        entries: list[Entry] = []
        runs: list[UnlaunchedRun] = []
        for schedule, cursor in sorted(
            due, key=lambda each: (each[0].schedule_order, each[0].schedule_id)
        ):
            plan = plan_ticks(schedule, cursor, occasion)
            if plan.tick is None:
                self._looks[cursor] = self._look_from(plan)
                continue
            verdict = self._verdict(schedule, plan, going, len(runs))
            if verdict == "wait":
                self._looks[cursor] = (uptime() + TURN_SECONDS, 1)
                continue
            self._looks.pop(cursor, None)
            run = _run_of(schedule, cursor, plan.tick) if verdict == "run" else None
            entries.append(self._entry(schedule, cursor, plan, plan.tick, run, occasion.now))
            if run:
                runs.append(run)
                going[schedule.schedule_id] += 1
        if entries:
            self._offline.note(entries)
            self._handover.launch_offline(runs, offset, self._offline.is_guessing_time)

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

    def _occasion(self, offset: float) -> Occasion:
        copy = self._offline.copy
        now = datetime.fromtimestamp(uptime() + offset, UTC)
        is_new_boot = self._offline.is_guessing_time
        booted_at = datetime.fromtimestamp(round(offset), UTC) if is_new_boot else None
        return Occasion(now, copy["zone"], copy["is_enabled"], booted_at=booted_at)

    def _look_of(self, schedule: Schedule, cursor: Cursor) -> tuple[float, int]:
        if cursor not in self._looks:
            if len(self._looks) > 2 * len(self._offline.schedules):
                self._looks.clear()
            plan = plan_ticks(schedule, cursor, self._occasion(self._offline.clock_offset))
            self._looks[cursor] = (uptime(), 1) if plan.tick else self._look_from(plan)
        return self._looks[cursor]

    def _look_from(self, plan: Plan) -> tuple[float, int]:
        due_at = plan.due_at.timestamp() if plan.due_at else float("inf")
        return due_at - self._offline.clock_offset, plan.stay_seconds

    def _verdict(self, schedule: Schedule, plan: Plan, going: Counter[str], new_runs: int) -> str:
        """'run', 'wait' or 'skip', by the rules that the database applies when it is there."""
        copy, schedules = self._offline.copy, self._offline.schedules
        is_taken = going[schedule.schedule_id] or schedule.schedule_id in copy["taken_elsewhere"]
        if is_taken and plan.policy != "allow":
            if plan.policy == "replace":
                runs = self._offline.live_runs().items()
                self._keeper.stop(
                    [run for run, of in runs if of == schedule.schedule_id], "replaced"
                )
            return "skip" if plan.policy == "skip" else "wait"
        is_full = (
            going.total() >= (copy["max_jobs"] or float("inf")) or new_runs >= self._keeper.room
        )
        is_behind = not schedule.is_async and any(
            not schedules[other][0].is_async for other in going if other in schedules
        )
        return "wait" if is_full or is_behind else "run"

    def _entry(
        self,
        schedule: Schedule,
        cursor: Cursor,
        plan: Plan,
        tick: datetime,
        run: UnlaunchedRun | None,
        now: datetime,
    ) -> Entry:
        overlap = [] if run else [Skip(tick, tick, 1, "overlap", plan.tick_before)]
        facts: dict[str, Any] | None = run and {
            "run_id": run.run_id,
            "schedule_id": run.schedule_id,
            "slot": run.slot,
            "origin": run.origin,
            "attempt": run.attempt,
            "full_command": run.full_command,
            "scheduled_for": tick.isoformat(),
            "start_time": now.isoformat(),
            "boot_id": boot_id(),
        }
        entry = {
            "fleet_id": self._offline.copy["fleet_id"],
            "schedule_id": schedule.schedule_id,
            "seed": cursor.seed,
            "last_tick": (plan.last_tick or tick).isoformat(),
            "skips": [dump_skip(skip) for skip in [*plan.skips, *overlap]],
            "run": facts,
        }
        if not self._offline.is_guessing_time:
            return entry
        # Only first_run_at starts a tick before it is due.
        return entry | {"guessed_due": min(now, tick + schedule.delay).timestamp()}


def _run_of(schedule: Schedule, cursor: Cursor, tick: datetime) -> UnlaunchedRun:
    schedule = schedule._replace(adhoc_parameters=None)  # Only the database can use them up.
    run_id = cursor.run_id_of(tick)
    assert run_id is not None
    return UnlaunchedRun(
        run_id, schedule.schedule_id, "tick", tick, 1, None, schedule.line, schedule
    )
