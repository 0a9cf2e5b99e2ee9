"""The files of one apply, the source that each counts as, and what needs no database to check."""

import os
import socket
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from cicada.config import find_config
from cicada.config.loading import chosen_environment
from cicada.config.sections import read_sections
from cicada.core.errors import BadInputError
from cicada.core.limits import read_limit_name, read_max_runs
from cicada.core.masks.doubts import refuse_doubtful
from cicada.core.messages import Label
from cicada.core.schedule.fields import Schedule, read_field
from cicada.core.schedule.values import text_of_at_most
from cicada.core.wording import named
from cicada.formats.yaml_calendars import DeclaredCalendar
from cicada.formats.yaml_schedules import STANDARD_INPUT, DeclaredLimit, Entry, read_file
from cicada.formats.yaml_values import FILE_FIELDS
from cicada.operations.context import Context
from cicada.operations.files.calendars import changed_calendars
from cicada.operations.files.entries import EntryEditor
from cicada.operations.files.pipelines import check_joins
from cicada.operations.schedules.edits import FleetFacts


class Files(NamedTuple):
    """What some files list, and the source that each file counts as."""

    entries: dict[str, Entry]
    # By path. A pipe has none unless it is given one.
    sources: dict[str, str | None]
    # Whether --source named them.
    is_named: bool
    limits: dict[str, DeclaredLimit]
    calendars: dict[str, DeclaredCalendar]

    @property
    def source_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self.sources.values())))


def read_files(paths: Sequence[str], source: str | None = None, *, prune: bool = False) -> Files:
    if source is not None and not text_of_at_most(255)(source).strip():
        raise BadInputError("--source is empty. Give a name, such as the repository's.")
    files = Files(
        {}, {path: source or _default_source(path) for path in paths}, bool(source), {}, {}
    )
    for path, its_source in files.sources.items():
        entries, limits, only_declares, calendars = read_file(path)
        # Where each file is a source, one that only declares may have lost its schedules.
        if prune and not entries and not (only_declares and source):
            raise _nothing_to_keep(path)
        for limit in limits:
            _declare(files, limit)
        for calendar in calendars:
            if (
                known := files.calendars.setdefault(calendar.name, calendar)
            ).given != calendar.given:
                raise calendar.fault(
                    BadInputError(f"it differs in {known.path}, line {known.line}. Keep one.")
                )
        if prune and its_source is None:
            raise BadInputError(f"{path} is not a plain file, so --prune needs --source NAME.")
        for entry in entries:
            try:
                read_field("schedule_id", entry.schedule_id, UTC)
            except BadInputError as error:
                raise entry.fault(str(error)) from None
            first = files.entries.setdefault(entry.schedule_id, entry)
            if first is not entry:
                raise entry.fault(f"it is already in {first.path}, line {first.line}. Keep one.")
    if prune and paths and not files.entries:
        raise _nothing_to_keep(paths[0])
    return files


def check_is_as_read(files: Files, *, prune: bool) -> None:
    """A caller of the API makes its own `Files`, which `read_files` may never have seen."""
    entries_fit = all(
        each == entry.schedule_id
        and entry.path in files.sources
        and entry.fields.keys() <= FILE_FIELDS.keys()
        for each, entry in files.entries.items()
    )
    if not entries_fit or (prune and files.sources and not files.entries):
        raise BadInputError("Those are not schedules as apply_schedules reads them from files.")
    for name, limit in files.limits.items():
        read_limit_name(name)
        read_max_runs(limit.max_runs)


def _nothing_to_keep(path: str) -> BadInputError:
    return BadInputError(
        f"{path} has no schedules, so --prune is refused. "
        "To remove the last of them, use: cicada delete_schedule"
    )


def _declare(files: Files, limit: DeclaredLimit) -> None:
    """Several files may declare a limit that they share, if they agree."""
    first = files.limits.setdefault(limit.name, limit)
    if first.max_runs != limit.max_runs:
        raise BadInputError(
            f"{limit.path}, line {limit.line}: the limit {limit.name!r} has max_runs "
            f"{first.max_runs} in {first.path}, line {first.line}. Keep one."
        )


def read_schedule_files(
    context: Context, paths: Sequence[str], source: str | None = None, *, prune: bool = False
) -> Files:
    return read_files(paths, source, prune=prune)


def check_files(context: Context, files: Files) -> None:
    """Nodes, upstreams outside the files, and the values that `***` keeps are taken to exist."""
    # Only the defaults are read, so that this works with no config, or one that names no database.
    site = context.site
    sections = read_sections(find_config(site.config_path), chosen_environment(site.environment))
    defaults = dict(sections.get("defaults", {}))
    setting = FleetFacts(datetime.now(UTC))
    changed_calendars(files.calendars, {}, setting.now.date())
    reconciler = EntryEditor(setting, defaults)
    proposed = [reconciler.edit_for(entry, None, {})[0] for entry in files.entries.values()]
    for entry, edit in zip(files.entries.values(), proposed, strict=True):
        try:
            refuse_doubtful(edit.after.interval_mask or "@manual")
        except BadInputError as doubt:
            raise entry.fault(Label("interval_mask", is_field=True), *doubt.parts) from None
    check_graph(files, [edit.after for edit in proposed], {})
    check_joins(files.entries, setting, proposed)


def check_graph(
    files: Files, schedules: Sequence[Schedule], others: Mapping[str, tuple[str, ...]]
) -> None:
    """The database would refuse these too, but only when applying, and naming no line."""
    graph = {**others, **{each.schedule_id: each.run_after or () for each in schedules}}
    try:
        TopologicalSorter({each: above for each, above in graph.items() if above}).prepare()
    except CycleError as error:
        cycle = error.args[1][1:]
        entry = next(files.entries[each] for each in cycle if each in files.entries)
        raise entry.fault(
            f"run_after: it would wait for itself, in a cycle of {named(list(map(repr, cycle)))}."
        ) from None
    awaited = set().union(*graph.values())
    for each in schedules:
        if each.server_tags and each.run_on == "all" and each.schedule_id in awaited:
            raise files.entries[each.schedule_id].fault(
                "run_on: with all, it has a result for each node, so no run_after can name it."
            )


def _default_source(path: str) -> str | None:
    """The same path on another machine may be another file, whose schedules must not be pruned."""
    if path == STANDARD_INPUT or not os.path.isfile(path):
        return None
    return f"{socket.gethostname()}:{os.path.realpath(path)}"
