"""Putting right the times that a node had to guess, after a reboot with no database."""

from cicada.keeper.clock import boot_id, uptime
from cicada.keeper.record import Record
from cicada.store.agent import AgentStore


def read_clock_offset(store: AgentStore) -> float:
    """From the uptime to the database's time. A slow answer errs early, so it takes the better."""
    return max(store.clock() - uptime() for _ in range(2))


def with_true_times(records: list[Record], store: AgentStore) -> list[Record]:
    if not any(map(_can_be_put_right, records)):
        return records
    offset = read_clock_offset(store)
    return [
        record._replace(clock_offset=offset) if _can_be_put_right(record) else record
        for record in records
    ]


def _can_be_put_right(record: Record) -> bool:
    """An uptime of an earlier boot says nothing any more."""
    return "is_time_guessed" in record.ticket and record.boot_id == boot_id()
