"""Jobs that run both from a crontab and from Cicada."""

import shlex
from contextlib import suppress

from cicada.config import NodeConfig
from cicada.core.errors import BadInputError, CicadaError
from cicada.core.schedule.fields import Schedule
from cicada.core.wording import named
from cicada.formats.crontab_schedules import ImportedEntry
from cicada.operations.crontab.importing import read_jobs
from cicada.operations.crontab.sources import own_user, readable_crontabs
from cicada.operations.nodes.servers import node_id
from cicada.store.connection.database import Database
from cicada.store.queries import edits, schedules


def check_no_doubles(database: Database, node: NodeConfig) -> str:
    if doubles := find_doubles(database, node):
        raise CicadaError(
            f"Both cron and Cicada run {named(doubles)}. Remove the line, or disable the schedule. "
            "For an imported one, use import_crontab --take_over on that crontab."
        )
    return "No job runs from both cron and Cicada."


def find_doubles(database: Database, node: NodeConfig) -> list[str]:
    """Imported schedules wherever they now are, and this node's that have a line's command."""
    lines: list[tuple[str, ImportedEntry]] = []
    for source, text in readable_crontabs().items():
        with suppress(BadInputError):
            lines += [(source.name, each) for each in read_jobs(source, text, node).entries]
    if not lines:
        return []
    imported = edits.read_schedules(database, [entry.schedule_id for _, entry in lines])
    by_work = {
        _work_of(stored.schedule): stored.schedule
        for stored in schedules.list_schedules(database, server_id=node_id(database, node))
        if stored.schedule.is_enabled and stored.schedule.mask != "@manual"
    }
    doubles = []
    for name, (schedule_id, user, job) in lines:
        twin = imported.get(schedule_id)
        if not (twin and twin.is_enabled):
            twin = by_work.get((user, _words(job.command), job.stdin))
        if twin:
            doubles.append(f"{twin.schedule_id} (line {job.line_number} of {name})")
    return doubles


def _work_of(schedule: Schedule) -> tuple[str, tuple[str, ...], str | None]:
    line = schedule._replace(adhoc_parameters=None).line
    return schedule.run_as or own_user(), _words(line), schedule.stdin or None


def _words(command: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command))
    except ValueError:
        return (command,)
