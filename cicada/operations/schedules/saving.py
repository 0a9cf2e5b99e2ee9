"""The ways in which front ends save and delete schedules. The rules are in `editing`."""

from collections.abc import Iterable, Mapping

from cicada.core.errors import AlreadyExistsError, InvalidScheduleError, NotFoundError, StaleError
from cicada.core.schedule.fields import Schedule
from cicada.operations.context import Context
from cicada.operations.schedules import editing
from cicada.operations.schedules.editing import Upserted
from cicada.operations.schedules.edits import Given, RefusedScheduleError
from cicada.store.connection.database import Database
from cicada.store.queries import changes, edits, schedules


def upsert_schedule(
    context: Context, schedule_id: str, given: Given, *, commit: bool = False
) -> Upserted:
    """Make a schedule, or change the fields given. `commit` allows a long backlog."""
    defaults = context.config.defaults
    return editing.upsert_schedule(
        context.database, schedule_id, given, defaults=defaults, commit=commit
    )


def create_schedule(
    context: Context, schedule_id: str, given: Given, *, commit: bool = False
) -> None:
    with context.database.transaction():
        if not upsert_schedule(context, schedule_id, given, commit=commit).is_new:
            _refuse_existing([schedule_id])  # The error also rolls the change back.


def edit_schedule(
    database: Database,
    schedule_id: str,
    given: Given,
    *,
    version: int | None = None,
    commit: bool = False,
) -> None:
    """With a `version`, only if nobody has changed the schedule since it had that version."""
    with database.transaction():
        _lock_at_version(database, schedule_id, version)
        editing.upsert_schedule(database, schedule_id, given, commit=commit)


def delete_schedule(
    database: Database, schedule_id: str, *, version: int | None = None, if_exists: bool = False
) -> bool:
    """Whether there was one to delete."""
    with database.transaction():
        if version is not None:
            try:
                _lock_at_version(database, schedule_id, version)
            except NotFoundError:
                if if_exists:
                    return False
                raise
        return editing.delete_schedule(database, schedule_id, if_exists=if_exists)


def save_schedules(
    context: Context, batch: Mapping[str, Given], *, only_new: bool, commit: bool = False
) -> list[Schedule]:
    """For programs: all or nothing, and a new schedule starts enabled, with its next tick."""
    database, defaults = context.database, {"is_enabled": 1, **context.config.defaults}
    with database.transaction():
        edits.forgo_grace(database)
        if only_new:
            _refuse_existing(schedules.keep_existing(database, set(batch)))
        try:
            done = editing.upsert_schedules(database, batch, defaults=defaults, commit=commit)
        except RefusedScheduleError as error:
            raise InvalidScheduleError(
                f"{error.schedule_id!r}: ", *error.parts, fields=error.fields
            ) from None
        if only_new:  # Somebody else may have made one meanwhile.
            _refuse_existing(each for each in batch if not done[each].is_new)
        found = schedules.list_schedules(database, among=[*batch])
    by_id = {each.schedule.schedule_id: each.schedule for each in found}
    return [by_id[schedule_id] for schedule_id in batch]


def _lock_at_version(database: Database, schedule_id: str, version: int | None) -> None:
    editing.lock_schedule(database, schedule_id)
    if version is not None and version != changes.version_of(database, schedule_id):
        raise StaleError("Somebody has changed it since you read it, so nothing was done.")


def _refuse_existing(schedule_ids: Iterable[str]) -> None:
    for schedule_id in schedule_ids:
        raise AlreadyExistsError(
            f"A schedule has the id {schedule_id!r} already. Change that one, or use another id.",
            fields=["schedule_id"],
        )
