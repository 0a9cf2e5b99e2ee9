"""Shifting start minutes to lower nodes' peak load, and taking shifts back."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cicada.core.errors import BadInputError, CicadaError
from cicada.core.messages import Argument, Message, any_argument
from cicada.core.schedule.fields import Schedule
from cicada.core.wording import named
from cicada.operations.load.load_change import NodeChange, change_in, read_outlook
from cicada.operations.nodes.servers import get_server
from cicada.operations.schedules.editing import get_schedule, require_schedules
from cicada.planning.load import MINUTES, Outlook
from cicada.planning.shifts import hand_over, is_seamless
from cicada.planning.smart import NodeShifts, choose_shifts
from cicada.store.connection.database import Database
from cicada.store.queries import edits, load, runs, servers, shifts


class Shift(NamedTuple):
    """A schedule whose start minute moves."""

    schedule_id: str
    server_id: int | None
    old_mask: str
    new_mask: str


class Shifted(NamedTuple):
    """The shifts that were made, or would be, and what they do to the load."""

    shifts: list[Shift]
    load: list[NodeChange]


def optimise(
    database: Database, server_id: int | None = None, *, seed: int = 0, commit: bool
) -> tuple[list[NodeShifts], Shifted]:
    if server_id is not None:
        get_server(database, server_id)
    outlook, stored = read_outlook(database), load.timings(database)
    blocked = _blocked_ids(database)
    upstream_ids = _upstream_ids(stored)
    by_node = [
        choose_shifts(outlook, node, workloads, blocked, seed, upstream_ids)
        for node, workloads in outlook.workloads_by_node(outlook.workloads(stored)).items()
        if workloads and server_id in (None, node)
    ]
    masks = {name: mask for chosen in by_node for name, mask in chosen.masks.items()}
    if commit and masks:
        # Only now, so that no lock is held while the search goes on.
        with database.transaction():
            shifts.lock_all(database)
            if _blocked_ids(database) != blocked:
                raise _changed_meanwhile("The blocklist")
            set_shifts(database, stored, masks)
            if joined := sorted(masks.keys() & _upstream_ids(load.timings(database))):
                raise _changed_meanwhile(f"The pipeline of {joined[0]!r}")
            for chosen in by_node:
                if chosen.masks:
                    shifts.take_snapshot(database, chosen.server_id, "optimise", chosen.load_after)
    return by_node, _outcome(outlook, stored, masks)


def roll_back(
    database: Database,
    *,
    full: bool,
    server_id: int | None = None,
    schedule_id: str | None = None,
    commit: bool,
) -> Shifted:
    """To no shifts if `full`, or else to the snapshot before the latest."""
    if server_id is not None and schedule_id is not None:
        raise BadInputError("Give ", *any_argument("server_id", "schedule_id"), ", not both.")
    if server_id is not None:
        get_server(database, server_id)
    if schedule_id is not None:
        get_schedule(database, schedule_id)
    outlook = read_outlook(database)
    with database.transaction():
        if commit:
            shifts.lock_all(database)
        stored = load.timings(database)
        wanted = {} if full else shifts.previous_shifts(database)
        changed = [
            each
            for each in stored
            if server_id in (None, each.server_id)
            and schedule_id in (None, each.schedule_id)
            and each.smart_interval_mask != wanted.get(each.schedule_id)
        ]
        masks = {each.schedule_id: wanted.get(each.schedule_id) for each in changed}
        if commit:
            set_shifts(database, stored, masks)
        if commit and full:
            for node in sorted({each.server_id for each in changed if each.server_id}):
                shifts.take_snapshot(database, node, "rollback --full")
        elif commit and schedule_id is None:
            shifts.drop_latest_snapshots(database, server_id)
    return _outcome(outlook, stored, masks)


def list_blocklist(database: Database) -> list[shifts.Blocked]:
    return shifts.blocklist(database)


def block(database: Database, schedule_id: str, reason: str | None) -> bool:
    """True if it had a shift, which is now cleared."""
    with database.transaction():
        shifts.lock_all(database)
        require_schedules(database, {schedule_id})
        shifts.block(database, schedule_id, reason)
        return bool(clear_shifts(database, [schedule_id]))


def unblock(database: Database, schedule_id: str) -> bool:
    """False if it was not on the list. The entry of a deleted schedule can be removed too."""
    was_listed = shifts.unblock(database, schedule_id)
    if not was_listed:
        get_schedule(database, schedule_id)
    return was_listed


def clear_shifts(database: Database, schedule_ids: list[str]) -> list[str]:
    """Within the caller's transaction, and past any rollback. Returns those that had a shift."""
    edits.hold_schedules(database, schedule_ids)
    stored = load.timings(database, schedule_ids)
    shifted = [each.schedule_id for each in stored if each.smart_interval_mask]
    set_shifts(database, stored, dict.fromkeys(shifted))
    shifts.forget_backups(database, schedule_ids)
    return shifted


def set_shifts(
    database: Database, as_read: Sequence[Schedule], masks: Mapping[str, str | None]
) -> None:
    """Within the caller's transaction. Each period of each mask keeps exactly one tick."""
    ids = list(masks)
    edits.hold_schedules(database, ids)
    locked = {each.schedule_id: each for each in load.timings(database, ids)}
    for was in as_read:
        if was.schedule_id in masks and _basis(locked.get(was.schedule_id)) != _basis(was):
            raise _changed_meanwhile(repr(was.schedule_id))
    cursors = shifts.lock_cursors(database, ids)
    now = runs.clock(database)
    _refuse_seams_for_wise(database, list(locked.values()), masks, now)
    handovers = []
    for name, zone, can_run, cursor in cursors:
        new_mask = locked[name]._replace(smart_interval_mask=masks[name]).mask
        if handover := hand_over(locked[name], new_mask, cursor, zone, now, can_run=can_run):
            handovers.append(handover)
    shifts.shift(database, masks, handovers, now)


def _refuse_seams_for_wise(
    database: Database, changing: Sequence[Schedule], masks: Mapping[str, str | None], now: datetime
) -> None:
    """Wise's agent would run a period twice, or not at all, if a mask changed between the
    period's old tick and its new one."""
    zones = {
        node.server_id: node.timezone
        for node in servers.list_servers(database)
        if node.is_wise and node.is_enabled
    }
    changes = [
        (each, each._replace(smart_interval_mask=masks[each.schedule_id]).mask, zones[node])
        for each in changing
        if (node := each.server_id or 0) in zones and each.is_enabled
    ]
    at_risk = [change[0].schedule_id for change in changes if not is_seamless(*change, now)]
    if not at_risk:
        return
    start = now.astimezone(UTC).replace(second=30, microsecond=0)
    instants = (start + timedelta(minutes=minutes) for minutes in range(MINUTES))
    safe = next(
        (at for at in instants if at > now and all(is_seamless(*each, at) for each in changes)),
        None,
    )
    remedy: Message = ("Go one ", Argument("schedule_id"), " at a time")
    if safe:
        remedy = (f"Try again at {safe:%H:%M:%S} UTC",)
    raise CicadaError(
        f"Wise's agent would double or drop a run of {named(at_risk)}, so nothing was changed. ",
        *remedy,
        ", or switch that node first.",
    )


def _basis(schedule: Schedule | None) -> Schedule | None:
    return schedule and schedule._replace(is_running=0)


def _upstream_ids(schedules: Sequence[Schedule]) -> set[str]:
    return {name for each in schedules for name in each.run_after or ()}


def _blocked_ids(database: Database) -> set[str]:
    return {each.schedule_id for each in shifts.blocklist(database)}


def _changed_meanwhile(what: str) -> CicadaError:
    return CicadaError(f"{what} was edited meanwhile, so nothing was changed. Try again.")


def _outcome(
    outlook: Outlook, stored: Sequence[Schedule], masks: Mapping[str, str | None]
) -> Shifted:
    before = [each for each in stored if each.schedule_id in masks]
    before.sort(key=lambda each: each.server_id or 0)
    after = [each._replace(smart_interval_mask=masks[each.schedule_id]) for each in before]
    change = change_in(outlook, stored, before, after)
    return Shifted(
        [
            Shift(old.schedule_id, old.server_id, old.mask, new.mask)
            for old, new in zip(before, after, strict=True)
        ],
        change,
    )
