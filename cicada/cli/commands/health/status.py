"""The command that says how the fleet is doing."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

from cicada.cli.app import AsJson, command, option, read_limit
from cicada.cli.commands.health.alerts import mute_in_words
from cicada.cli.phrases import (
    freeze_in_words,
    pause_in_words,
    runner_of,
    server_state,
    why_it_waits,
)
from cicada.cli.render import print_json, shown, shown_bytes, shown_seconds
from cicada.cli.terminal import coloured
from cicada.core.messages import COMMAND_LINE
from cicada.core.node_names import NodeNames
from cicada.core.wording import counted, named
from cicada.operations.fleet import Excerpt, Fleet, FleetStatus, Mute, Server, Trouble, tally_of

LINES_IN_TEXT = 5
ITEMS_IN_JSON = 1_000

_LISTS = ("paused", "waiting", "running")
_STATES = ("silent", "no disk", "no pass yet", "disabled", "revoked", "Wise's", "up")


@command
def status(
    fleet: Fleet,
    limit: Annotated[
        str | None,
        option(
            "limit", f"For each list. Default: {LINES_IN_TEXT}, or {ITEMS_IN_JSON} in JSON.", "N"
        ),
    ] = None,
    check: Annotated[bool, option("check", "Exit 1 if there is any trouble.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the fleet on one screen, with what needs attention first."""
    most = read_limit(limit) or (ITEMS_IN_JSON if as_json else LINES_IN_TEXT)
    report, mutes = fleet.fleet_status(most), fleet.list_mutes()
    if as_json:
        print_json(_as_json(report, mutes, most))
    else:
        _print_screen(report, mutes, most)
    if check and report.troubles:
        sys.exit(1)


def _as_json(report: FleetStatus, mutes: list[Mute], most: int) -> dict[str, object]:
    lists = dict(report.effects)
    for name in _LISTS:
        items, total = getattr(report, name)
        lists[name] = Excerpt([each._asdict() for each in items], total)
    troubles = [each.as_row(COMMAND_LINE) for each in report.troubles[:most]]
    lists["troubles"] = Excerpt(troubles, len(report.troubles))
    totals = {name: each.total for name, each in lists.items()}
    return {
        "read_at": report.read_at,
        "counts": {"schedules": report.schedule_count, **totals},
        "has_channel": report.has_channel,
        "servers": [server._asdict() for server in report.servers],
        "broken_channels": report.broken_channels,
        "unserved_types": [
            {"task_type": name, "schedule_count": count}
            for name, count in report.unserved_types.items()
        ],
        "history": report.history._asdict(),
        "limits": [each._asdict() for each in report.limits],
        "freezes": [each._asdict() for each in report.freezes],
        "mutes": [each._asdict() for each in mutes],
        **{name: each.items for name, each in lists.items()},
    }


def _print_screen(report: FleetStatus, mutes: list[Mute], most: int) -> None:
    troubles = report.troubles
    print(
        f"Needs attention: {tally_of(troubles)}." if troubles else "All is well.",
        f"{counted(report.schedule_count, 'schedule')},",
        f"{report.running.total:,} running, {report.waiting.total:,} waiting.",
    )
    if not report.has_channel:
        print("No alert channel exists, so nobody is told of trouble. Add alerts.urls to a config.")
    for kind in dict.fromkeys(each.kind for each in troubles):
        of_kind = [each for each in troubles if each.kind == kind]
        heading = coloured(kind.replace("_", " ").capitalize(), "failed")
        print(f"\n{heading} ({len(of_kind):,})")
        for each in of_kind[:most]:
            _print_trouble(each, report)
        _print_rest(len(of_kind) - most)
    names = NodeNames(lambda: report.servers)
    muted = [(f"mute {each.mute_id}", mute_in_words(each, names)) for each in mutes[:most]]
    _print_section("Muted", muted, len(mutes))
    freezes = [
        ("in force" if each.is_in_force else "to come", freeze_in_words(each))
        for each in report.freezes
    ]
    _print_section("Freezes", freezes[:most], len(freezes))
    servers = sorted(report.servers, key=lambda server: _STATES.index(server_state(server)))
    nodes = [(each.hostname, _node_in_words(each)) for each in servers[:most]]
    _print_section("Nodes", nodes, len(servers))
    limits = [
        (each.name, f"{each.held:,} of {each.max_runs:,} held, {each.waiting:,} waiting")
        for each in sorted(report.limits, key=lambda each: -each.waiting)
        if each.held or each.waiting
    ]
    _print_section("Limits in use", limits[:most], len(limits))
    for name, describe in _describers(report).items():
        items, total = getattr(report, name)
        lines = [(item.schedule_id, describe(item)) for item in items]
        _print_section(name.capitalize(), lines, total)
    history = report.history
    if not history.bytes:
        return  # A team is not told the size of the fleet's history.
    print(
        f"\nHistory: about {counted(history.runs, 'run')} in {shown_bytes(history.bytes)}, growing "
        f"by {counted(history.runs_a_day, 'run')} ({shown_bytes(history.bytes_a_day)}) a day."
    )


def _print_trouble(trouble: Trouble, report: FleetStatus) -> None:
    since = f" Since {shown(trouble.since)}." if trouble.since else ""
    print(f"  {shown(trouble.name)} {shown(trouble.cause)}{since}")
    lines = [f"{effect}: {named(ids)}." for effect, ids in trouble.affected.items()]
    if trouble.kind == "broken_channel":
        lines += [
            f"{each['problem']}."
            for each in report.broken_channels
            if each["channel"] == trouble.subject
        ]
    for line in [*lines, *map(COMMAND_LINE.of, trouble.remedies)]:
        print(f"    {shown(line)}")


def _node_in_words(server: Server) -> str:
    state = server_state(server)
    since = f" since {shown(server.last_seen)}" if state == "silent" else ""
    cause = f" for its state folder ({shown(server.folder_trouble)})" if state == "no disk" else ""
    limit = f" of {server.max_jobs}" if server.max_jobs else ""
    return (
        f"{state}{since}{cause}; server {server.server_id}, "
        f"{counted(server.schedules, 'schedule')}, "
        f"{server.running}{limit} running, {server.waiting} waiting"
    )


def _describers(report: FleetStatus) -> dict[str, Callable[[Any], str]]:
    nodes = NodeNames(lambda: report.servers)

    def age(instant: Any) -> str:
        return shown_seconds(max(0, (report.read_at - instant).total_seconds()))

    return {
        "paused": pause_in_words,
        "waiting": why_it_waits,
        "running": lambda run: (
            f"for {age(run.started_at)} on {runner_of(run, nodes)}" + " (lost)" * run.is_lost
        ),
    }


def _print_section(title: str, lines: list[tuple[str, str]], total: int) -> None:
    if not lines:
        return
    print(f"\n{title} ({total:,})")
    width = max(len(shown(name)) for name, _ in lines)
    for name, text in lines:
        state, mark, rest = shown(text).partition(";")
        print(f"  {shown(name):{width}}  {coloured(state)}{mark}{rest}")
    _print_rest(total - len(lines))


def _print_rest(count: int) -> None:
    if count > 0:
        print(f"  and {count:,} more (--limit shows them)")
