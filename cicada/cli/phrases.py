"""What several commands say of schedules and runs."""

import sys

from cicada.cli.render import shown, shown_instant
from cicada.core.masks.words import in_words
from cicada.core.schedule.fields import Schedule
from cicada.core.time.english_words import listed
from cicada.operations.runs.targets import Place
from cicada.operations.runs.waits import reason_for_wait
from cicada.operations.schedules.reports import Summary
from cicada.operations.wording import counted, named, pool_name
from cicada.store.queries.runs import ActiveRun
from cicada.store.queries.servers import Server
from cicada.store.queries.status import Lost, Paused


def when_in_words(schedule: Schedule) -> str:
    """Of a valid schedule."""
    if upstreams := schedule.run_after:
        verb = "has" if len(upstreams) == 1 else "have"
        return f"When {listed(map(shown, upstreams))} {verb} succeeded"
    return in_words(schedule.mask)


def ticks_in_zone(summary: Summary) -> str:
    return ", ".join(shown_instant(tick, summary.zone) for tick in summary.next_ticks)


def pause_in_words(pause: Schedule | Paused) -> str:
    by = f" by {shown(pause.paused_by)}" if pause.paused_by else ""
    reason = f": {shown(pause.pause_reason)}" if pause.pause_reason else ""
    until = shown(pause.paused_until) or "resumed"
    return f"Paused{by} since {shown(pause.paused_at)}, until {until}{reason}"


def why_it_waits(run: ActiveRun) -> str:
    return reason_for_wait(run, shown(run.not_before))


def server_state(server: Server) -> str:
    if server.is_enabled != 1:
        return "disabled"
    if server.is_wise:
        return "Wise's"
    if server.last_seen is None:
        return "no pass yet"
    if server.is_silent:
        return "silent"
    return "no disk" if server.folder_trouble else "up"


def runner_of(run: ActiveRun | Lost) -> str:
    return f"worker {shown(run.worker)}" if run.worker else f"server {run.server_id}"


def server_title(server: Server) -> str:
    return f"server {server.server_id} ({shown(server.hostname)})"


def pool_in_words(schedule: Schedule) -> str:
    which = "each" if schedule.run_on == "all" else "any"
    return f"{which} node of {shown(pool_name(schedule.server_tags or ()))}"


def place_notes(summary: Summary) -> list[str]:
    notes = []
    if summary.schedule.task_type:
        if summary.live_nodes == 0:
            notes.append("No live worker serves it. Start one with: cicada run_worker")
    elif summary.live_nodes == 0:
        notes.append("Its pool has no live node. See: cicada list_servers")
    elif summary.live_nodes:
        notes.append(f"Its pool has {counted(summary.live_nodes, 'live node')}.")
    if summary.moving_from is not None:
        notes.append(
            f"It stays on server {summary.moving_from} until that node has seen the move, as it "
            "may be running it offline. If the node is gone, repeat the move with --force."
        )
    return notes


def warn_if_silent(place: Place) -> None:
    if place.is_unserved:
        print("cicada: It has no live worker. The run waits for one.", file=sys.stderr)
    silent = [server.hostname for server in place.servers if server.is_silent]
    if silent and (len(silent) == len(place.servers) or not place.takes_any):
        verb = "is" if len(silent) == 1 else "are"
        print(
            f"cicada: {shown(named(silent))} {verb} silent. The run waits for the next pass there.",
            file=sys.stderr,
        )
