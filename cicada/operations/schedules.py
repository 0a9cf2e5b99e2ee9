"""Making, changing and deleting schedules."""

from collections.abc import Mapping
from typing import Any

from cicada.core.errors import BadInputError, InvalidScheduleError, NotFoundError
from cicada.core.schedule import Schedule, read_field
from cicada.core.validation import problems_of
from cicada.core.zones import zone_of
from cicada.operations.servers import get_server
from cicada.store import schedules, servers
from cicada.store.database import Database
from cicada.store.schedules import StoredSchedule
from cicada.store.servers import Server

NEEDED_TO_CREATE = ("interval_mask", "exec_command")


def get_schedule(database: Database, schedule_id: str) -> StoredSchedule:
    found = schedules.list_schedules(database, schedule_id=schedule_id)
    if not found:
        raise no_such_schedule(schedule_id)
    return found[0]


def no_such_schedule(schedule_id: str) -> NotFoundError:
    return NotFoundError(f"No schedule has the id {schedule_id!r}. See: cicada list_schedule_ids")


def upsert_schedule(database: Database, schedule_id: str, given: Mapping[str, object]) -> bool:
    """Set the fields given and leave the rest. True if the schedule is new."""
    read_field("schedule_id", schedule_id, zone_of(None))
    with database.transaction():
        while True:
            if stored := schedules.lock_schedule(database, schedule_id):
                if values := _checked_values(database, stored.schedule, given):
                    schedules.update_schedule(database, schedule_id, values)
                return False
            # If somebody else makes it first, ours becomes a change to theirs.
            if schedules.insert_schedule(database, _new_values(database, schedule_id, given)):
                return True


def delete_schedule(database: Database, schedule_id: str) -> None:
    if not schedules.delete_schedule(database, schedule_id):
        raise no_such_schedule(schedule_id)


def _new_values(
    database: Database, schedule_id: str, given: Mapping[str, object]
) -> dict[str, Any]:
    if any(character.isspace() for character in schedule_id):
        raise InvalidScheduleError(f"schedule_id: {schedule_id!r} has a space. Use - or _ instead.")
    if missing := [name for name in NEEDED_TO_CREATE if name not in given]:
        raise InvalidScheduleError(
            f"No schedule has the id {schedule_id!r}, and a new one needs {' and '.join(missing)}."
        )
    if "server_id" not in given:
        server_id = servers.default_server_id(database)
        if server_id is None:
            raise InvalidScheduleError(
                "There is no enabled server to put it on. Run: cicada register_server"
            )
        given = {**given, "server_id": server_id}
    return {"schedule_id": schedule_id, **_checked_values(database, Schedule(), given)}


def _checked_values(
    database: Database, before: Schedule, given: Mapping[str, object]
) -> dict[str, Any]:
    zone = _server_after(database, before, given).timezone
    values = {name: read_field(name, value, zone_of(zone)) for name, value in given.items()}
    # A row that SQL broke can still be disabled, aborted, or mended one field at a time.
    known = problems_of(before, zone)
    problems = [
        message
        for name, message in problems_of(before._replace(**values), zone).items()
        if name in values or name not in known
    ]
    if problems:
        raise InvalidScheduleError(" ".join(problems))
    return values


def _server_after(database: Database, before: Schedule, given: Mapping[str, object]) -> Server:
    server_id = read_field("server_id", given.get("server_id", before.server_id), zone_of(None))
    try:
        return get_server(database, server_id)
    except NotFoundError as error:
        raise BadInputError(f"server_id: {error}") from None
