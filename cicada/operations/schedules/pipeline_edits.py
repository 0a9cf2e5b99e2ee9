"""What edits would do to the pipelines that they touch, worked out before anything is written.

`cicada_source_of` works out the same sources for stored schedules. A preview can't use that, since
it writes nothing, and `apply_schedules --check` has no database at all.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any

from cicada.core.cursor import Cursor
from cicada.core.messages import Label
from cicada.core.pipelines.sources import MaskSource, Source, Upstream, source_of_step
from cicada.core.plan import PlanContext
from cicada.core.schedule.fields import Schedule
from cicada.operations.schedules.edits import FleetFacts, RefusedScheduleError, read_setting
from cicada.operations.schedules.guesses import guess_between
from cicada.operations.schedules.named_calendars import copy_for
from cicada.store.connection.database import Database
from cicada.store.queries import edits, steps
from cicada.store.queries.edits import Edit
from cicada.store.queries.schedules import LastRun, StoredSchedule

# The fields that decide a schedule's ticks. Of those edited, a refusal names the first.
_TIMING_FIELDS = (
    *("run_after", "interval_mask", "smart_interval_mask", "timezone", "first_run_date"),
    *("last_run_date", "server_id", "server_tags", "calendar", "on_holiday"),
)
_NO_TICKS = MaskSource("@manual")
# Joins of joins can double in size at each level. The database gives up at about this many masks.
_MOST_MASKS = 500


class Pipelines:
    """Some schedules, with where each step's upstreams get their ticks from.

    An upstream that is not among them is taken to have no ticks.
    """

    def __init__(
        self, setting: FleetFacts, schedules: Mapping[str, Schedule], since: Mapping[str, datetime]
    ) -> None:
        self.schedules = schedules
        self._setting = setting
        self._since = since
        # For each step, with every step after its upstreams.
        self.upstreams: dict[str, tuple[Upstream, ...]] = {}
        graph = {name: each.run_after for name, each in schedules.items() if each.run_after}
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError:
            order = []  # It is refused for that.
        sources: dict[str, Source] = {}
        mask_counts: dict[Source, int] = {}
        for name in order:
            if name in graph:
                listed = dict.fromkeys(graph[name])
                self.upstreams[name] = tuple(Upstream(each, sources[each]) for each in listed)
            sources[name] = self._source_of(name, mask_counts)

    def guess_at(self, step_id: str) -> str | None:
        if step_id not in self.upstreams or self.schedules[step_id].has_mask:
            return None
        return guess_between(self.upstreams[step_id], self._setting.now)

    def as_stored(self, step_id: str) -> StoredSchedule:
        """The step as it would be read back, but with no history."""
        schedule, now = self.schedules[step_id], self._setting.now
        cursor = Cursor(
            ticks_from=self._since.get(step_id),
            upstreams=self.upstreams[step_id],
            calendar=copy_for(schedule, self._setting.calendars),
        )
        context = PlanContext(now, self._setting.zone_of_node(schedule.server_id))
        no_run = LastRun(None, None, None, None)
        return StoredSchedule(schedule, cursor, context, None, no_run, None, None)

    def _source_of(self, name: str, mask_counts: dict[Source, int]) -> Source:
        schedule = self.schedules.get(name)
        node = schedule and (self._setting.nodes or {}).get(schedule.server_id or 0)
        if schedule is None or (node and node.is_wise):
            return _NO_TICKS
        if schedule.has_mask:
            is_anchored = "first at" in " ".join(schedule.mask.lower().split())
            return MaskSource(
                schedule.mask,
                schedule.zone_name(node.timezone if node else None) or "UTC",
                schedule.first_run_date,
                schedule.last_run_date,
                self._since.get(name, self._setting.now) if is_anchored else None,
                copy_for(schedule, self._setting.calendars),
            )
        upstreams = self.upstreams.get(name, ())
        count = sum(mask_counts.get(each, 1) for each in {each.source for each in upstreams})
        if not 0 < count <= _MOST_MASKS:
            return _NO_TICKS
        source = source_of_step(upstreams)
        mask_counts[source] = count
        return source


def check_pipelines(database: Database, setting: FleetFacts, proposed: Sequence[Edit]) -> Pipelines:
    """The pipelines as the edits would leave them. Refuses an edit that makes a join a guess."""
    retimed = {edit.schedule_id: edit for edit in proposed if retimed_field(edit)}
    known = [edit.schedule_id for edit in proposed if edit.before and _may_matter(edit)]
    new = {edit.schedule_id for edit in proposed if edit.before is None}
    named = {each for edit in retimed.values() for each in edit.after.run_after or ()} - new
    found = steps.pipelines_around(database, known, list(named)) if known or named else []
    before = {schedule.schedule_id: schedule for schedule, _ in found}
    since = {schedule.schedule_id: start for schedule, start in found if start}
    after = Pipelines(
        setting,
        before | {name: as_written(edit) for name, edit in retimed.items()},
        {name: start for name, start in since.items() if name not in retimed},
    )
    refuse_new_guesses(Pipelines(setting, before, since), after, retimed)
    return after


def check_moves(database: Database, targets: Mapping[str, dict[str, Any]]) -> None:
    """For schedules that get these fields by a move, which may change the zone of their masks."""
    moves = [
        Edit(before, before._replace(**targets[name]), targets[name])
        for name, before in edits.read_schedules(database, targets).items()
    ]
    check_pipelines(database, read_setting(database), moves)


def refuse_new_guesses(before: Pipelines, after: Pipelines, edited: Mapping[str, Edit]) -> None:
    # For each schedule, the nearest edit at or above it.
    causes = {name: edit for name, edit in edited.items() if retimed_field(edit)}
    for step_id, upstreams in after.upstreams.items():
        above = (causes[each.schedule_id] for each in upstreams if each.schedule_id in causes)
        cause = causes.get(step_id) or next(above, None)
        if cause is None:
            continue
        causes[step_id] = cause
        if (apart := after.guess_at(step_id)) and not before.guess_at(step_id):
            raise RefusedScheduleError(
                cause.schedule_id,
                Label(retimed_field(cause) or "run_after", is_field=True),
                f"which runs {step_id!r} is to read would be a guess: {apart}. Give {step_id!r} an "
                "interval_mask, and each of its ticks reads every upstream's latest tick.",
            )


def retimed_field(edit: Edit) -> str | None:
    before = edit.before
    for name in _TIMING_FIELDS:
        if name in edit.values and edit.values[name] != (before and getattr(before, name)):
            return name
    return None


def _may_matter(edit: Edit) -> bool:
    """A step whose catch_up is edited needs its upstreams too, for the count of its backlog."""
    return bool(edit.after.run_after or retimed_field(edit))


def as_written(edit: Edit) -> Schedule:
    """Editing a mask clears its shift."""
    if edit.before and edit.before.interval_mask != edit.after.interval_mask:
        return edit.after._replace(smart_interval_mask=edit.values.get("smart_interval_mask"))
    return edit.after
