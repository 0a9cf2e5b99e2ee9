"""What a person should know about a crontab before Cicada runs it."""

import os
from collections.abc import Iterator

from cicada.core.wording import named
from cicada.operations.crontab.importing import ImportedLine, Reading
from cicada.operations.crontab.sources import own_user, system_sources

# Every imported job sets these for itself, or only cron reads them.
_NEVER_INHERITED = {"SHELL", "PATH", "HOME", "LOGNAME", "MAILTO", "MAILFROM", "CRON_TZ"}


def warnings_about(
    reading: Reading, imports: list[ImportedLine], *, use_cron_tz: bool
) -> Iterator[str]:
    for job in reading.agent_lines:
        yield f"Line {job.line_number} is Cicada's own, and is left out."
    if zoned := [imported for imported in imports if imported.entry.line.variables.get("CRON_TZ")]:
        yield f"{_lines(zoned)}: " + (
            "CRON_TZ is the zone of the times, as in cronie."
            if use_cron_tz
            else "CRON_TZ does not change the times, as in Debian's cron. For cronie's reading "
            "(Red Hat, Amazon Linux), add --use_cron_tz."
        )
    settings = (each for imported in imports for each in imported.entry.line.variables.items())
    if padded := sorted({name for name, value in settings if value.endswith((" ", "\t"))}):
        yield (
            f"The quoted blanks at the end of {named(padded)} are kept, as cron's manual says. "
            "Debian's daemon drops them."
        )
    for manager in ("Ansible", "Puppet"):
        if managed := [imported for imported in imports if imported.entry.line.manager == manager]:
            yield (
                f"{_lines(managed)}: {manager} would put this back after a take-over, and it "
                f"would run twice. Remove it from {manager} too."
            )
    if paused := [
        imported for imported in imports if imported.stored and imported.stored.paused_at
    ]:
        yield f"{_lines(paused)}: the schedule has a pause, which an import does not lift."
    agents_own = {name for job in reading.agent_lines for name in job.variables} - _NEVER_INHERITED
    exposed = [
        imported
        for imported in imports
        if imported.entry.user == own_user() and agents_own - imported.entry.line.variables.keys()
    ]
    if exposed:
        names = sorted(agents_own - exposed[0].entry.line.variables.keys())
        yield (
            f"{_lines(exposed)}: the job would inherit {named(names)} from the agent. To avoid "
            "that, move Cicada's line above the setting."
        )
    source = reading.source
    if source.is_system and source.path and source.path != "-":
        read_by_cron = {os.path.realpath(each.path or "") for each in system_sources()}
        if os.path.realpath(source.path) not in read_by_cron:
            yield f"Debian's cron does not read {source.path}. If it is a copy, use the original."


def _lines(imports: list[ImportedLine]) -> str:
    numbers = [str(imported.entry.line.line_number) for imported in imports]
    return f"Line{'s' if len(numbers) > 1 else ''} {named(numbers)}"
