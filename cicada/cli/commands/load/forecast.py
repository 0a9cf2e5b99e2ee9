"""The command that charts the coming day."""

import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from math import ceil
from typing import TYPE_CHECKING, Annotated

from cicada.cli.app import AsJson, command, option, read_flag_value
from cicada.cli.commands.load.load_change import UNMEASURED_REMARK
from cicada.cli.phrases import server_title
from cicada.cli.render import print_json, shown, shown_bytes, shown_seconds
from cicada.core.schedule.values import read_integer
from cicada.core.wording import counted, named
from cicada.operations.fleet import Fleet

if TYPE_CHECKING:
    from cicada.operations.fleet import NodeForecast

COLUMN_MINUTES = 20
COLUMNS_PER_LABEL = 9
CHART_ROWS = 4
MARGIN = 11
_OUTCOMES = {
    "skip": "ticks will be skipped",
    "queue": "runs will start late",
    "replace": "runs will be stopped before they end",
    "allow": "runs will overlap",
}


@command
def forecast(
    fleet: Fleet,
    server_id: Annotated[str | None, option("server_id", "Only this node.", "N")] = None,
    as_json: AsJson = False,
) -> None:
    """Chart each node's next 24 hours, from measured run times and memory."""

    node = read_flag_value("server_id", read_integer, server_id)
    forecasts = fleet.forecast(node)
    if as_json:
        print_json(list(map(_as_json, forecasts)))
        return
    if not forecasts:
        print("No node is registered. On each, run: cicada register_server")
    for number, each in enumerate(forecasts):
        print(end="\n" if number else "")
        _print_node(each)
    if any(each.unmeasured for each in forecasts):
        print(f"\n{UNMEASURED_REMARK}")


def _print_node(node: "NodeForecast") -> None:
    server, curve = node.server, node.curve
    state = "" if server.is_enabled == 1 else ", if it is enabled"
    print(f"On {server_title(server)}: {counted(node.tick_count, 'tick')} in 24 hours{state}.")
    if not curve.peak_jobs:
        return
    is_over = server.max_jobs is not None and curve.peak_jobs > server.max_jobs
    limit = f" Runs will wait, as max_jobs is {server.max_jobs}." * is_over
    print(f"Jobs peak at {curve.peak_jobs}, first at {_peak_time(node, curve.jobs)}.{limit}")
    _print_chart(node, curve.jobs, lambda jobs: str(ceil(jobs)))
    if curve.peak_memory_bytes:
        peak = shown_bytes(curve.peak_memory_bytes)
        print(f"Memory peaks at {peak}, first at {_peak_time(node, curve.memory_bytes)}.")
        _print_chart(node, curve.memory_bytes, lambda size: f"{size / 2**20:,.0f} MiB")
    for each in node.overruns:
        print(
            f"{shown(each.schedule_id)} runs into its next tick: it takes "
            f"{shown_seconds(each.seconds)} and is due after "
            f"{shown(timedelta(seconds=each.gap_seconds))}, so "
            f"{_OUTCOMES.get(each.overlap, _OUTCOMES['skip'])}."
        )
    if node.unmeasured:
        print(f"Unmeasured: {shown(named(node.unmeasured))}")


def _print_chart(
    node: "NodeForecast", values: Sequence[float], label: Callable[[float], str]
) -> None:
    """Each column is the highest value of its minutes."""
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    bars = " ▁▂▃▄▅▆▇█" if is_unicode else " ..::||##"
    steps, top = len(bars) - 1, max(values)
    minutes = range(0, len(values), COLUMN_MINUTES)
    heights = [
        ceil(max(values[minute : minute + COLUMN_MINUTES]) / top * CHART_ROWS * steps - 1e-6)
        for minute in minutes
    ]
    for row in reversed(range(CHART_ROWS)):
        scale = label(round(top, 6)) if row == CHART_ROWS - 1 else ""
        line = "".join(bars[min(max(height - row * steps, 0), steps)] for height in heights)
        print(f"{scale:>{MARGIN}} |{line}".rstrip())
    times = (_clock(node, minute) for minute in minutes[::COLUMNS_PER_LABEL])
    print(" " * (MARGIN + 1), "".join(time.ljust(COLUMNS_PER_LABEL) for time in times).rstrip())


def _peak_time(node: "NodeForecast", values: list[float]) -> str:
    return _clock(node, values.index(max(values)), "%H:%M %Z")


def _clock(node: "NodeForecast", minute: int, layout: str = "%H:%M") -> str:
    return (node.start + timedelta(minutes=minute)).astimezone().strftime(layout)


def _as_json(node: "NodeForecast") -> dict[str, object]:
    return {
        "server_id": node.server.server_id,
        "hostname": node.server.hostname,
        "start": node.start,
        "tick_count": node.tick_count,
        "peak_jobs": node.curve.peak_jobs,
        "peak_memory_bytes": node.curve.peak_memory_bytes,
        "overruns": [each._asdict() for each in node.overruns],
        "unmeasured": node.unmeasured,
        "coming_runs": [each._asdict() for each in node.coming_runs],
        "jobs": [round(jobs, 3) for jobs in node.curve.jobs],
        "memory_bytes": list(map(round, node.curve.memory_bytes)),
    }
