"""The report of a run on each of several nodes: their lines as they come, then their results."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NoReturn

from cicada.cli.render import shown, shown_seconds
from cicada.cli.terminal import making_way, progress
from cicada.core.runs import exit_status_of
from cicada.core.wording import counted, without_terminal_codes
from cicada.operations.fleet import Fleet, NodeRun


def follow_and_report(fleet: Fleet, nodes: Sequence[NodeRun], unrecorded: int = 0) -> NoReturn:
    """Standard output is the jobs' own, and the results go to standard error. It exits as the
    first node that started and did not succeed, or else with 1 if one never started."""
    lines = _Lines(max(len(shown(each.hostname)) for each in nodes))
    with progress(f"Waiting for {counted(len(nodes), 'node')} to finish"):
        ended = fleet.follow_nodes(nodes, lines.write, lines.end)
    print(*results_of(ended, unrecorded), sep="\n", file=sys.stderr)
    started = [each for each in ended if each.status != "not_started"]
    statuses = (exit_status_of(each.status, each.returncode) for each in started)
    sys.exit(next(filter(None, statuses), int(len(started) < len(ended) + unrecorded)))


def results_of(nodes: Sequence[NodeRun], unrecorded: int) -> list[str]:
    width = max(len(shown(each.hostname)) for each in nodes)
    succeeded = sum(each.status == "succeeded" for each in nodes)
    missing = f" The database has no record of {unrecorded} of them." if unrecorded else ""
    return [
        *(f"{shown(each.hostname):{width}}  {_outcome(each)}" for each in nodes),
        f"Succeeded on {succeeded} of {counted(len(nodes) + unrecorded, 'node')}.{missing}",
    ]


def _outcome(node: NodeRun) -> str:
    # A failure's detail is the end of its output, or else why it had none.
    last_lines = without_terminal_codes(node.detail or "").strip().splitlines()[-1:]
    detail = shown(last_lines[0]) if last_lines else ""
    if node.status == "not_started":
        return detail[:1].lower() + detail[1:]
    code = f" with status {node.returncode}" * (node.status == "failed")
    took = f" after {shown_seconds(node.seconds)}" * (node.seconds is not None)
    return node.status.replace("_", " ") + code + took + f": {detail}" * bool(detail)


class _Lines:
    """Writes whole lines, each behind its node's name, so that nodes can't garble each other's."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._unfinished: dict[str, bytes] = defaultdict(bytes)

    @making_way()
    def write(self, hostname: str, data: bytes) -> None:
        *lines, self._unfinished[hostname] = (self._unfinished[hostname] + data).split(b"\n")
        label = f"{shown(hostname):{self._width}} | ".encode()
        sys.stdout.buffer.write(b"".join(label + line + b"\n" for line in lines))
        sys.stdout.buffer.flush()

    def end(self, node: NodeRun) -> None:
        if self._unfinished[node.hostname]:
            self.write(node.hostname, b"\n")
