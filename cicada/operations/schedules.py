"""Making, changing and deleting schedules."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from cicada.core.errors import BadInputError, CicadaError, InvalidScheduleError, NotFoundError
from cicada.core.plan import backlog_of
from cicada.core.schedule import Schedule, read_field
from cicada.core.validation import problems_of
from cicada.core.zones import zone_of
from cicada.operations.servers import get_server
from cicada.operations.wording import named
from cicada.store import runs, schedules, servers
from cicada.store.database import Database
from cicada.store.schedules import StoredSchedule

# More past ticks than this are more likely a slip in a date than a wish.
MOST_TICKS_UNASKED = 1_000

_WAYS_TO_BE_DUE = frozenset({"interval_mask", "run_after"})
_WAYS_TO_BE_PLACED = frozenset({"server_id", "server_tags"})


class Upserted(NamedTuple):
    is_new: bool
    # The names in `env` that the new set lacks.
    dropped_variables: list[str]


def get_schedule(database: Database, schedule_id: str) -> StoredSchedule:
    found = schedules.list_schedules(database, schedule_id=schedule_id)
    if not found:
        raise no_such_schedule(schedule_id)
    return found[0]


def lock_schedule(database: Database, schedule_id: str) -> StoredSchedule:
    stored = schedules.lock_schedule(database, schedule_id)
    if stored is None:
        raise no_such_schedule(schedule_id)
    return stored


def no_such_schedule(schedule_id: str) -> NotFoundError:
    return NotFoundError(f"No schedule has the id {schedule_id!r}. See: cicada list_schedule_ids")


def upsert_schedule(
    database: Database,
    schedule_id: str,
    given: Mapping[str, object],
    *,
    defaults: Mapping[str, object] | None = None,
    commit: bool = False,
) -> Upserted:
    """Set the fields given and leave the rest. Only a new schedule takes the defaults."""
    read_field("schedule_id", schedule_id, UTC)
    with database.transaction():
        before = _write(database, schedule_id, given, defaults or {})
        after = get_schedule(database, schedule_id)
        if not commit:
            _refuse_new_backlog(before, after)
    return Upserted(before is None, sorted(_variables_of(before) - _variables_of(after)))


def delete_schedule(database: Database, schedule_id: str) -> None:
    with database.transaction():
        if not schedules.lock_for_deletion(database, schedule_id):
            raise no_such_schedule(schedule_id)
        if dependants := schedules.dependants_of(database, schedule_id):
            raise CicadaError(
                f"{schedule_id!r} was not deleted, as it is in the run_after of "
                f"{named([repr(each) for each in dependants])}. Change or delete those first."
            )
        schedules.delete_schedule(database, schedule_id)


def _write(
    database: Database,
    schedule_id: str,
    given: Mapping[str, object],
    defaults: Mapping[str, object],
) -> StoredSchedule | None:
    """Returns what was there before."""
    while True:
        if stored := schedules.lock_schedule(database, schedule_id):
            if values := _checked_values(database, stored.schedule, given):
                schedules.update_schedule(database, schedule_id, values)
            return stored
        values = _new_values(database, schedule_id, _over_defaults(given, defaults))
        # If somebody else makes it first, ours becomes a change to theirs.
        if schedules.insert_schedule(database, values):
            return None


def _over_defaults(
    given: Mapping[str, object], defaults: Mapping[str, object]
) -> dict[str, object]:
    # A default must not clash with a field that was given in its place.
    pairs = (_WAYS_TO_BE_DUE, _WAYS_TO_BE_PLACED)
    displaced = {name for pair in pairs if any(map(given.get, pair)) for name in pair}
    return {name: value for name, value in defaults.items() if name not in displaced} | dict(given)


def _new_values(
    database: Database, schedule_id: str, given: Mapping[str, object]
) -> dict[str, Any]:
    if any(character.isspace() for character in schedule_id):
        raise InvalidScheduleError(f"schedule_id: {schedule_id!r} has a space. Use - or _ instead.")
    needed = ["exec_command"] if "run_after" in given else ["interval_mask", "exec_command"]
    if missing := [name for name in needed if name not in given]:
        raise InvalidScheduleError(
            f"No schedule has the id {schedule_id!r}, and a new one needs {' and '.join(missing)}."
        )
    if "server_id" not in given and not _pool_in(given):
        server_id = servers.default_server_id(database)
        if server_id is None:
            raise InvalidScheduleError(
                "There is no enabled server to put it on. Run: cicada register_server"
            )
        given = {**given, "server_id": server_id}
    # Every field that a new schedule lacks is checked, so it can't begin as invalid.
    given = {"interval_mask": None, **given}
    blank = Schedule(schedule_id=schedule_id)
    return {"schedule_id": schedule_id, **_checked_values(database, blank, given)}


def _checked_values(
    database: Database, before: Schedule, given: Mapping[str, object]
) -> dict[str, Any]:
    if pool := _pool_in(given):
        if given.get("server_id") not in (None, ""):
            raise InvalidScheduleError("Give either server_id or server_tags, not both.")
        given = {name: value for name, value in given.items() if name != "server_id"}
    server_zone = None if pool else _server_zone_after(database, before, given)
    zone, now = _zone_after(before, given, server_zone), runs.clock(database)
    values = {name: read_field(name, value, zone, now) for name, value in given.items()}
    if pool or "server_id" in values:
        values = dict.fromkeys(_WAYS_TO_BE_PLACED) | values
    # A row that SQL broke can still be disabled, aborted, or mended one field at a time.
    known = problems_of(before, server_zone)
    problems = [
        message
        for name, message in problems_of(before._replace(**values), server_zone).items()
        if name in values or name not in known
    ]
    if problems:
        raise InvalidScheduleError(" ".join(problems))
    if upstreams := values.get("run_after"):
        _check_upstreams(database, before.schedule_id, upstreams)
    return values


def _pool_in(given: Mapping[str, object]) -> bool:
    return bool(read_field("server_tags", given.get("server_tags"), UTC))


def _server_zone_after(
    database: Database, before: Schedule, given: Mapping[str, object]
) -> str | None:
    server_id = before.server_id
    if "server_id" in given:
        server_id = read_field("server_id", given["server_id"], UTC)
    try:
        return None if server_id is None else get_server(database, server_id).timezone
    except NotFoundError as error:
        raise BadInputError(f"server_id: {error}") from None


def _zone_after(before: Schedule, given: Mapping[str, object], server_zone: str | None) -> tzinfo:
    # A bad zone is reported as a field's problem, and must not bar the edit that mends it.
    with suppress(BadInputError):
        own = read_field("timezone", given.get("timezone", before.timezone), UTC)
        return zone_of(own or server_zone)
    return UTC


def _check_upstreams(database: Database, schedule_id: str, upstreams: tuple[str, ...]) -> None:
    # Its own id is left to the database, which reports cycles.
    known = {schedule_id, *schedules.keep_existing(database, upstreams)}
    if unknown := [repr(each) for each in upstreams if each not in known]:
        raise InvalidScheduleError(
            f"run_after: no schedule has the id {named(unknown)}. See: cicada list_schedule_ids"
        )


def _refuse_new_backlog(before: StoredSchedule | None, after: StoredSchedule) -> None:
    backlog = backlog_of(after.schedule, after.cursor, after.occasion)
    if backlog <= MOST_TICKS_UNASKED:
        return
    # Enabling sets a backlog going that may have grown since anybody agreed to it.
    if before and (before.schedule.is_enabled or not after.schedule.is_enabled):
        same_moment = before.occasion._replace(now=after.occasion.now)
        if backlog <= backlog_of(before.schedule, before.cursor, same_moment):
            return
    raise BadInputError(
        f"With catch_up=all, {backlog:,} past ticks would run, so nothing was changed. "
        "To run them all, add --commit. For fewer, give a later first_run_date."
    )


def _variables_of(stored: StoredSchedule | None) -> set[str]:
    variables = stored and stored.schedule.env
    return set(variables) if isinstance(variables, dict) else set()
