"""The command that moves a crontab's jobs into Cicada, and back."""

from typing import TYPE_CHECKING, Annotated

import typer

from cicada.cli.app import Session, command, option
from cicada.cli.render import print_table, shown
from cicada.core.errors import BadInputError
from cicada.operations.nodes.servers import own_node_id
from cicada.operations.wording import counted, named

if TYPE_CHECKING:
    from cicada.operations.crontab.importing import Reading, Step

_File = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="- is standard input. Default: the live crontab."),
]


@command
def import_crontab(
    session: Session,
    file: _File = None,
    system: Annotated[bool, option("system", "Each line names its user.")] = False,
    user: Annotated[str | None, option("user", "Whose crontab. Default: yours.", "NAME")] = None,
    commit: Annotated[bool, option("commit", "Carry out the plan.")] = False,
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
    from cicada.operations.crontab import handover, importing, warnings
    from cicada.operations.crontab.doubles import find_doubles
    from cicada.operations.crontab.sources import source_of

    if give_back and (enable or take_over):
        raise BadInputError("--give_back can't go with --enable or --take_over.")
    source = source_of(file, is_system=system, user=user)
    if take_over or give_back:
        handover.check_is_live(source)
    config = session.config
    reading = importing.read_jobs(source, source.read(), config.node)
    if give_back:
        _give_back(session, reading, commit)
        return
    steps = importing.checked_steps(reading, config.node, use_cron_tz=use_cron_tz)
    if not steps:
        print(f"There is no job to import in {shown(source.name)}.")
        return
    with session.database() as database:
        server_id = own_node_id(database, config.node)
        steps = importing.against_database(database, steps)
        notes = list(warnings.notes_on(reading, steps, use_cron_tz=use_cron_tz))
        if take_over and commit:
            handover.take_over(database, config, server_id, reading, steps, _say_waiting)
        elif take_over:
            notes += handover.obstacles(database, config, server_id, steps)
        else:
            notes += importing.user_problems(steps, config.node)
            if commit:
                importing.make_schedules(database, server_id, steps, enable=enable)
        if commit and (doubles := find_doubles(database, config.node)):
            notes.append(f"Both cron and Cicada now run {named(doubles)}.")
    _print_plan(steps, enable or take_over, notes)
    print(f"\n{_outcome(steps, commit, enable, take_over)}")


def _give_back(session: Session, reading: "Reading", commit: bool) -> None:
    from cicada.operations.crontab import handover

    with session.database() as database:
        returns = handover.plan_give_back(database, reading)
        if not returns:
            print(f"Cicada has no job of {shown(reading.source.name)}.")
            return
        unstarted = handover.give_back(database, reading, _say_waiting) if commit else []
    print_table(["Line", "Schedule", "Action"], returns)
    if unstarted:
        print(f"\nThe agent may not have started the last tick of {shown(named(unstarted))}.")
    if commit:
        print("\nCron runs these from the next minute. Runs that are going will finish.")
    else:
        print("\nNothing was changed. To give these back to cron, add --commit.")


def _say_waiting(seconds: int) -> None:
    print(f"Waiting {seconds} s, until cron has begun the minute.", flush=True)


def _print_plan(steps: list["Step"], enable: bool, notes: list[str]) -> None:
    import yaml

    from cicada.formats.crontab_schedules import mail_routes

    rows = []
    for step in steps:
        schedule_id, user, job = step.entry
        work = job.command + (" (with input)" if job.stdin else "")
        rows.append([job.line_number, schedule_id, _action(step, enable), job.mask, user, work])
    print_table(["Line", "Schedule", "Action", "Mask", "User", "Command"], rows)
    if notes:
        print("", *map(shown, notes), sep="\n")
    if routes := mail_routes(step.entry for step in steps):
        print("\nFor MAILTO, add this to the config. It mails alerts, not every run's output.")
        print(yaml.safe_dump({"alerts": {"routes": routes}}), end="")


def _action(step: "Step", enable: bool) -> str:
    actions = []
    if step.changes:
        actions.append(f"update {' '.join(step.changes)}" if step.stored else "create")
    if enable and not step.is_enabled:
        actions.append("enable")
    return ", ".join(actions) or "unchanged"


def _outcome(steps: list["Step"], commit: bool, enable: bool, take_over: bool) -> str:
    jobs = counted(len(steps), "job")
    if take_over and commit:
        return (
            f"Took over {jobs} from the next minute. Those that cron has started will finish. "
            "To undo it, use --give_back."
        )
    if not (take_over or any(_action(step, enable) != "unchanged" for step in steps)):
        return "Nothing to change."
    if not commit:
        verb = "take over" if take_over else "import"
        return f"Nothing was changed. To {verb} {jobs}, add --commit."
    if enable or all(step.is_enabled for step in steps):
        return f"Imported {jobs}, enabled."
    return (
        f"Imported {jobs}. New schedules are disabled, since cron may still run them. "
        "To switch, use --take_over."
    )
