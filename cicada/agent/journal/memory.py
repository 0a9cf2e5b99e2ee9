"""The node's memory: what it has started and how that ended, in case the database loses it.

It is a row of append-only files, each named after its fleet and its first mark. A line of news is
`[mark, kind, items]`. A short line `{"mark": ..., "since": ...}` follows it, so that a pass reads
only the end of one file.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from cicada.system.folder import NodeFolder, remove, sync

MOST_BYTES = 64 << 20
MOST_SECONDS = 7 * 86400
# The oldest file is forgotten whole, so these say how finely the two bounds above are kept.
FILE_BYTES = 2 << 20
FILE_SECONDS = 86400
SYNC_SECONDS = 1.0
TAIL_BYTES = 512
# The end of a file's name if a write to it has failed.
INCOMPLETE = ".incomplete"


class MemoryEntry(NamedTuple):
    """What one statement did: the runs that it 'started', 'ended' or closed as 'lost', or the
    ticks that it 'passed'."""

    mark: int
    kind: str
    items: list[dict[str, Any]]


class Memory:
    """Reads and writes one fleet's part of the node's memory."""

    def __init__(self, folder: NodeFolder, fleet_id: str) -> None:
        self.fleet_id = fleet_id
        self._folder = f"{folder.path}/memory"
        self._prefix = f"{fleet_id.encode().hex()[:32]}-"
        self._positions_path = f"{self._folder}/{self._prefix}positions"
        self._path = next(reversed(self._files()), None)
        self._unsynced: set[str] = set()
        self._synced_at = 0.0
        # A new file has been begun, so an old one may be due to go.
        self.needs_trimming = False

    def read_marks(self) -> tuple[int | None, int | None]:
        """The latest mark, and the one from which nothing is missing."""
        is_whole = not (self._path or "").endswith(INCOMPLETE)
        for path in reversed(self._files()):
            for tail_bytes in (TAIL_BYTES, None):
                for line in reversed(list(_lines_of(path, tail_bytes))):
                    if isinstance(line, dict) and "since" in line:
                        return line["mark"], line["since"] if is_whole else None
        return None, None

    def add(self, mark: int, since: int | None, kind: str = "", items: str = "") -> bool:
        """One write, however many runs there are. False if it failed, which leaves a gap."""
        # The newline comes first, so that a line never joins a torn one.
        lines = f'\n[{mark}, "{kind}", {items}]' if items else ""
        lines += "\n" + json.dumps({"mark": mark, "since": since})
        try:
            self._choose_file(mark)
            self._append(lines)
        except OSError:
            # A rename needs no room, and tells later agents too.
            if self._path and not self._path.endswith(INCOMPLETE):
                with suppress(OSError):
                    os.rename(self._path, self._path + INCOMPLETE)
                self._path += INCOMPLETE
            return False
        if items and self._path:
            self._unsynced.add(self._path)
        return True

    def sync(self, at_once: bool = False) -> None:
        """Makes the news survive a power cut. It waits for a pause in the work, as it is slow."""
        if self._unsynced and (at_once or time.monotonic() >= self._synced_at + SYNC_SECONDS):
            for path in self._unsynced:
                with suppress(OSError):
                    sync(path)
            self._unsynced.clear()
            self._synced_at = time.monotonic()

    def entries_after(self, mark: int) -> Iterator[MemoryEntry]:
        """In order. The positions that outlast the forgotten files come first."""
        files = self._files()
        for line in _lines_of(self._positions_path):
            if line[0] > mark:
                yield MemoryEntry(*line)
        for path, following in zip(files, [*files[1:], None], strict=False):
            if following is None or _first_mark(following) > mark:
                lines = (line for line in _lines_of(path) if isinstance(line, list))
                yield from (MemoryEntry(*line) for line in lines if line[0] > mark)

    def trim(
        self, mark: int, since: int, existing_among: Callable[[list[str]], list[str]]
    ) -> int | None:
        """Forgets the oldest files. Returns the mark from which the memory is whole after that."""
        files = self._files()
        room = MOST_BYTES - FILE_BYTES - sum(map(os.path.getsize, files))
        old = []
        for path, following in pairwise(files):
            if room >= 0 and _first_mark(following) > mark - MOST_SECONDS * 10**6:
                break
            old.append(path)
            room += os.path.getsize(path)
        if old:
            kept_from = _first_mark(files[len(old)])
            since = max(since, kept_from)
            self._keep_positions(old, kept_from, existing_among)
            # The memory must say that it has a gap before it has one.
            if not self.add(mark, since):
                return None
            for path in old:
                remove(path)
        for name in os.listdir(self._folder):
            path = f"{self._folder}/{name}"
            if not name.startswith(self._prefix) and _age_of(path) > MOST_SECONDS:
                remove(path)  # The node has left that fleet.
        self.needs_trimming = False
        return since

    def _keep_positions(
        self, old: list[str], mark: int, existing_among: Callable[[list[str]], list[str]]
    ) -> None:
        lines = (line for path in (self._positions_path, *old) for line in _lines_of(path))
        latest: dict[tuple[str, int], str] = {}
        for item in (item for line in lines if isinstance(line, list) for item in line[2]):
            if tick := item.get("scheduled_for" if item.get("origin") == "tick" else "last"):
                key = item["schedule_id"], item.get("slot", 0)
                latest[key] = max(tick, latest.get(key, tick), key=datetime.fromisoformat)
        existing = set(existing_among([schedule_id for schedule_id, _ in latest]))
        items = [
            {"schedule_id": schedule_id, "slot": slot, "last": tick}
            for (schedule_id, slot), tick in latest.items()
            if schedule_id in existing
        ]
        draft = f"{self._positions_path}.new"
        with open(draft, "w", encoding="ascii", opener=_open_private) as file:
            json.dump([mark, "passed", items], file)
        sync(draft)
        os.rename(draft, self._positions_path)

    def _choose_file(self, mark: int) -> None:
        if self._path and not self._path.endswith(INCOMPLETE):
            # This raises if somebody has removed the file, which is a gap too.
            has_room = os.path.getsize(self._path) < FILE_BYTES
            if has_room and mark < _first_mark(self._path) + FILE_SECONDS * 10**6:
                return
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        self.needs_trimming = self._path is not None
        self._unsynced.update([self._folder] if self._path else [])
        self._path = f"{self._folder}/{self._prefix}{mark:020}"

    def _append(self, lines: str) -> None:
        assert self._path is not None
        with open(self._path, "ab", opener=_open_private) as file:
            file.write(lines.encode())

    def _files(self) -> list[str]:
        try:
            names = os.listdir(self._folder)
        except FileNotFoundError:
            return []
        own = (name for name in names if name.startswith(self._prefix) and "positions" not in name)
        return [f"{self._folder}/{name}" for name in sorted(own)]


def _first_mark(path: str) -> int:
    return int(path.removesuffix(INCOMPLETE).rpartition("-")[2])


def _age_of(path: str) -> float:
    return time.time() - os.path.getmtime(path)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _lines_of(path: str, tail_bytes: int | None = None) -> Iterator[Any]:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if tail_bytes and os.fstat(file.fileno()).st_size > tail_bytes:
            file.seek(-tail_bytes, os.SEEK_END)
            file.readline()
        for line in file:
            with suppress(ValueError):  # If news of a start is half written, the job never began.
                yield json.loads(line)
