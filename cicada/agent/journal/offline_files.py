"""What `run_offline` keeps in the state folder: a copy of the schedules, and a journal."""

import json
import os
from contextlib import suppress
from datetime import datetime
from typing import Any

from cicada.core.errors import CicadaError
from cicada.system.folder import NodeFolder, remove, sync

FORMAT_VERSION = 1

# A line of the journal: one plan's skips and run.
Entry = dict[str, Any]


class OfflineFiles:
    """Reads and writes the copy and the journal. Each write is on the disk before it returns."""

    def __init__(self, folder: NodeFolder) -> None:
        self._folder = folder
        self._copy_path = f"{folder.path}/offline.json"
        self._journal_path = f"{folder.path}/offline.journal"

    def read_copy(self) -> dict[str, Any]:
        try:
            with open(self._copy_path, "rb") as file:
                copy: dict[str, Any] = json.load(file)
        except (FileNotFoundError, ValueError):
            return {}  # The next round with the database writes it afresh.
        if copy["version"] > FORMAT_VERSION:
            raise CicadaError(
                f"{self._copy_path} was written by a later Cicada. Upgrade this node."
            )
        return copy

    def write_copy(self, copy: dict[str, Any]) -> None:
        self._replace(self._copy_path, [{**copy, "version": FORMAT_VERSION}] if copy else [])

    def read_journal(self) -> list[Entry]:
        entries = []
        with suppress(FileNotFoundError), open(self._journal_path, "rb") as file:
            for line in file:
                with suppress(ValueError):  # If an entry is half written, its job never started.
                    entries.append(json.loads(line))
        return entries

    def append_to_journal(self, entries: list[Entry]) -> None:
        self._write(self._journal_path, os.O_APPEND, entries)
        sync(self._folder.path)

    def write_journal(self, entries: list[Entry]) -> None:
        self._replace(self._journal_path, entries)

    def _replace(self, path: str, values: list[dict[str, Any]]) -> None:
        if values:
            self._write(f"{path}.new", os.O_TRUNC, values)
            os.rename(f"{path}.new", path)
        else:
            remove(path)
            remove(f"{path}.new")
        sync(self._folder.path)

    def _write(self, path: str, flags: int, values: list[dict[str, Any]]) -> None:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600)
        with open(descriptor, "w", encoding="ascii") as file:
            # The newline comes first, so that a line never joins a torn one.
            file.writelines("\n" + json.dumps(each, default=datetime.isoformat) for each in values)
            file.flush()
            os.fsync(descriptor)
