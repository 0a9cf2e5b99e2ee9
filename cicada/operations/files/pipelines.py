"""Checking the joins in files of schedules, and previewing their steps' ticks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice

from cicada.formats.yaml_schedules import Entry
from cicada.operations.schedules.edits import FleetFacts, RefusedScheduleError
from cicada.operations.schedules.pipeline_edits import Pipelines, refuse_new_guesses
from cicada.operations.schedules.ticks import NextPairs, next_pairs
from cicada.store.queries.edits import Edit

MOST_STEPS_PREVIEWED = 100


@contextmanager
def blaming_entries(entries: Mapping[str, Entry]) -> Iterator[None]:
    """Gives a refusal the file and the line of the schedule at fault."""
    try:
        yield
    except RefusedScheduleError as error:
        raise entries[error.schedule_id].fault(*error.parts, fields=error.fields) from None


def pairs_to_show(pipelines: Pipelines, changes: Sequence[Edit]) -> dict[str, NextPairs]:
    step_ids = (edit.schedule_id for edit in changes if edit.schedule_id in pipelines.upstreams)
    return {
        step_id: next_pairs(pipelines.as_stored(step_id))
        for step_id in islice(step_ids, MOST_STEPS_PREVIEWED)
    }


def check_joins(
    entries: Mapping[str, Entry], setting: FleetFacts, proposed: Sequence[Edit]
) -> None:
    """With no database, nodes' zones are unknown. So masks are compared only if each has a zone
    that needs no node, or if they all take the zone of one node."""
    maskless = [each for each in proposed if each.after.run_after and not each.after.has_mask]
    awaited = {name for each in maskless for name in each.after.run_after or ()}
    by_node = defaultdict(list)
    for edit in proposed:
        schedule = edit.after
        if schedule.has_mask and edit.schedule_id in awaited:
            has_zone = schedule.timezone or schedule.server_tags or schedule.task_type
            node = str(entries[edit.schedule_id].fields.get("server_id"))
            by_node[None if has_zone else node].append(edit)
    for masked in by_node.values():
        edited = {edit.schedule_id: edit for edit in (*masked, *maskless)}
        after = Pipelines(setting, {name: edit.after for name, edit in edited.items()}, {})
        with blaming_entries(entries):
            refuse_new_guesses(Pipelines(setting, {}, {}), after, edited)
