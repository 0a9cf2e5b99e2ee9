"""The command that archives old runs."""

from time import monotonic
from typing import Annotated

from cicada.cli import terminal
from cicada.cli.app import command, option, read_flag_value
from cicada.core.schedule.values import read_integer
from cicada.core.wording import counted
from cicada.operations.fleet import ArchiveCounts, Fleet

PROGRESS_EVERY_SECONDS = 2


@command
def archive_schedule_log(
    fleet: Fleet,
    days: Annotated[str, option("days_to_keep", "Runs that began within these days stay.", "N")],
) -> None:
    """Move old runs to schedule_log_historical. Agents go on meanwhile."""
    days_to_keep = read_flag_value("days_to_keep", read_integer, days)
    next_report = 0.0

    @terminal.making_way()
    def report(progress: ArchiveCounts) -> None:
        nonlocal next_report
        if progress.seen < progress.old and monotonic() >= next_report:
            print(f"Archived {progress.moved:,} of {progress.old:,} old runs...", flush=True)
            next_report = monotonic() + PROGRESS_EVERY_SECONDS

    with terminal.progress("Archiving"):
        done = fleet.archive_schedule_log(days_to_keep, report)
    print(f"Archived {counted(done.moved, 'run')} older than {counted(days_to_keep, 'day')}.")
    if kept := done.seen - done.moved:
        print(f"Kept {kept:,} still in use, such as each schedule's latest.")
