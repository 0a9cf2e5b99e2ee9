"""Commands about schedules."""

import inspect
import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

from cicada.cli.app import (
    AsJson,
    ScheduleId,
    Session,
    command,
    option,
    parameter,
    read_flag_value,
    set_parameters,
)
from cicada.cli.render import print_details, print_json, print_table, shown, shown_instant
from cicada.core.schedule import FIELDS
from cicada.core.timing import timing_from
from cicada.core.values import count_up_to, read_instant, read_integer
from cicada.core.zones import zone_of
from cicada.node.zone import local_zone_name
from cicada.operations import reports, schedules, servers
from cicada.operations.reports import Summary

MOST_NEXT_RUNS = 10_000


def _with_a_flag_for_each_field(function: Callable[..., None]) -> Callable[..., None]:
    *named, _fields = inspect.signature(function).parameters.values()
    flags = [
        parameter(name, Annotated[str | None, option(name, field.meaning, field.kind.name)])
        for name, field in FIELDS.items()
        if field.is_settable and name != "schedule_id"
    ]
    set_parameters(function, named + flags)
    return function


@command
@_with_a_flag_for_each_field
def upsert_schedule(session: Session, schedule_id: ScheduleId, **fields: str | None) -> None:
    """Create a schedule, or change the fields given. An empty value clears a field."""
    given = {name: value for name, value in fields.items() if value is not None}
    with session.database() as database:
        is_new = schedules.upsert_schedule(database, schedule_id, given)
        summary = reports.schedule_details(database, schedule_id).summary
        server = servers.get_server(database, summary.schedule.server_id or 0)
    print(
        f"{'Created' if is_new else 'Updated'} {shown(schedule_id)} "
        f"on server {server.server_id} ({shown(server.hostname)})."
    )
    if summary.problem:
        print(f"It is still invalid. {shown(summary.problem)}")
    else:
        print(f"Next ticks ({summary.zone}): {_ticks_in_zone(summary) or 'none'}")
    if not summary.schedule.is_enabled:
        flag = shown(shlex.quote(f"--schedule_id={schedule_id}"))
        print(f"It is disabled. To enable it: cicada upsert_schedule {flag} --is_enabled=1")
    if server.is_enabled != 1:
        print("Its server is disabled, so it will not run.")


@command
def show_schedule(session: Session, schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Show a schedule's fields, next ticks, last result and skipped ticks."""
    with session.database() as database:
        summary, active_runs, skips = reports.schedule_details(database, schedule_id)
    if as_json:
        print_json(
            _as_row(summary)
            | {
                "next_ticks": summary.next_ticks,
                "active_runs": [run._asdict() for run in active_runs],
                "skipped_ticks": [skip._asdict() for skip in skips],
            }
        )
        return
    details = _as_row(summary) | {"next_ticks": _ticks_in_zone(summary)}
    del details["next_tick"]
    for name in ("first_run_date", "last_run_date"):
        if date := getattr(summary.schedule, name):
            details[name] = shown_instant(date, summary.zone)
    print_details(details)
    for run in active_runs:
        state = f"running since {shown(run.started_at)}" if run.started_at else "waiting"
        print(f"Run {run.run_id} is {state} on server {run.server_id}.")
    for skip in skips:
        span = shown(skip.first_tick) + f" to {shown(skip.last_tick)}" * (skip.tick_count > 1)
        print(f"Skipped {skip.tick_count} ({skip.reason}): {span}")


@command
def delete_schedule(session: Session, schedule_id: ScheduleId) -> None:
    """Delete a schedule. Its log stays, and a run that is going finishes."""
    with session.database() as database:
        schedules.delete_schedule(database, schedule_id)
    print(f"Deleted {shown(schedule_id)}.")


@command
def list_schedule_ids(session: Session, as_json: AsJson = False) -> None:
    """List every schedule's server, id and description."""
    with session.database() as database:
        names = reports.list_names(database)
    if as_json:
        print_json([name._asdict() for name in names])
    else:
        print_table(["Server ID", "Schedule ID", "Description"], names)


@command
def list_schedules(
    session: Session,
    server_id: Annotated[str | None, option("server_id", "Only this node's.", "N")] = None,
    as_json: AsJson = False,
) -> None:
    """List schedules with their last result and next tick."""
    with session.database() as database:
        found = reports.list_schedules(
            database, read_flag_value("server_id", read_integer, server_id)
        )
    if as_json:
        print_json([_as_row(summary) for summary in found])
        return
    print_table(
        ["Schedule ID", "Server", "Mask", "State", "Last result", "Last start", "Next tick"],
        (
            [
                *(each.schedule.schedule_id, each.schedule.server_id, each.schedule.mask),
                *(_state_of(each), each.last_run.last_status, each.last_run.last_start_time),
                each.next_tick,
            ]
            for each in found
        ),
    )


@command
def list_server_schedules(session: Session, as_json: AsJson = False) -> None:
    """List what is due on this node in this minute. Changes nothing."""
    with session.database() as database:
        due = reports.due_this_minute(database, servers.node_id(database, session.config.node))
    if as_json:
        print_json([schedule._asdict() for schedule in due])
        return
    print_table(
        ["Schedule ID", "Runs", "Order", "Command"],
        (
            [each.schedule_id, "async" if each.is_async else "sync", each.schedule_order, each.line]
            for each in due
        ),
    )


@command
def next_runs(
    _session: Session,
    interval_mask: Annotated[str, option("interval_mask", "The mask to try.", "MASK")],
    timezone: Annotated[str | None, option("timezone", "Default: this machine's.", "ZONE")] = None,
    after: Annotated[str | None, option("after", "Default: now.", "TIME")] = None,
    count: Annotated[str, option("count", "How many. Default: 5.", "N")] = "5",
    as_json: AsJson = False,
) -> None:
    """Print a mask's next ticks. Needs no database."""
    zone_name = timezone or local_zone_name()
    zone = read_flag_value("timezone", zone_of, zone_name)
    start = read_flag_value("after", lambda text: read_instant(text, zone), after)
    ticks = timing_from(interval_mask, zone_name, None, None).upcoming(
        start or datetime.now(UTC), read_flag_value("count", count_up_to(MOST_NEXT_RUNS), count)
    )
    if as_json:
        print_json(ticks)
        return
    for tick in ticks:
        print(f"{shown_instant(tick, zone)}  {tick.astimezone(zone):%a}")


def _as_row(summary: Summary) -> dict[str, object]:
    return {
        **summary.schedule._asdict(),
        "problem": summary.problem,
        "next_tick": summary.next_tick,
        **summary.last_run._asdict(),
    }


def _ticks_in_zone(summary: Summary) -> str:
    return ", ".join(shown_instant(tick, summary.zone) for tick in summary.next_ticks)


def _state_of(summary: Summary) -> str:
    if summary.problem:
        return "invalid"
    if summary.schedule.is_running:
        return "running"
    return "enabled" if summary.schedule.is_enabled else "disabled"
