"""What several commands say of schedules and runs."""

import sys

from cicada.cli.render import shown, shown_instant
from cicada.core.english_words import listed
from cicada.core.mask_words import in_words
from cicada.core.schedule import Schedule
from cicada.operations.reports import Summary
from cicada.store.runs import ActiveRun
from cicada.store.servers import Server
from cicada.store.status import Paused

_WAITS = {
    "server_disabled": "its node is disabled",
    "pause": "the schedule is paused",
    "retry": "attempt {attempt} is a retry at {start}",
    "delay": "delayed until {start}",
    "overlap": "another run of it is going",
    "earlier_tick": "an earlier tick goes first",
    "chain": "an earlier step of its sync chain is going",
    "max_jobs": "its node is at max_jobs",
    "agent": "its node's agent has yet to start it",
}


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
    return _WAITS[run.waits_for or "agent"].format(attempt=run.attempt, start=shown(run.not_before))


def server_state(server: Server) -> str:
    if server.is_enabled != 1:
        return "disabled"
    if server.last_seen is None:
        return "no pass yet"
    return "silent" if server.is_silent else "up"


def server_name(server: Server | None) -> str:
    return shown(server.hostname) if server else "a node"


def warn_if_silent(server: Server | None) -> None:
    if server and server.is_silent:
        name = server_name(server)
        print(f"cicada: {name} is silent. The run waits for its next pass.", file=sys.stderr)
