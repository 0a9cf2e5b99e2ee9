"""The command that says how the fleet is doing."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

from cicada.cli.app import AsJson, command, option, read_limit
from cicada.cli.commands.health.alerts import mute_in_words
from cicada.cli.phrases import (
    pause_in_words,
    release_command,
    runner_of,
    server_state,
    why_it_waits,
)
from cicada.cli.render import print_json, shown, shown_bytes, shown_seconds
from cicada.core.wording import counted, pool_name
from cicada.operations.fleet import Excerpt, Fleet, FleetStatus, Server

LINES_IN_TEXT = 5
ITEMS_IN_JSON = 1_000

# What needs attention comes first.
_TROUBLES = (
    "lost",
    "no_live_node",
    "overdue",
    "failing",
    "invalid",
    "needs_shell",
    "needs_mask",
    "moving",
)
_LISTS = (*_TROUBLES, "paused", "waiting", "running")
_STATES = ("silent", "no disk", "no pass yet", "disabled", "Wise's", "up")


@command
def status(
    fleet: Fleet,
    limit: Annotated[
        str | None,
        option(
            "limit", f"For each list. Default: {LINES_IN_TEXT}, or {ITEMS_IN_JSON} in JSON.", "N"
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the fleet on one screen, with what needs attention first."""
    most = read_limit(limit)
    most = most or (ITEMS_IN_JSON if as_json else LINES_IN_TEXT)
    report = fleet.fleet_status(most)
    broken, mutes = fleet.broken_channels(), fleet.list_mutes()
    lists: dict[str, Excerpt[Any]] = {name: getattr(report, name) for name in _LISTS}
    if as_json:
        totals = {name: each.total for name, each in lists.items()}
        print_json(
            {
                "read_at": report.read_at,
                "counts": {"schedules": report.schedule_count, **totals},
                "servers": [server._asdict() for server in report.servers],
                "broken_channels": [each._asdict() for each in broken],
                "unserved_types": [each._asdict() for each in report.unserved_types],
                "history": report.history._asdict(),
                "limits": [each._asdict() for each in report.limits],
                "mutes": [each._asdict() for each in mutes],
                **{name: [item._asdict() for item in each.items] for name, each in lists.items()},
            }
        )
        return
    print(_headline(report, len(broken)))
    channels = [(each.channel, f"{each.problem}.") for each in broken[:most]]
    _print_section("Broken alert channels", channels, len(broken))
    unserved = [
        (each.task_type, counted(each.schedule_count, "schedule"))
        for each in report.unserved_types[:most]
    ]
    _print_section("Task types that no worker serves", unserved, len(report.unserved_types))
    muted = [(f"mute {each.mute_id}", mute_in_words(each)) for each in mutes[:most]]
    _print_section("Muted", muted, len(mutes))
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
        lines = [(item.schedule_id, describe(item)) for item in lists[name].items]
        _print_section(name.replace("_", " ").capitalize(), lines, lists[name].total)
    history = report.history
    print(
        f"\nHistory: about {counted(history.runs, 'run')} in {shown_bytes(history.bytes)}, growing "
        f"by {counted(history.runs_a_day, 'run')} ({shown_bytes(history.bytes_a_day)}) a day."
    )


def _headline(report: FleetStatus, broken_channels: int) -> str:
    states = Counter(map(server_state, report.servers))
    words = {"silent": "silent", "no disk": "with no disk", "no pass yet": "with no pass yet"}
    troubles = [f"{counted(states[each], 'node')} {words[each]}" for each in words if states[each]]
    troubles += [f"{counted(broken_channels, 'alert channel')} broken"] * bool(broken_channels)
    if report.unserved_types:
        troubles.append(f"{counted(len(report.unserved_types), 'task type')} with no worker")
    phrases = {
        "no_live_node": "with no live node",
        "needs_shell": "in need of a shell",
        "needs_mask": "in need of a mask",
    }
    for name in _TROUBLES:
        if total := getattr(report, name).total:
            troubles.append(f"{total:,} {phrases.get(name, name)}")
    verdict = f"Needs attention: {', '.join(troubles)}." if troubles else "All is well."
    return (
        f"{verdict} {counted(report.schedule_count, 'schedule')}, "
        f"{report.running.total:,} running, {report.waiting.total:,} waiting."
    )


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
    def age(instant: Any) -> str:
        return shown_seconds(max(0, (report.read_at - instant).total_seconds()))

    return {
        "lost": lambda run: (
            f"{runner_of(run)} is silent"
            + f" since {shown(run.silent_since)}" * bool(run.silent_since)
            + f". If the job is dead: {release_command(run.run_id)}"
        ),
        "no_live_node": lambda each: pool_name(each.server_tags),
        "overdue": lambda each: (
            f"due {age(each.due_at)} ago "
            + (
                "in its pool or workers"
                if each.server_id is None
                else f"on server {each.server_id}"
            )
        ),
        "failing": lambda each: (
            f"{each.status} ({each.returncode}) {age(each.end_time)} ago; run {each.run_id}"
        ),
        "invalid": lambda each: each.problem,
        "needs_shell": lambda each: each.problem,
        "needs_mask": lambda each: each.problem,
        "moving": lambda each: f"until server {each.from_server_id} has seen the move",
        "paused": pause_in_words,
        "waiting": why_it_waits,
        "running": lambda run: (
            f"for {age(run.started_at)} on {runner_of(run)}" + " (lost)" * run.is_lost
        ),
    }


def _print_section(title: str, lines: list[tuple[str, str]], total: int) -> None:
    if not lines:
        return
    print(f"\n{title} ({total:,})")
    width = max(len(shown(name)) for name, _ in lines)
    for name, text in lines:
        print(f"  {shown(name):{width}}  {shown(text)}")
    if total > len(lines):
        print(f"  and {total - len(lines):,} more (--limit shows them)")
