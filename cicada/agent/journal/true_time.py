"""Putting right the times that a node had to guess, after a reboot with no database."""

from cicada.agent.launch.keeper_link import KeeperLink
from cicada.keeper.record import Record
from cicada.store.queries.agent import AgentStore
from cicada.system.clock import boot_id, uptime


def read_clock_offset(store: AgentStore) -> float:
    """From the uptime to the database's time. A slow answer errs early, so it takes the better."""
    return max(store.clock() - uptime() for _ in range(2))


def with_true_times(records: list[Record], keeper: KeeperLink, store: AgentStore) -> list[Record]:
    if not any(map(_is_guessed, records)):
        return records
    offset = read_clock_offset(store)
    now = uptime() + offset
    last_uptimes: dict[str, float] = {}
    for each in (*records, *keeper.records.values()):
        ended_at = each.ended_at or each.started_at
        last_uptimes[each.boot_id] = max(last_uptimes.get(each.boot_id, 0), ended_at)

    def put_right(record: Record) -> Record:
        if record.boot_id == boot_id():
            return record._replace(clock_offset=offset)
        # An earlier boot is only known to be past. Its runs keep their order and their lengths.
        latest = now - last_uptimes[record.boot_id]
        return record._replace(clock_offset=min(record.clock_offset, latest))

    return [put_right(record) if _is_guessed(record) else record for record in records]


def _is_guessed(record: Record) -> bool:
    return "is_time_guessed" in record.ticket
