"""What several commands say of schedules and runs."""

import sys

from cicada.cli.render import shown, shown_instant
from cicada.core.messages import COMMAND_LINE, Caveat, Command
from cicada.core.node_names import NodeNames
from cicada.core.schedule.fields import Schedule
from cicada.core.wording import counted, named, pool_name
from cicada.operations.fleet import (
    ActiveRun,
    Freeze,
    NextPairs,
    PausedSchedule,
    Server,
    Summary,
    Target,
    caveats_of,
    node_state,
    reason_for_wait,
)

# The list of nodes has a column for what is running, so it needs no word for draining.
_STATE_WORDS = {"draining": "disabled", "wise's": "Wise's"}


def pairs_in_words(found: NextPairs) -> list[str]:
    """Lines that give a step's next ticks, with what each is paired with."""
    if found.is_tickless:
        return ["It has no ticks. It follows once each upstream has run since it last started."]
    lines = [f"Next ticks ({found.zone}):{'' if found.ticks else ' none'}"]
    for tick, pairs in found.ticks:
        read = (
            f"{shown(name)} at {shown_instant(paired, found.zone)}"
            if paired
            else f"any new run of {shown(name)}"
            for name, paired in pairs.items()
        )
        lines.append(f"  {shown_instant(tick, found.zone)}  after {named(list(read))}")
    return lines


def ticks_in_zone(summary: Summary) -> str:
    return ", ".join(shown_instant(tick, summary.zone) for tick in summary.next_ticks)


def freeze_in_words(freeze: Freeze) -> str:
    by = f" by {shown(freeze.created_by)}" if freeze.created_by else ""
    return (
        f"Freeze {freeze.freeze_id}{by}, of {shown(freeze.scope)}, "
        f"from {shown(freeze.since)} until {shown(freeze.until)}: {shown(freeze.reason)}"
    )


def pause_in_words(pause: Schedule | PausedSchedule) -> str:
    by = f" by {shown(pause.paused_by)}" if pause.paused_by else ""
    reason = f": {shown(pause.pause_reason)}" if pause.pause_reason else ""
    until = shown(pause.paused_until) or "resumed"
    return f"Paused{by} since {shown(pause.paused_at)}, until {until}{reason}"


def why_it_waits(run: ActiveRun) -> str:
    return reason_for_wait(run, shown(run.not_before))


def server_state(server: Server) -> str:
    state = node_state(server)
    return _STATE_WORDS.get(state, state.replace("_", " "))


def release_command(run_id: str) -> str:
    return COMMAND_LINE.command(Command("release_run", run_id=run_id))


def runner_of(run: ActiveRun, nodes: NodeNames) -> str:
    return shown(f"worker {run.worker}" if run.worker else f"server {nodes.name_of(run.server_id)}")


def server_title(server: Server) -> str:
    return f"server {server.server_id} ({shown(server.hostname)})"


def pool_in_words(schedule: Schedule) -> str:
    which = "each" if schedule.run_on == "all" else "any"
    return f"{which} node of {shown(pool_name(schedule.server_tags or (), schedule.team))}"


def target_remarks(summary: Summary) -> list[str]:
    remarks = []
    if summary.schedule.task_type:
        if summary.live_nodes == 0:
            team = f" --team={shown(summary.schedule.team)}" * bool(summary.schedule.team)
            remarks.append(f"No live worker serves it. Start one with: cicada run_worker{team}")
    elif summary.live_nodes == 0:
        remarks.append("Its pool has no live node. See: cicada list_servers")
    elif summary.live_nodes:
        remarks.append(f"Its pool has {counted(summary.live_nodes, 'live node')}.")
    if summary.moving_from is not None:
        remarks.append(
            f"It stays on server {summary.moving_from} until that node has seen the move, as it "
            "may be running it offline. If the node is gone, repeat the move with --force."
        )
    return remarks


def print_caveats(caveats: list[Caveat]) -> None:
    for each in caveats:
        print(shown(COMMAND_LINE.of(each.message)))


def warn_of(target: Target) -> None:
    """On standard error, since with --follow standard output is the job's own."""
    for each in caveats_of(target):
        print(f"cicada: {shown(COMMAND_LINE.of(each.message))}", file=sys.stderr)
