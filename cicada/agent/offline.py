"""The node's copy of its `run_offline` schedules, and the journal of what it did with them.

No tick starts twice: the copy or the journal has passed a tick before its job starts, the journal
is uploaded before anything is claimed, and no other node gets the schedule until this one lets go.
"""

import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Any

from cicada.agent.handover import Handover
from cicada.agent.keeper_link import KeeperLink
from cicada.agent.offline_files import OfflineFiles
from cicada.core.cursor import Cursor
from cicada.core.errors import BadInputError
from cicada.core.ledger import Skip, load_skip
from cicada.core.schedule import Schedule
from cicada.core.timing import BEGINNING, INSTANT, timing_of
from cicada.keeper.clock import boot_id, uptime
from cicada.keeper.folder import NodeFolder
from cicada.store.agent import AgentStore, Due, load_due

UPLOAD_PART = 500

Entry = dict[str, Any]


class Offline:
    def __init__(
        self, store: AgentStore, keeper: KeeperLink, handover: Handover, folder: NodeFolder
    ) -> None:
        self.copy: dict[str, Any] = {}
        # With each cursor as far as either the copy or the journal has come.
        self.schedules: dict[str, Due] = {}
        # Their ids, by the seeds of their cursors.
        self._names: dict[str | None, str] = {}
        self._store = store
        self._keeper = keeper
        self._handover = handover
        self._files = OfflineFiles(folder)
        self._journal = self._files.read_journal()
        self._take_up(self._files.read_copy())

    @property
    def clock_offset(self) -> float:
        """From the uptime to the database's time. After a reboot only the wall clock can tell."""
        if self.copy["boot_id"] == boot_id():
            return float(self.copy["clock_offset"])
        # A slow clock may have been set right since. Too late costs less than too early, which
        # would use up ticks that are yet to come.
        return min(float(self.copy["wall_offset"]), 0.0) + time.time() - uptime()

    def has(self, schedule_id: str) -> bool:
        return schedule_id in self.schedules

    def schedules_to_upload(self) -> set[str]:
        return set(map(self._name_of, self._own_entries()))

    def live_runs(self) -> dict[str, str]:
        """The present id of the schedule of each run that is going. The keeper has the first."""
        renamed = self.copy.get("renamed_runs", {})
        return {run: renamed.get(run, name) for run, name in self._keeper.live_runs().items()}

    def schedules_held_back(self) -> set[str]:
        """No overlap: the database may have given a run its slot before the node began another."""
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

    def note(self, entries: list[Entry]) -> None:
        self._files.append_to_journal(entries)
        self._journal += entries
        self._pass_ticks_of(entries)

    def refresh_if_changed(self, stamp: str | None) -> bool:
        """True if it has let go of a schedule."""
        is_current = stamp == self.copy.get("stamp") and self.copy.get("boot_id") in (
            None,
            boot_id(),
        )
        return not is_current and self.refresh()

    def refresh(self) -> bool:
        copy = self._store.offline_copy()
        to_upload = self.schedules_to_upload()
        kept, dropped = [], []
        for reading in copy["readings"]:
            schedule, cursor = load_due(reading)
            if schedule.run_offline == 1 and schedule.server_id == self._store.node_id:
                kept.append(reading)
            elif self._names.get(cursor.seed, schedule.schedule_id) not in to_upload:
                dropped.append(schedule.schedule_id)
        offset = self._handover.clock_offset
        copy |= {
            "readings": kept,
            "renamed_runs": self._renamed_runs(kept),
            # Until a release has gone through, look again each round.
            "stamp": copy["stamp"] if len(kept) == len(copy["readings"]) else "",
            "fleet_id": self._keeper.fleet_id,
            "boot_id": boot_id(),
            "clock_offset": offset,
            "wall_offset": offset + uptime() - time.time(),
        }
        copy = copy if copy["stamp"] is not None else {}
        self._files.write_copy(copy)
        self._take_up(copy)
        return bool(dropped) and self._store.release_offline(dropped)

    def give_up(self) -> None:
        """Another machine is the node now."""
        self._files.write_copy({})
        self._take_up({})

    def upload(self) -> None:
        entries = self._own_entries()
        uploaded: list[Entry] = []
        while entries and (part := self._upload_part(entries)):
            uploaded += part
            entries = _without(entries, part)
        if uploaded:
            self._handover.clock_offset = self._store.clock() - uptime()
            self.refresh()  # First, or a crash here would leave no trace of these ticks.
            self._journal = _without(self._journal, uploaded)
            self._files.write_journal(self._journal)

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

    def _upload_part(self, entries: list[Entry]) -> list[Entry]:
        copy = self._store.offline_copy()
        stored = {due[0].schedule_id: due for due in map(load_due, copy["readings"])}
        present_names = {cursor.seed: name for name, (_, cursor) in stored.items()}
        by_schedule = defaultdict(list)
        for entry in entries:
            by_schedule[present_names.get(entry["seed"]) or entry["schedule_id"]].append(entry)
        uploaded = []
        for schedule_id, own in by_schedule.items():
            part = own[:UPLOAD_PART]
            # With no cursor of ours, it was deleted or moved by force. Its runs are still facts.
            due = stored.get(schedule_id)
            skips = [load_skip(skip) for entry in part for skip in entry["skips"]]
            if self._store.upload(
                schedule_id,
                due[1].revision if due else None,
                part[-1]["last_tick"],
                _not_yet_passed(skips, *due, copy["zone"]) if due else [],
                [entry["run"] | {"schedule_id": schedule_id} for entry in part if entry["run"]],
            ):
                uploaded += part
        return uploaded

    def _take_up(self, copy: dict[str, Any]) -> None:
        self.copy = copy
        self.schedules = {
            due[0].schedule_id: due for due in map(load_due, copy.get("readings", ()))
        }
        self._names = {cursor.seed: name for name, (_, cursor) in self.schedules.items()}
        self._pass_ticks_of(self._journal)

    def _pass_ticks_of(self, entries: list[Entry]) -> None:
        for entry in entries:
            name = self._name_of(entry)
            if name in self.schedules and entry["fleet_id"] == self.copy["fleet_id"]:
                schedule, cursor = self.schedules[name]
                reached = datetime.fromisoformat(entry["last_tick"])
                cursor = cursor._replace(last_tick=max(reached, cursor.last_tick or BEGINNING))
                self.schedules[schedule.schedule_id] = (schedule, cursor)


def _without(entries: list[Entry], others: list[Entry]) -> list[Entry]:
    gone = set(map(id, others))
    return [entry for entry in entries if id(entry) not in gone]


def _not_yet_passed(
    skips: list[Skip], schedule: Schedule, cursor: Cursor, zone: str | None
) -> list[Skip]:
    """A claim whose answer was lost, or an earlier upload, may have accounted for some."""
    passed = cursor.last_tick or BEGINNING
    rest = []
    for skip in skips:
        if skip.first > passed:
            rest.append(skip)
        elif skip.last > passed:
            with suppress(BadInputError):
                timing = timing_of(schedule, zone, cursor.ticks_from)
                if stretch := timing.between(passed + INSTANT, skip.last):
                    rest.append(Skip(*stretch, skip.reason, passed))
    return rest
