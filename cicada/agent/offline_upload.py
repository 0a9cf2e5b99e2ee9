"""Telling the database what the node did with one schedule while it was on its own."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from cicada.agent.offline_files import Entry
from cicada.core.cursor import Cursor
from cicada.core.errors import BadInputError
from cicada.core.ledger import Skip, load_skip
from cicada.core.schedule import Schedule
from cicada.core.timing import BEGINNING, INSTANT, Stretch, timing_of
from cicada.keeper.clock import boot_id
from cicada.store.agent import AgentStore


class Ticking(NamedTuple):
    """What the node worked its ticks out from. The database's may have been edited since."""

    schedule: Schedule
    cursor: Cursor
    zone: str | None

    def around(self, first: datetime, last: datetime, holes: list[datetime]) -> list[Stretch]:
        with suppress(BadInputError):
            timing = timing_of(self.schedule, self.zone, self.cursor.ticks_from)
            return timing.around(first, last, holes)
        return []


def upload_entries(
    store: AgentStore,
    schedule_id: str,
    entries: list[Entry],
    stored: Cursor | None,
    ticking: Ticking | None,
    clock_offset: float,
) -> bool:
    """False if it is to be tried again."""
    runs = [_run_of(entry, schedule_id, clock_offset) for entry in entries if entry["run"]]
    if stored is None or ticking is None:
        # It was deleted, or moved by force. Its runs are still facts.
        return store.upload(schedule_id, None, None, [], runs)
    # A claim whose answer was lost, or an earlier upload, may have accounted for some ticks.
    passed = stored.last_tick or BEGINNING
    ticks = (datetime.fromisoformat(run["scheduled_for"]) for run in runs)
    contested = sorted(tick for tick in ticks if tick <= passed)
    skips = [
        Skip(*stretch, skip.reason, None)
        for skip in (store.skips_over(schedule_id, contested) if contested else ())
        for stretch in ticking.around(skip.first, skip.last, contested)
    ]
    for skip in (load_skip(each) for entry in entries for each in entry["skips"]):
        if skip.first > passed:
            skips.append(skip)
        elif skip.last > passed:
            rest = ticking.around(passed + INSTANT, skip.last, [])
            skips += (Skip(*stretch, skip.reason, passed) for stretch in rest)
    reached = next(filter(None, (entry["last_tick"] for entry in reversed(entries))), None)
    return store.upload(schedule_id, stored.revision, reached, skips, runs)


def _run_of(entry: Entry, schedule_id: str, clock_offset: float) -> dict[str, Any]:
    run: dict[str, Any] = entry["run"] | {"schedule_id": schedule_id}
    if "uptime" in run and run["boot_id"] == boot_id():
        run["start_time"] = datetime.fromtimestamp(run["uptime"] + clock_offset, UTC)
    return run
