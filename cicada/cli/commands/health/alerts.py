"""Commands that try, mute and list alerts."""

import sys
from typing import Annotated

from cicada.cli.app import (
    DEFAULT_LIMIT,
    AsJson,
    Limit,
    ScheduleIds,
    Tags,
    command,
    option,
    read_flag_value,
    read_limit,
    schedule_option,
)
from cicada.cli.commands.schedules.controls import Reason
from cicada.cli.render import print_json, print_table, shown
from cicada.core.node_names import NodeNames
from cicada.core.schedule.values import read_integer
from cicada.node.zone import local_zone_name
from cicada.operations.fleet import Fleet, LoggedAlert, Mute


@command
def send_test_alert(fleet: Fleet, as_json: AsJson = False) -> None:
    """Try every channel in the config, and say how each did."""
    results = fleet.send_test_alert()
    if as_json:
        print_json([each._asdict() for each in results])
    else:
        for channel, problem in results:
            print(f"FAILED  {channel}: {problem}." if problem else f"ok      {channel}")
    if any(each.problem for each in results):
        sys.exit(1)


@command
def ping_slack(fleet: Fleet, text: Annotated[str, option("text", "What to say.", "T")]) -> None:
    """Send a message to the channel in the config's slack section."""
    fleet.ping_slack(text)
    print("Slack took the message.")


@command
def mute_alerts(
    fleet: Fleet,
    until: Annotated[str, option("until", "18:00, 2h, tomorrow 6:00 or a date.", "TIME")],
    schedule_ids: ScheduleIds = None,
    tags: Tags = None,
    server_id: Annotated[str | None, option("server_id", "This node, and runs on it.", "N")] = None,
    reason: Reason = None,
) -> None:
    """Hold alerts back for a while. What is still wrong afterwards is told then."""
    node = read_flag_value("server_id", read_integer, server_id)
    mute = fleet.mute_alerts(
        until,
        schedule_ids=schedule_ids or (),
        tags=tags or (),
        server_id=node,
        reason=reason,
        zone=local_zone_name(),
    )
    print(f"Muted {shown(mute_in_words(mute, NodeNames(fleet.list_servers)))}.")
    print(f"To end it sooner: cicada unmute_alerts --mute_id={mute.mute_id}")


@command
def unmute_alerts(
    fleet: Fleet,
    mute_id: Annotated[str | None, option("mute_id", "Only this mute.", "N")] = None,
) -> None:
    """End every mute, or one."""
    number = read_flag_value("mute_id", read_integer, mute_id)
    ended, nodes = fleet.unmute_alerts(number), NodeNames(fleet.list_servers)
    lines = (f"Unmuted {shown(_scope(each, nodes))}." for each in ended)
    print("\n".join(lines) or "Nothing was muted.")


@command
def list_mutes(fleet: Fleet, as_json: AsJson = False) -> None:
    """List the mutes in force."""
    mutes = fleet.list_mutes()
    if as_json:
        print_json([each._asdict() for each in mutes])
    else:
        nodes = NodeNames(fleet.list_servers)
        rows = [(m.mute_id, _scope(m, nodes), m.muted_until, m.muted_by, m.reason) for m in mutes]
        print_table(["Mute", "Covers", "Until", "By", "Reason"], rows)


@command
def list_alerts(
    fleet: Fleet,
    schedule_id: Annotated[str | None, schedule_option("Those about this schedule.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List the last week's alerts, newest first."""
    found = fleet.list_alerts(schedule_id, read_limit(limit))
    if as_json:
        print_json([each._asdict() for each in found])
        return
    print_table(
        ["When", "Event", "Phase", "Schedule", "Node", "Code", "Sent", "Detail"],
        [
            (
                *(each.created_at, each.event, each.phase, each.schedule_id, each.hostname),
                *(each.returncode, _fate(each), (each.detail or "")[:60]),
            )
            for each in found
        ],
        spare=("Code", "Phase"),
    )


def mute_in_words(mute: Mute, nodes: NodeNames) -> str:
    return f"{_scope(mute, nodes)} until {shown(mute.muted_until)}"


def _fate(alert: LoggedAlert) -> str:
    refusals = f", refused by {', '.join(alert.refused_by)}" if alert.refused_by else ""
    return ("yes" if alert.delivered_at else "no") + refusals


def _scope(mute: Mute, nodes: NodeNames) -> str:
    parts = {
        "for": mute.schedule_ids,
        "tagged": mute.tags,
        "on server": nodes.name_of(mute.server_id) or None,
        "of team": mute.team,
    }
    limits = [f"{word} {shown(value)}" for word, value in parts.items() if value is not None]
    return " ".join(["alerts", *limits]) if limits else "all alerts"
