"""The command that moves a crontab's jobs into Cicada, and back."""

from typing import TYPE_CHECKING, Annotated

import typer

from cicada.cli.app import command, option
from cicada.cli.render import print_table, shown
from cicada.core.errors import BadInputError
from cicada.core.wording import counted, named
from cicada.operations.fleet import Fleet

if TYPE_CHECKING:
    from cicada.operations.fleet import ImportedLine

_File = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="- is standard input. Default: the live crontab."),
]


@command
def import_crontab(
    fleet: Fleet,
    file: _File = None,
    system: Annotated[bool, option("system", "Each line names its user.")] = False,
    user: Annotated[str | None, option("user", "Whose crontab. Default: yours.", "NAME")] = None,
    commit: Annotated[bool, option("commit", "Do it. Without this, print a preview.")] = False,
    enable: Annotated[bool, option("enable", "Enable them, and leave the crontab alone.")] = False,
    take_over: Annotated[
        bool, option("take_over", "Enable them, and comment their lines out.")
    ] = False,
    give_back: Annotated[bool, option("give_back", "Undo --take_over.")] = False,
    use_cron_tz: Annotated[
        bool, option("use_cron_tz", "Read the times in CRON_TZ, as cronie does.")
    ] = False,
) -> None:
    """Make schedules on this node from a crontab."""

    if give_back and (enable or take_over):
        raise BadInputError("--give_back can't go with --enable or --take_over.")
    if give_back:
        _give_back(fleet, file, system, user, commit)
        return
    source_name, imports, warnings = fleet.import_crontab(
        file,
        is_system=system,
        user=user,
        commit=commit,
        enable=enable,
        take_over=take_over,
        use_cron_tz=use_cron_tz,
        on_wait=_say_waiting,
    )
    if not imports:
        print(f"There is no job to import in {shown(source_name)}.")
        return
    _print_imports(imports, enable or take_over, warnings)
    print(f"\n{_outcome(imports, commit, enable, take_over)}")


def _give_back(
    fleet: Fleet, file: str | None, system: bool, user: str | None, commit: bool
) -> None:
    source_name, lines, unstarted = fleet.give_back_crontab(
        file, is_system=system, user=user, commit=commit, on_wait=_say_waiting
    )
    if not lines:
        print(f"Cicada has no job of {shown(source_name)}.")
        return
    print_table(["Line", "Schedule", "Action"], lines)
    if unstarted:
        print(f"\nThe agent may not have started the last tick of {shown(named(unstarted))}.")
    if commit:
        print("\nCron runs these from the next minute. Runs that are going will finish.")
    else:
        print("\nNothing was changed. To give these back to cron, add --commit.")


def _say_waiting(seconds: int) -> None:
    print(f"Waiting {seconds} s, until cron has begun the minute.", flush=True)


def _print_imports(imports: list["ImportedLine"], enable: bool, warnings: list[str]) -> None:
    import yaml

    from cicada.formats.crontab_schedules import mail_routes

    rows = []
    for imported in imports:
        schedule_id, user, job = imported.entry
        work = job.command + (" (with input)" if job.stdin else "")
        rows.append([job.line_number, schedule_id, _action(imported, enable), job.mask, user, work])
    print_table(["Line", "Schedule", "Action", "Mask", "User", "Command"], rows)
    if warnings:
        print("", *map(shown, warnings), sep="\n")
    if routes := mail_routes(imported.entry for imported in imports):
        print("\nFor MAILTO, add this to the config. It mails alerts, not every run's output.")
        print(yaml.safe_dump({"alerts": {"routes": routes}}), end="")


def _action(imported: "ImportedLine", enable: bool) -> str:
    actions = []
    if imported.changes:
        actions.append(f"update {' '.join(imported.changes)}" if imported.stored else "create")
    if enable and not imported.is_enabled:
        actions.append("enable")
    return ", ".join(actions) or "unchanged"


def _outcome(imports: list["ImportedLine"], commit: bool, enable: bool, take_over: bool) -> str:
    jobs = counted(len(imports), "job")
    if take_over and commit:
        return (
            f"Took over {jobs} from the next minute. Those that cron has started will finish. "
            "To undo it, use --give_back."
        )
    if not (take_over or any(_action(imported, enable) != "unchanged" for imported in imports)):
        return "Nothing to change."
    if not commit:
        verb = "take over" if take_over else "import"
        return f"Nothing was changed. To {verb} {jobs}, add --commit."
    if enable or all(imported.is_enabled for imported in imports):
        return f"Imported {jobs}, enabled."
    return (
        f"Imported {jobs}. New schedules are disabled, since cron may still run them. "
        "To switch, use --take_over."
    )
