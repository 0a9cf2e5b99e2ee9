"""Commands for schedules that are kept in YAML files."""

import gc
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from cicada.cli.app import Session, ShowEnv, Tags, command, option, read_flag_value
from cicada.cli.commands.load.load_change import print_load_change
from cicada.cli.render import shown
from cicada.core.errors import BadInputError
from cicada.core.schedule.fields import FIELDS, HIDDEN
from cicada.core.schedule.kinds import VARIABLES
from cicada.core.schedule.values import read_integer, read_names
from cicada.operations.wording import counted, named

if TYPE_CHECKING:
    from cicada.operations.files.apply import Plan

_Paths = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="YAML files. - is standard input.")
]
_Source = Annotated[
    str | None,
    option("source", "What the files count as. Default: this host and each file's path.", "NAME"),
]


@command
def apply_schedules(
    session: Session,
    paths: _Paths,
    commit: Annotated[bool, option("commit", "Make the changes, all or none.")] = False,
    prune: Annotated[
        bool, option("prune", "Delete schedules that this source made and no longer lists.")
    ] = False,
    check: Annotated[bool, option("check", "Only validate, with no database.")] = False,
    source: _Source = None,
    adopt: Annotated[
        bool, option("adopt", "Take over every schedule in the files, even another source's.")
    ] = False,
) -> None:
    """Show how files of schedules differ from the database. With --commit, apply them."""
    from cicada.operations.files import apply
    from cicada.operations.files.sources import check_files, configured_defaults, read_files
    from cicada.operations.load.load_change import load_change

    if check and commit:
        raise BadInputError("--check changes nothing, so it can't go with --commit.")
    gc.set_threshold(100_000)  # A large file makes many objects and no cycles.
    files = read_files(paths, source, prune=prune)
    if check:
        check_files(files, configured_defaults(session.config_path, session.environment))
        print(f"No faults in {counted(len(files.entries), 'schedule')}.")
        return
    with session.database() as database:
        act = apply.apply_files if commit else apply.plan_files
        plan = act(database, files, session.config.defaults, prune=prune, adopt=adopt)
        sys.stdout.writelines(f"{line}\n" for line in _diff(plan))
        print_load_change(load_change(database, plan.before, plan.after))
    _print_notes(plan, files.source_names if prune else [])
    print(_summary(plan, commit))


@command
def export_schedules(
    session: Session,
    server_id: Annotated[str | None, option("server_id", "Those of this server.", "N")] = None,
    tag: Tags = None,
    show_env: ShowEnv = False,
) -> None:
    """Print schedules as YAML for apply_schedules. env is left out unless asked for."""
    from cicada.operations.files import export

    with session.database() as database:
        text = export.export_schedules(
            database,
            session.config.defaults,
            server_id=read_flag_value("server_id", read_integer, server_id),
            tags=read_flag_value("tag", read_names, ",".join(tag) if tag else None),
            show_env=show_env,
        )
    sys.stdout.buffer.write(text.encode())  # The file is UTF-8, whatever the terminal is.


def _diff(plan: "Plan") -> Iterator[str]:
    from cicada.operations.files.apply import differences

    for edit in plan.edits:
        yield f"{'~' if edit.before else '+'} {shown(edit.schedule_id)}"
        for name, (old, new) in differences(edit).items():
            if FIELDS[name].kind is VARIABLES:
                yield from _variable_lines(name, old, new)
            else:
                was = f"{_value(plan, name, old)} -> " if edit.before else ""
                yield f"    {name}: {was}{_value(plan, name, new)}"
        if backlog := plan.backlogs.get(edit.schedule_id):
            once = "" if edit.after.is_enabled else " once it is enabled"
            yield f"    With catch_up=all, {counted(backlog, 'past tick')} will run{once}."
    for schedule in plan.pruned:
        yield f"- {shown(schedule.schedule_id)}"


def _value(plan: "Plan", name: str, value: object) -> str:
    if value is None:
        return "(none)"
    if name == "server_id" and isinstance(value, int):
        return f"{value} ({shown(plan.hostnames.get(value))})"
    if isinstance(value, dict | list):
        return shown(json.dumps(value, ensure_ascii=False))
    return shown(value)


def _variable_lines(field: str, old: object, new: object) -> Iterator[str]:
    had, has = (each if isinstance(each, dict) else {} for each in (old, new))
    for name in sorted(had.keys() | has.keys()):
        if had.get(name) != has.get(name):
            what = "removed" if name not in has else "changed" if name in had else "added"
            yield f"    {field}.{shown(name)}: {HIDDEN} ({what})"


def _print_notes(plan: "Plan", pruned_sources: list[str]) -> None:
    notes = {
        "Now counted as made by this source": plan.adopted,
        "No longer in the files, and kept without --prune": plan.left_over,
        "Source for --prune": pruned_sources,
        "Made elsewhere, so never pruned without --adopt": plan.foreign if pruned_sources else [],
    }
    for note, names in notes.items():
        if names:
            print(f"{note}: {shown(named(names))}")


def _summary(plan: "Plan", commit: bool) -> str:
    if not (plan.edits or plan.pruned or plan.adopted):
        return f"No changes: {counted(plan.unchanged, 'schedule')} unchanged."
    new = sum(edit.before is None for edit in plan.edits)
    counts = f"{new:,}", f"{len(plan.edits) - new:,}", f"{len(plan.pruned):,}"
    if commit:
        return "{} created, {} changed, {} deleted, {:,} unchanged.".format(*counts, plan.unchanged)
    return (
        "{} to create, {} to change, {} to delete, {:,} unchanged. "
        "Nothing was changed. To apply this, add --commit."
    ).format(*counts, plan.unchanged)
