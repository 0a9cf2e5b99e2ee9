"""The table of peak load that ends a preview."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cicada.cli.render import print_table, shown_bytes

if TYPE_CHECKING:
    from cicada.operations.fleet import NodeChange

UNMEASURED_REMARK = "A schedule with no finished run counts as 5 minutes a run, and no memory."


def print_load_change(result: "Sequence[NodeChange]") -> None:
    if not result:
        return
    print("\nPeak load in the next 24 hours, before -> after:")
    print_table(
        ["Server", "Host", "Jobs", "Memory", "Unmeasured"],
        (
            (
                node.server_id,
                node.hostname,
                _arrow(node.peak_jobs_before, node.peak_jobs_after),
                _arrow(
                    shown_bytes(node.peak_memory_bytes_before),
                    shown_bytes(node.peak_memory_bytes_after),
                ),
                node.unmeasured,
            )
            for node in result
        ),
    )
    if any(node.unmeasured for node in result):
        print(UNMEASURED_REMARK)


def _arrow(before: object, after: object) -> str:
    return f"{before} -> {after}"
