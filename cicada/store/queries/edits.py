"""Writing any number of schedules in a few statements."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from cicada.core.schedule.fields import FIELDS, Schedule, load_schedule
from cicada.store.connection.database import Database, Row
from cicada.store.connection.statements import statement

_Values = Mapping[str, Any]


class Edit(NamedTuple):
    """A change to one schedule that is yet to be written."""

    # None for a new schedule.
    before: Schedule | None
    after: Schedule
    # The fields to write.
    values: dict[str, Any]

    @property
    def schedule_id(self) -> str:
        return self.after.schedule_id


class AdoptedMask(NamedTuple):
    """A schedule's mask before and after adoption."""

    schedule_id: str
    # None if the adoption kept no record of it.
    wise_mask: str | None
    mask: str


def read_adopted_masks(database: Database, schedule_ids: Iterable[str]) -> list[AdoptedMask]:
    rows = database.rows("edits.adopted_masks", schedule_ids=list(schedule_ids))
    return [AdoptedMask(**row) for row in rows]


def may_read_env(database: Database) -> bool:
    return bool(database.value("edits.may_read_env"))


def read_schedules(database: Database, schedule_ids: Iterable[str]) -> dict[str, Schedule]:
    rows = database.rows("edits.definitions", schedule_ids=list(schedule_ids))
    return {row["definition"]["schedule_id"]: load_schedule(row["definition"]) for row in rows}


def hold_schedules(database: Database, schedule_ids: list[str]) -> None:
    database.rows("edits.lock_schedules", schedule_ids=schedule_ids)


def lock_schedules(database: Database, schedule_ids: Iterable[str]) -> dict[str, Schedule]:
    """Locks the schedules and reads them. One that is created in between is read without a lock."""
    schedule_ids = list(schedule_ids)
    hold_schedules(database, schedule_ids)
    return read_schedules(database, schedule_ids)


def forgo_grace(database: Database) -> None:
    database.rows("edits.forgo_grace")


def write_edits(database: Database, edits: Sequence[Edit]) -> set[str]:
    """Call it in a transaction. Returns the ids of new schedules that somebody else made first."""
    new, changes = {}, {}
    gains: dict[str, dict[str, Any]] = {}
    for edit in edits:
        values = edit.values
        if edit.before is None:
            new[edit.schedule_id] = {name: v for name, v in values.items() if v is not None}
            continue
        had, wanted = edit.before.run_after or (), values.get("run_after") or ()
        if not set(wanted) <= set(had):
            # Old dependencies are removed before new ones are added, so that reversing a chain
            # never passes through a cycle.
            gains[edit.schedule_id] = {"run_after": wanted}
            values = values | {"run_after": [each for each in had if each in wanted]}
        if bool(edit.before.task_type) != bool(edit.after.task_type):
            # When a command becomes a task or the reverse, the trigger resets an on_lost that the
            # statement leaves unchanged. So it is written again afterwards.
            gains.setdefault(edit.schedule_id, {})["on_lost"] = edit.after.on_lost
        changes[edit.schedule_id] = values
    losses = {
        schedule_id: {"run_after": values["run_after"]}
        for schedule_id, values in changes.items()
        if "run_after" in values and len(changes) > 1
    }
    _write(database, "update_schedules", losses)
    _write(database, "update_schedules", changes)
    made = _write(database, "insert_schedules", new)
    _write(database, "update_schedules", gains)
    database.rows("edits.plan_as_usual")
    return new.keys() - {row["schedule_id"] for row in made}


def refuse_unsupported_by_wise(database: Database, edits: Iterable[Edit]) -> None:
    """Raises if the database would refuse these edits for nodes of Wise's agent. Writes nothing."""
    if rows := [{**edit.values, "schedule_id": edit.schedule_id} for edit in edits]:
        database.rows("edits.refuse_unsupported_by_wise", rows=json.dumps(rows, default=_for_json))


def _write(database: Database, query: str, values_by_id: Mapping[str, _Values]) -> list[Row]:
    """One statement for each set of columns."""
    by_shape = defaultdict(list)
    for schedule_id, values in values_by_id.items():
        shape = frozenset((name, value is None) for name, value in values.items())
        by_shape[shape].append({**values, "schedule_id": schedule_id})
    answers = []
    for shape, rows in by_shape.items():
        # Only declared names enter the text. A cleared field goes back to its column's default.
        is_cleared = dict(shape)
        columns = [name for name in FIELDS if name in is_cleared and name != "schedule_id"]
        if columns:
            sources = ["DEFAULT" if is_cleared[name] else f"given.{name}" for name in columns]
            sql = statement(f"edits.{query}").format(
                columns=", ".join(columns), values=", ".join(sources)
            )
            text = json.dumps(rows, ensure_ascii=False, default=_for_json)
            answers += database.execute(sql, {"rows": text})
    return answers


def _for_json(value: datetime | timedelta) -> str:
    if isinstance(value, timedelta):
        return f"{value.days} days {value.seconds}.{value.microseconds:06} seconds"
    return value.isoformat()
