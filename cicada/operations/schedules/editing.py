"""Making, changing and deleting schedules."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import NamedTuple

from cicada.core.errors import AlreadyExistsError, BadInputError, CicadaError, NotFoundError
from cicada.core.messages import Command, Label, Switch
from cicada.core.plan import backlog_of
from cicada.core.schedule.fields import Schedule, read_field
from cicada.core.time.timeline import END_OF_TIME
from cicada.core.wording import named
from cicada.operations.schedules.adopted_masks import adopted_masks
from cicada.operations.schedules.edits import (
    FleetFacts,
    Given,
    RefusedScheduleError,
    blaming,
    change,
    creation,
    over_defaults,
    read_setting,
)
from cicada.operations.schedules.named_limits import check_limits
from cicada.operations.schedules.named_teams import check_teams
from cicada.operations.schedules.pipeline_edits import check_pipelines
from cicada.store.connection.database import Database
from cicada.store.queries import changes, edits, history, schedules
from cicada.store.queries.edits import Edit
from cicada.store.queries.schedules import StoredSchedule

# More past ticks than this are likely to come from a mistyped date, so they need agreeing to.
MOST_TICKS_UNASKED = 1_000


class Upserted(NamedTuple):
    """What saving one schedule did, as far as the person may not expect it."""

    is_new: bool
    # The names in `env` that the new set lacks.
    dropped_variables: list[str]
    # Set in place of the mask that was given, which is one that adoption rewrote.
    adopted_mask: str | None


def get_schedule(database: Database, schedule_id: str) -> StoredSchedule:
    # As `schedule_id`, a program's None would mean no filter, and so find some other schedule.
    found = schedules.list_schedules(database, among=[schedule_id])
    if not found:
        raise no_such_schedule(schedule_id)
    return found[0]


def lock_schedule(database: Database, schedule_id: str) -> StoredSchedule:
    stored = schedules.lock_schedule(database, schedule_id)
    if stored is None:
        raise no_such_schedule(schedule_id)
    return stored


def require_schedules(database: Database, schedule_ids: set[str]) -> None:
    """They are then kept from deletion until the transaction ends."""
    if unknown := schedule_ids - set(schedules.keep_existing(database, schedule_ids)):
        raise no_such_schedule(min(unknown))


def require_known_schedule(database: Database, schedule_id: str) -> None:
    """A deleted schedule is known for as long as it has history. Any other id is a mistake."""
    if not (
        schedules.list_schedules(database, schedule_id=schedule_id)
        or history.has_any(database, schedule_id, END_OF_TIME)
        or changes.list_changes(database, schedule_id=schedule_id)
    ):
        raise no_such_schedule(schedule_id)


def no_such_schedule(schedule_id: str) -> NotFoundError:
    return NotFoundError(
        f"No schedule has the id {schedule_id!r}. See: ",
        Command("list_schedule_ids"),
        fields=["schedule_id"],
    )


def upsert_schedule(
    database: Database,
    schedule_id: str,
    given: Mapping[str, object],
    *,
    defaults: Mapping[str, object] | None = None,
    commit: bool = False,
) -> Upserted:
    """Set the fields given and leave the rest. Only a new schedule takes the defaults."""
    batch = {schedule_id: given}
    return upsert_schedules(database, batch, defaults=defaults, commit=commit)[schedule_id]


def upsert_schedules(
    database: Database,
    batch: Mapping[str, Given],
    *,
    defaults: Given | None = None,
    commit: bool = False,
) -> dict[str, Upserted]:
    """`upsert_schedule` for many, all or nothing. They may run after each other, in any order.

    A RefusedScheduleError has the id of the one at fault.
    """
    for schedule_id in batch:
        with blaming(schedule_id):
            read_field("schedule_id", schedule_id, UTC)
    done: dict[str, Upserted] = {}
    with database.transaction():
        masks = adopted_masks(database, batch)
        batch = {**batch, **{each: {**batch[each], "interval_mask": masks[each]} for each in masks}}
        while batch:
            setting, proposed = _edits_for(database, batch, defaults or {})
            check_upstreams(database, proposed)
            check_limits(database, proposed)
            check_teams(database, setting, proposed)
            check_pipelines(database, setting, proposed)
            guarded = [] if commit else [e for e in proposed if e.after.catch_up == "all"]
            earlier = stored_for(database, guarded)
            forestalled = edits.write_edits(database, proposed)
            for schedule_id, after in stored_for(database, guarded).items():
                if schedule_id not in forestalled:
                    with blaming(schedule_id):
                        _refuse_new_backlog(earlier.get(schedule_id), after)
            done |= {edit.schedule_id: _outcome(edit, masks) for edit in proposed}
            refuse_ids_of_others(database, forestalled)
            # Somebody else may have just created some of these. Go round again, and change those.
            batch = {schedule_id: batch[schedule_id] for schedule_id in forestalled}
    return done


def refuse_ids_of_others(database: Database, taken: set[str]) -> None:
    """All teams share one set of ids, so a team can meet one that it can't see."""
    if database.team and (unseen := taken - set(schedules.keep_existing(database, taken))):
        raise AlreadyExistsError(
            f"The id {min(unseen)!r} is not available. Use another.", fields=["schedule_id"]
        )


def check_upstreams(database: Database, proposed: Sequence[Edit]) -> None:
    """Cycles are left to the database."""
    known = {edit.schedule_id for edit in proposed}
    # An upstream that a step has already may be another team's, which the caller can't see.
    wanted = {
        edit.schedule_id: [
            each
            for each in edit.values.get("run_after") or ()
            if not (edit.before and each in (edit.before.run_after or ()))
        ]
        for edit in proposed
    }
    if others := set().union(*wanted.values()) - known:
        known.update(schedules.keep_existing(database, others))
    for schedule_id, upstreams in wanted.items():
        if unknown := [repr(each) for each in upstreams if each not in known]:
            raise RefusedScheduleError(
                schedule_id,
                Label("run_after", is_field=True),
                f"no schedule has the id {named(unknown)}. See: ",
                Command("list_schedule_ids"),
            )


def stored_for(database: Database, proposed: Sequence[Edit]) -> dict[str, StoredSchedule]:
    ids = [edit.schedule_id for edit in proposed]
    found = schedules.list_schedules(database, among=ids) if ids else []
    return {each.schedule.schedule_id: each for each in found}


def delete_schedule(database: Database, schedule_id: str, *, if_exists: bool = False) -> bool:
    """Whether there was one to delete."""
    with database.transaction():
        if not schedules.lock_for_deletion(database, schedule_id):
            if if_exists:
                return False
            raise no_such_schedule(schedule_id)
        if steps := schedules.steps_below(database, schedule_id):
            raise CicadaError(
                f"{schedule_id!r} was not deleted, as it is in the run_after of "
                f"{named([repr(each) for each in steps])}. Change or delete those first."
            )
        schedules.delete_schedule(database, schedule_id)
    return True


def _edits_for(
    database: Database, batch: Mapping[str, Given], defaults: Given
) -> tuple[FleetFacts, list[Edit]]:
    stored = edits.lock_schedules(database, batch)
    setting = read_setting(database)
    proposed = []
    for schedule_id, given in batch.items():
        with blaming(schedule_id):
            if schedule_id in stored:
                proposed.append(change(setting, stored[schedule_id], given))
            else:
                proposed.append(creation(setting, schedule_id, over_defaults(given, defaults)))
    return setting, proposed


def _outcome(edit: Edit, masks: Mapping[str, str]) -> Upserted:
    dropped = _variables_of(edit.before) - _variables_of(edit.after)
    return Upserted(edit.before is None, sorted(dropped), masks.get(edit.schedule_id))


def _refuse_new_backlog(before: StoredSchedule | None, after: StoredSchedule) -> None:
    if not (after.schedule.has_mask or after.schedule.first_run_date):
        return  # A step's backlog is then that of its upstreams, which has been agreed to.
    backlog = backlog_of(after.schedule, after.cursor, after.context)
    if backlog <= MOST_TICKS_UNASKED:
        return
    # A backlog that was there before is no reason to refuse an edit, unless the edit enables the
    # schedule: the backlog may have grown since anybody agreed to it.
    if before and (before.schedule.is_enabled or not after.schedule.is_enabled):
        same_moment = before.context._replace(now=after.context.now)
        if backlog <= backlog_of(before.schedule, before.cursor, same_moment):
            return
    raise BadInputError(
        f"With catch_up=all, {backlog:,} past ticks would run, so nothing was changed. "
        "To run them all, ",
        Switch("commit"),
        ". For fewer, give a later first_run_date.",
    )


def _variables_of(schedule: Schedule | None) -> set[str]:
    variables = schedule and schedule.env
    return set(variables) if isinstance(variables, dict) else set()
