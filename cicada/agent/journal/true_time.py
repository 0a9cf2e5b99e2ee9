"""Putting right the times that a node had to guess, after a reboot with no database."""

from collections import defaultdict
from collections.abc import Iterable

from cicada.agent.launch.keeper_link import KeeperLink
from cicada.keeper.record import Record
from cicada.store.queries.agent import AgentStore
from cicada.system.clock import boot_id, uptime


def read_clock_offset(store: AgentStore) -> float:
    """What to add to the uptime to get the database's time."""
    # A slow reply makes the database's clock look earlier than it is, so keep the latest reading.
    return max(store.clock() - uptime() for _ in range(2))


def with_true_times(records: list[Record], keeper: KeeperLink, store: AgentStore) -> list[Record]:
    if not any(map(_is_guessed, records)):
        return records
    offsets = offsets_by_boot([*records, *keeper.records.values()], read_clock_offset(store))
    return [
        record._replace(clock_offset=offsets[record.boot_id]) if _is_guessed(record) else record
        for record in records
    ]


def offsets_by_boot(records: Iterable[Record], present_offset: float) -> dict[str, float]:
    """The likeliest clock offset of each boot. One for all its runs keeps their order and lengths.

    All that is known of an earlier boot is that it was over before the next one's first run. Its
    clock may have been set several times, so the latest guess that allows for that is taken.
    """
    runs_of = defaultdict(list)
    for record in filter(_is_guessed, records):
        runs_of[record.boot_id].append(record)
    offsets = {boot_id(): present_offset}
    present = runs_of.pop(boot_id(), [])
    over_by = present_offset + min((run.started_at for run in present), default=uptime())
    for runs in sorted(runs_of.values(), key=_place_of_boot, reverse=True):
        # A run that a reboot ended has no end of its own, but it lasted until it was stopped.
        most = over_by - max(run.ended_at or run.stopped_at or run.started_at for run in runs)
        offset = max((run.clock_offset for run in runs if run.clock_offset <= most), default=most)
        offsets[runs[0].boot_id] = offset
        over_by = offset + min(run.started_at for run in runs)
    return offsets


def _place_of_boot(runs: list[Record]) -> tuple[int, float]:
    """Where the tickets don't tell two boots apart, their clocks have to."""
    return max((run.ticket.get("boot_number", 0), run.clock_offset) for run in runs)


def _is_guessed(record: Record) -> bool:
    return "is_time_guessed" in record.ticket
