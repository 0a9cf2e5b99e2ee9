"""Telling the database what the node did with one schedule while it was on its own."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

from cicada.agent.journal.cuts import cuts_for
from cicada.agent.journal.offline_files import Entry
from cicada.core.cursor import Cursor
from cicada.core.errors import BadInputError
from cicada.core.ledger import Skip, load_skip
from cicada.core.masks.ticks import Stretch, Timing
from cicada.core.schedule.fields import Schedule
from cicada.core.time.timeline import BEGINNING, INSTANT
from cicada.core.timing import timing_of
from cicada.engine.results import start_time_of
from cicada.keeper.record import Record
from cicada.store.queries.agent import AgentStore, as_json
from cicada.system.clock import boot_id


class TickSource(NamedTuple):
    """What the node worked its ticks out from. The stored schedule may have been edited since."""

    schedule: Schedule
    cursor: Cursor
    zone: str | None

    @property
    def timing(self) -> Timing | None:
        with suppress(BadInputError):
            return timing_of(self.schedule, self.zone, self.cursor.ticks_from, self.cursor.calendar)
        return None

    def around(self, first: datetime, last: datetime, holes: list[datetime]) -> list[Stretch]:
        return timing.around(first, last, holes) if (timing := self.timing) else []


def upload_entries(
    store: AgentStore,
    schedule_id: str,
    entries: list[Entry],
    stored: Cursor | None,
    source: TickSource | None,
    records: dict[str, Record],
    clock_offset: float,
) -> bool:
    """False if the upload must be tried again. `records` are the keeper's unreported runs."""
    runs = [_run_of(entry, schedule_id, records, clock_offset) for entry in entries if entry["run"]]
    # A claim whose answer was lost may have skipped these ticks, and so may a rewind.
    cuts = cuts_for(store.continuity, store.node_id, as_json(runs), source and source.timing)
    if stored is None or source is None:
        # The schedule was deleted, or moved by force. Its runs still happened, so log them.
        return store.upload(schedule_id, None, None, [], runs, cuts)
    if runs and (unseen := _first_unseen_edit(stored, source.cursor)):
        runs[-1] |= {"unseen_edit": unseen}
    ran = sorted(datetime.fromisoformat(run["scheduled_for"]) for run in runs)
    passing = [entry for entry in entries if entry["last_tick"]]
    skips = _not_yet_passed(passing, stored, source)
    if not passing or _is_behind_journal(passing[0], ran, stored, source):
        return store.upload(schedule_id, stored.revision, None, _joined(skips), runs, cuts)
    return store.upload(schedule_id, stored.revision, passing[-1]["last_tick"], skips, runs, cuts)


def _first_unseen_edit(stored: Cursor, copied: Cursor) -> datetime | None:
    """When the calendar was first edited behind the node's back."""
    if not (stored.calendar and copied.calendar) or stored.calendar == copied.calendar:
        return None
    from cicada.core.calendars.copies import load_copy  # Most passes have no calendar.

    seen = max((edit.at for edit in load_copy(copied.calendar).edits), default=BEGINNING)
    return next((edit.at for edit in load_copy(stored.calendar).edits if edit.at > seen), None)


def _is_behind_journal(
    first: Entry, ran: list[datetime], stored: Cursor, source: TickSource
) -> bool:
    """Whether a rewind has left ticks before the journal's first, for a plan to decide about."""
    # When each timing that the database has yet to account for began. An edit since the rewind has
    # made the node's own one of the earlier ones.
    starts = [*(old.since for old in stored.superseded), *filter(None, [stored.ticks_from])]
    own_start = source.cursor.ticks_from
    if not (starts and own_start):
        return False
    if own_start not in starts and starts[0] < own_start:
        return True  # It has taken back the edit that the node went by.
    since = max((stored.last_tick or BEGINNING) + INSTANT, starts[0], own_start)
    until = datetime.fromisoformat(first["skips"][0][0] if first["skips"] else first["last_tick"])
    return bool(source.around(since, until - INSTANT, sorted({*ran, *stored.ran_early})))


def _joined(skips: list[Skip]) -> list[Skip]:
    """One span for each series of skips with one reason, which reaches over the runs in between."""
    series = (list(group) for _, group in groupby(skips, lambda skip: skip.reason))
    return [each[0]._replace(last=each[-1].last) for each in series]


def _not_yet_passed(entries: list[Entry], stored: Cursor, source: TickSource) -> list[Skip]:
    """The journal's skips after the stored cursor. A claim or an upload has logged the others."""
    passed = stored.last_tick or BEGINNING
    skips = []
    for skip in (load_skip(each) for entry in entries for each in entry["skips"]):
        if skip.first > passed:
            skips.append(skip)
        elif skip.last > passed:
            rest = source.around(passed + INSTANT, skip.last, [])
            skips += (Skip(*stretch, skip.reason, passed) for stretch in rest)
    return skips


def _run_of(
    entry: Entry, schedule_id: str, records: dict[str, Record], clock_offset: float
) -> dict[str, Any]:
    run: dict[str, Any] = entry["run"] | {"schedule_id": schedule_id}
    if record := records.get(run["run_id"]):
        run["start_time"] = start_time_of(record)
    elif "uptime" in entry and run["boot_id"] == boot_id():
        # The keeper died before it had the run, and the journal's time is only a guess.
        run["start_time"] = datetime.fromtimestamp(entry["uptime"] + clock_offset, UTC)
    return run
