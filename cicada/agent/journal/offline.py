"""The node's copy of its `run_offline` schedules, and the journal of what it did with them.

No tick starts twice, for three reasons. A tick is written to the copy or the journal before its job
starts. The journal is uploaded before anything is claimed. And no other node gets the schedule
until this one has released it.
"""

import time
from collections import defaultdict
from datetime import datetime
from typing import Any

from cicada.agent.journal.offline_files import Entry, OfflineFiles
from cicada.agent.journal.true_time import read_clock_offset, with_true_times
from cicada.agent.launch.handover import Handover
from cicada.agent.launch.keeper_link import KeeperLink
from cicada.core.cursor import Cursor
from cicada.core.time.timeline import BEGINNING
from cicada.keeper.record import Record
from cicada.store.queries.agent import AgentStore, Due, load_due
from cicada.system.clock import boot_id, uptime
from cicada.system.folder import NodeFolder

UPLOAD_PART = 500


class OfflineState:
    """The copy and the journal as they stand in memory, kept in step with disk and database."""

    def __init__(
        self, store: AgentStore, keeper: KeeperLink, handover: Handover, folder: NodeFolder
    ) -> None:
        self.copy: dict[str, Any] = {}
        # The copied schedules. Each cursor is at the later of the copy's and the journal's tick.
        self.schedules: dict[str, Due] = {}
        # The ids of those schedules, by the seeds of their cursors, which a rename keeps.
        self._names: dict[str | None, str] = {}
        # The latest due time of any entry that was written by a clock which may have been wrong.
        self.guessed_until = 0.0
        self._store = store
        self._keeper = keeper
        self._handover = handover
        self._files = OfflineFiles(folder)
        self._journal = self._files.read_journal()
        self._load_copy(self._files.read_copy())

    @property
    def is_guessing_time(self) -> bool:
        """After a reboot the node has only its wall clock, until the database is back."""
        return bool(self.copy["boot_id"] != boot_id())

    @property
    def clock_offset(self) -> float:
        """What to add to the uptime to get the database's time."""
        if not self.is_guessing_time:
            return float(self.copy["clock_offset"])
        # Correct for a wall clock that was fast, but not for one that was slow. It may have been
        # set right since, and a late start costs less than an early one.
        return min(float(self.copy["wall_offset"]), 0.0) + time.time() - uptime()

    @property
    def is_in_doubt(self) -> bool:
        """Whether a hold still lets this node start a schedule that another may have run."""
        return bool(self.copy.get("is_in_doubt"))

    def has(self, schedule_id: str) -> bool:
        return schedule_id in self.schedules

    def schedules_to_upload(self) -> set[str]:
        return set(map(self._name_of, self._own_entries()))

    def runs_to_upload(self) -> set[str]:
        return {entry["run"]["run_id"] for entry in self._own_entries() if entry["run"]}

    def live_runs(self) -> dict[str, str]:
        """The present schedule id of each running job. The keeper knows only the original id."""
        renamed = self.copy.get("renamed_runs", {})
        return {run: renamed.get(run, name) for run, name in self._keeper.live_runs().items()}

    def schedules_held_back(self) -> set[str]:
        """The schedules whose runs must not be handed over yet.

        No overlap: the database may have given a run its slot before the node began one offline.
        """
        if not (self.schedules or self._journal):
            return set()
        return self.schedules_to_upload() | {
            schedule_id
            for schedule_id in self.live_runs().values()
            if self.has(schedule_id) and self.schedules[schedule_id][0].overlap != "allow"
        }

    def has_run_in_this_boot(self, schedule_id: str) -> bool:
        runs = (entry["run"] for entry in self._journal if self._name_of(entry) == schedule_id)
        return any(run and run["boot_id"] == boot_id() for run in runs)

    def add_to_journal(self, entries: list[Entry]) -> None:
        self._files.append_to_journal(entries)
        self._journal += entries
        self._pass_ticks_of(entries)

    def take_back_after(self, now: float) -> None:
        """Undoes the entries that a fast clock made early. A tick that did run stays recorded."""
        if self.guessed_until <= now:
            return
        journal = []
        for entry in self._journal:
            if entry.get("guessed_due", 0) <= now:
                journal.append(entry)
            elif entry["run"]:
                journal.append(entry | {"guessed_due": 0, "last_tick": None, "skips": []})
        self._files.write_journal(journal)
        self._journal = journal
        self._load_copy(self.copy)

    def refresh_if_changed(self, stamp: str | None) -> bool:
        """True if the node has released a schedule, so that another node may now have it."""
        is_current = stamp == self.copy.get("stamp") and self.copy.get("boot_id") in (
            None,
            boot_id(),
        )
        return not is_current and self.refresh()

    def refresh(self) -> bool:
        copy = self._store.offline_copy()
        to_upload = self.schedules_to_upload()
        kept, dropped = [], []
        is_in_doubt = False
        for reading in copy["readings"]:
            schedule, cursor = load_due(reading)
            # A schedule goes on in a hold only if this node has had it all along. A release changes
            # its seed, so one that has been elsewhere in a lost span is released again, and waits.
            is_sure = cursor.seed in self._names or not copy["is_held"]
            is_in_doubt |= not is_sure
            if schedule.run_offline == 1 and schedule.server_id == self._store.node_id and is_sure:
                kept.append(reading)
            elif self._names.get(cursor.seed, schedule.schedule_id) not in to_upload:
                dropped.append(schedule.schedule_id)
        offset = self._handover.clock_offset
        copy |= {
            "readings": kept,
            "is_in_doubt": is_in_doubt,
            "renamed_runs": self._renamed_runs(kept),
            # Until a release has gone through, look again each round.
            "stamp": copy["stamp"] if len(kept) == len(copy["readings"]) else "",
            "fleet_id": self._keeper.fleet_id,
            "boot_id": boot_id(),
            "clock_offset": offset,
            "wall_offset": offset + uptime() - time.time(),
        }
        copy = copy if copy["stamp"] is not None else {}
        try:
            self._files.write_copy(copy)
        except OSError:
            # The disk has no room for the new copy. An outdated copy could start a tick twice, so
            # remove it, and go on without one.
            self._files.write_copy({})
            copy["stamp"] = ""
        self._load_copy(copy)
        return bool(dropped) and self._store.release_offline(dropped)

    def give_up(self) -> None:
        """Drops the copy, because this machine is no longer the node."""
        self._files.write_copy({})
        self._load_copy({})

    def upload(self) -> None:
        if not self._own_entries():
            return
        self._handover.clock_offset = read_clock_offset(self._store)
        self.take_back_after(uptime() + self._handover.clock_offset)
        entries = self._own_entries()
        held = with_true_times(list(self._keeper.records.values()), self._keeper, self._store)
        records = {record.run_id: record for record in held}
        uploaded: list[Entry] = []
        while entries and (part := self._upload_part(entries, records)):
            uploaded += part
            entries = _without(entries, part)
        if uploaded:
            # Write the copy before trimming the journal, or a crash would lose these ticks from
            # both.
            self.refresh()
            self._journal = _without(self._journal, uploaded)
            self._files.write_journal(self._journal)
            self.guessed_until = _latest_guess(self._journal)

    def _renamed_runs(self, readings: list[dict[str, Any]]) -> dict[str, str]:
        """A cursor keeps its seed when its schedule is renamed."""
        names = {cursor.seed: schedule.schedule_id for schedule, cursor in map(load_due, readings)}
        present = {old: names[seed] for seed, old in self._names.items() if seed in names}
        first = self._keeper.live_runs()
        runs = {run: present.get(name, name) for run, name in self.live_runs().items()}
        return {run: name for run, name in runs.items() if name != first[run]}

    def _name_of(self, entry: Entry) -> str:
        return self._names.get(entry["seed"]) or str(entry["schedule_id"])

    def _own_entries(self) -> list[Entry]:
        return [entry for entry in self._journal if entry["fleet_id"] == self._keeper.fleet_id]

    def _upload_part(self, entries: list[Entry], records: dict[str, Record]) -> list[Entry]:
        copy = self._store.offline_copy()
        stored = {due[0].schedule_id: due for due in map(load_due, copy["readings"])}
        present_names = {cursor.seed: name for name, (_, cursor) in stored.items()}
        by_schedule = defaultdict(list)
        for entry in entries:
            by_schedule[present_names.get(entry["seed"]) or entry["schedule_id"]].append(entry)
        uploaded = []
        for schedule_id, own in by_schedule.items():
            part, due = own[:UPLOAD_PART], stored.get(schedule_id)
            # Few passes have a journal.
            from cicada.agent.journal.offline_upload import TickSource, upload_entries

            source = due and TickSource(*due, copy["zone"])
            if copied := self.schedules.get(self._name_of(part[0])):
                source = TickSource(*copied, self.copy["zone"])
            cursor, offset = due and due[1], self._handover.clock_offset
            if upload_entries(self._store, schedule_id, part, cursor, source, records, offset):
                uploaded += part
        return uploaded

    def _load_copy(self, copy: dict[str, Any]) -> None:
        self.copy = copy
        self.schedules = {
            due[0].schedule_id: due for due in map(load_due, copy.get("readings", ()))
        }
        self._names = {cursor.seed: name for name, (_, cursor) in self.schedules.items()}
        self.guessed_until = 0.0
        self._pass_ticks_of(self._journal)

    def _pass_ticks_of(self, entries: list[Entry]) -> None:
        self.guessed_until = max(self.guessed_until, _latest_guess(entries))
        by_schedule = defaultdict(list)
        for entry in entries:
            name = self._name_of(entry)
            if name in self.schedules and entry["fleet_id"] == self.copy["fleet_id"]:
                by_schedule[name].append(entry)
        for name, own in by_schedule.items():
            schedule, cursor = self.schedules[name]
            self.schedules[name] = (schedule, _past(own, cursor))


def _past(entries: list[Entry], cursor: Cursor) -> Cursor:
    reached, early = [cursor.last_tick], set(cursor.ran_early)
    for entry in entries:
        if entry["last_tick"]:
            reached.append(datetime.fromisoformat(entry["last_tick"]))
        else:
            early.add(datetime.fromisoformat(entry["run"]["scheduled_for"]))
    last_tick = max(filter(None, reached), default=None)
    ran_early = sorted(tick for tick in early if tick > (last_tick or BEGINNING))
    return cursor._replace(last_tick=last_tick, ran_early=tuple(ran_early))


def _latest_guess(entries: list[Entry]) -> float:
    return float(max((entry.get("guessed_due", 0) for entry in entries), default=0))


def _without(entries: list[Entry], others: list[Entry]) -> list[Entry]:
    gone = set(map(id, others))
    return [entry for entry in entries if id(entry) not in gone]
