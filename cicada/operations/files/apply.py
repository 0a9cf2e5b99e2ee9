"""Making the database agree with files of schedules."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import NamedTuple

from cicada.core.cursor import Cursor
from cicada.core.errors import BadInputError, CicadaError
from cicada.core.messages import Argument, Message, Switch
from cicada.core.plan import PlanContext, backlog_of
from cicada.core.schedule.fields import Schedule
from cicada.core.wording import named
from cicada.formats.yaml_schedules import Entry
from cicada.formats.yaml_values import FILE_FIELDS
from cicada.operations.context import Context
from cicada.operations.files.calendars import CalendarChange, changed_calendars, packed_days
from cicada.operations.files.entries import UNSAID, EntryEditor
from cicada.operations.files.pipelines import blaming_entries, pairs_to_show
from cicada.operations.files.sources import Files, check_graph, check_is_as_read
from cicada.operations.load.load_change import NodeChange, load_change
from cicada.operations.schedules.adopted_masks import adopted_masks
from cicada.operations.schedules.editing import check_upstreams, refuse_ids_of_others, stored_for
from cicada.operations.schedules.edits import FleetFacts, Given, read_setting
from cicada.operations.schedules.named_calendars import copy_for
from cicada.operations.schedules.named_limits import check_limits
from cicada.operations.schedules.named_teams import check_teams
from cicada.operations.schedules.pipeline_edits import Pipelines, check_pipelines
from cicada.operations.schedules.ticks import NextPairs
from cicada.store.connection.database import Database
from cicada.store.queries import calendars, edits, limits, servers, sources
from cicada.store.queries.edits import Edit
from cicada.store.queries.schedules import inherited_ticks
from cicada.store.queries.sources import NO_ORIGIN, Origin


class ApplyPreview(NamedTuple):
    """What applying some files changes in the database, or would change."""

    # Only those that create or change something.
    edits: list[Edit]
    pruned: list[Schedule]
    unchanged: int
    # Made by these sources and no longer in their files, but kept since pruning was not asked for.
    left_over: list[str]
    # In the files, but made by hand or by another source.
    foreign: list[str]
    # Those that become this source's by --adopt.
    adopted: list[str]
    # How many past ticks catch_up=all will run, by schedule.
    backlogs: dict[str, int]
    hostnames: dict[int, str]
    # Where each schedule now comes from, if that has changed.
    origins: dict[str, Origin]
    # The old and new max_runs of each limit that changes. A new limit has no old one.
    limits: dict[str, tuple[int | None, int]]
    # The next ticks of the first steps that are made or changed.
    next_pairs: dict[str, NextPairs]
    calendars: dict[str, CalendarChange]
    load: Sequence[NodeChange] = ()

    @property
    def before(self) -> list[Schedule]:
        return [edit.before for edit in self.edits if edit.before] + self.pruned

    @property
    def after(self) -> list[Schedule]:
        # Editing a mask clears its shift.
        return [
            edit.after._replace(smart_interval_mask=None)
            if edit.before and "interval_mask" in edit.values
            else edit.after
            for edit in self.edits
        ]

    @staticmethod
    def differences(edit: Edit) -> dict[str, tuple[object, object]]:
        """Each field's old and new value. A new schedule is compared with the defaults."""
        before = edit.before or UNSAID
        return {
            name: (getattr(before, name), edit.values[name])
            for name in FILE_FIELDS
            if name in edit.values and edit.values[name] != getattr(before, name)
        }


def apply_schedules(
    context: Context, files: Files, *, commit: bool, prune: bool = False, adopt: bool = False
) -> ApplyPreview:
    check_is_as_read(files, prune=prune)
    if context.caller.team and _changed_limits(context.database, files):
        context.caller.require_whole_fleet("Making or changing a limit")
    act = apply_files if commit else preview_files
    done = act(context.database, files, context.config.defaults, prune=prune, adopt=adopt)
    return done._replace(load=load_change(context.database, done.before, done.after))


def preview_files(
    database: Database, files: Files, defaults: Given, *, prune: bool = False, adopt: bool = False
) -> ApplyPreview:
    """Changes nothing, and holds no lock."""
    known = sources.origins(database, files.entries, files.source_names)
    gone = sorted(known.keys() - files.entries.keys())
    stored = edits.read_schedules(database, [*files.entries, *gone])
    setting = read_setting(database)
    had = {each.name: each for each in calendars.list_calendars(database, files.calendars)}
    declared = changed_calendars(files.calendars, had, setting.now.astimezone(UTC).date())
    if declared and database.team:
        raise files.calendars[min(declared)].fault(
            BadInputError("changing a calendar needs an admin of the whole fleet.")
        )
    setting = setting._replace(calendars={**(setting.calendars or {}), **packed_days(declared)})
    reconciler = EntryEditor(setting, defaults)
    ours = set(files.source_names)
    proposed, origins, foreign, adopted, contested = [], {}, [], [], []
    for schedule_id, entry in _with_adopted_masks(database, files.entries, stored).items():
        was = known.get(schedule_id, NO_ORIGIN)
        edit, worded = reconciler.edit_for(entry, stored.get(schedule_id), was.worded_dates)
        proposed.append(edit)
        origin = Origin(files.sources[entry.path], files.is_named, worded)
        if edit.before and was.source not in ours:
            if adopt and origin.source:
                adopted.append(schedule_id)
            elif was.is_named and edit.values:
                contested.append(entry)
            else:
                foreign.append(schedule_id)
                origin = was if was.is_named else was._replace(worded_dates=worded)
        if origin != was:
            origins[schedule_id] = origin
    _refuse_contested(files, contested, known)
    pruned = [stored[each] for each in gone if each in stored] if prune else []
    _check_dependencies(database, files, proposed, pruned)
    changes = [edit for edit in proposed if edit.values]
    with blaming_entries(files.entries):
        check_teams(database, setting, changes)
        pipelines = check_pipelines(database, setting, changes)
    wises = {server.server_id for server in servers.list_servers(database) if server.is_wise}
    edits.refuse_unsupported_by_wise(
        database, [edit for edit in changes if edit.after.server_id in wises]
    )
    return ApplyPreview(
        changes,
        pruned,
        unchanged=len(proposed) - len(changes),
        left_over=[] if prune else gone,
        foreign=foreign,
        adopted=adopted,
        backlogs=_backlogs(database, setting, changes, pipelines),
        hostnames={each: node.hostname for each, node in (setting.nodes or {}).items()},
        origins=origins,
        limits=_changed_limits(database, files),
        next_pairs=pairs_to_show(pipelines, changes),
        calendars=declared,
    )


def apply_files(
    database: Database, files: Files, defaults: Given, *, prune: bool = False, adopt: bool = False
) -> ApplyPreview:
    """All or nothing. Only rows that change are locked, so agents go on with the rest."""
    with database.transaction():
        sources.take_turn(database)
        preview = preview_files(database, files, defaults, prune=prune, adopt=adopt)
        # Each try locks more of the schedules, and a locked one can't change, so the loop ends.
        while not _lock_if_unchanged(database, preview):
            preview = preview_files(database, files, defaults, prune=prune, adopt=adopt)
        edits.forgo_grace(database)
        if preview.limits:
            limits.upsert(database, {name: new for name, (_, new) in preview.limits.items()})
        for name, change in sorted(preview.calendars.items()):
            calendars.write(database, name, change.after, *change.days)
        sources.prune(database, [each.schedule_id for each in preview.pruned])
        if forestalled := edits.write_edits(database, preview.edits):
            refuse_ids_of_others(database, forestalled)
            raise CicadaError(
                f"Somebody else has just made {named(sorted(map(repr, forestalled)))}, "
                "so nothing was changed. Apply again."
            )
        sources.record_origins(database, preview.origins)
    return preview


def _changed_limits(database: Database, files: Files) -> dict[str, tuple[int | None, int]]:
    stored = limits.max_runs(database, files.limits)
    return {
        name: (stored.get(name), limit.max_runs)
        for name, limit in files.limits.items()
        if stored.get(name) != limit.max_runs
    }


def _with_adopted_masks(
    database: Database, entries: Mapping[str, Entry], stored: Mapping[str, Schedule]
) -> dict[str, Entry]:
    # Applying an export must change nothing, so a mask that equals the stored one is left alone.
    differing = {
        each: entry.fields
        for each, entry in entries.items()
        if each not in stored or stored[each].interval_mask != entry.fields.get("interval_mask")
    }
    return dict(entries) | {
        each: entries[each]._replace(fields=entries[each].fields | {"interval_mask": mask})
        for each, mask in adopted_masks(database, differing).items()
    }


def _refuse_contested(files: Files, entries: Sequence[Entry], known: Mapping[str, Origin]) -> None:
    """These would change schedules of another named source, whose next apply would undo that."""
    if not entries:
        return
    first, *rest = entries
    source: Message = () if files.sources[first.path] else ("give a ", Argument("source"), " and ")
    others = named([repr(each.schedule_id) for each in rest]) if rest else None
    raise first.fault(
        f"it belongs to the source {known[first.schedule_id].source!r}, so nothing was changed. "
        "Use another id, or ",
        *source,
        Switch("adopt"),
        " to take it over." + (f" Other sources also have {others}." if others else ""),
    )


def _lock_if_unchanged(database: Database, preview: ApplyPreview) -> bool:
    """Whether nobody has edited those schedules since the preview read them."""
    sources.lock_for_pruning(database, [each.schedule_id for each in preview.pruned])
    read = {each.schedule_id: each for each in preview.before}
    locked = edits.lock_schedules(database, read)
    return locked.keys() == read.keys() and all(
        getattr(each, name) == getattr(read[schedule_id], name)
        for schedule_id, each in locked.items()
        for name in FILE_FIELDS
    )


def _check_dependencies(
    database: Database, files: Files, proposed: Sequence[Edit], pruned: Sequence[Schedule]
) -> None:
    with blaming_entries(files.entries):
        check_upstreams(database, proposed)
        check_limits(database, proposed, files.limits)
    doomed = {each.schedule_id for each in pruned}
    graph = {
        each: ups for each, ups in sources.dependencies(database).items() if each not in doomed
    }
    graph |= {edit.schedule_id: edit.after.run_after or () for edit in proposed}
    _refuse_orphans(graph, doomed)
    check_graph(files, [edit.after for edit in proposed], graph)


def _refuse_orphans(graph: Mapping[str, tuple[str, ...]], doomed: set[str]) -> None:
    for dependant, upstreams in graph.items():
        for upstream in doomed.intersection(upstreams):
            raise BadInputError(
                f"{upstream!r} can't be pruned, as it is in the run_after of {dependant!r}. "
                "Change or delete that first."
            )


def _backlogs(
    database: Database, setting: FleetFacts, changes: Sequence[Edit], pipelines: Pipelines
) -> dict[str, int]:
    catching_up = [edit for edit in changes if edit.after.catch_up == "all"]
    stored = stored_for(database, catching_up)
    inherited = inherited_ticks(database, [edit.schedule_id for edit in catching_up])
    counts = {}
    for edit in catching_up:
        cursor = stored[edit.schedule_id].cursor if edit.schedule_id in stored else Cursor()
        if cursor.last_tick is None:
            cursor = cursor._replace(
                ticks_from=None, inherited_tick=inherited.get(edit.schedule_id)
            )
        cursor = cursor._replace(
            upstreams=pipelines.upstreams.get(edit.schedule_id, ()),
            unpaired=None,
            calendar=copy_for(edit.after, setting.calendars),
        )
        context = PlanContext(setting.now, setting.zone_of_node(edit.after.server_id))
        counts[edit.schedule_id] = backlog_of(edit.after, cursor, context)
    return {schedule_id: count for schedule_id, count in counts.items() if count}
