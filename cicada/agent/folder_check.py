"""Checking the state folder: a node that can't record runs must leave its pool's ticks alone."""

import os
import time

from cicada.engine.events import Log
from cicada.store.queries.agent import AgentStore
from cicada.system.folder import NodeFolder, remove

# Room for some records, and the start of their output.
PROBE_BYTES = 64 << 10
# Making and freeing the probe is slow beside a pipeline's short steps. So for this long after it
# has worked, only the file system's free room is looked at, which shows all but a quota.
PROBE_EVERY_SECONDS = 0.1


class StateFolderCheck:
    """Finds out whether the state folder has room for a run, and tells the database."""

    def __init__(self, store: AgentStore, folder: NodeFolder, log: Log) -> None:
        self._store = store
        self._folder = folder
        self._log = log
        self._probe_at = 0.0

    def check(self) -> bool:
        """True if the state folder has filled up, or has room again, since the last check."""
        trouble = self._probe()
        if trouble == self._store.folder_trouble:
            return False
        self._store.note_folder_trouble(trouble)
        if trouble:
            self._log("trouble", cause=f"Can't use the state folder {self._folder.path}: {trouble}")
        else:
            self._log("recovered")
        return True

    def _probe(self) -> str | None:
        path = f"{self._folder.path}/probe"
        try:
            if time.monotonic() < self._probe_at and self._has_free_room():
                return None
            with open(path, "wb") as file:
                try:
                    os.posix_fallocate(file.fileno(), 0, PROBE_BYTES)
                finally:
                    remove(path)
        except FileNotFoundError:
            return None  # The folder is made again as a job starts.
        except OSError as error:
            self._probe_at = 0.0
            return error.strerror
        self._probe_at = time.monotonic() + PROBE_EVERY_SECONDS
        return None

    def _has_free_room(self) -> bool:
        free = os.statvfs(self._folder.path)
        return free.f_bavail * free.f_frsize >= PROBE_BYTES and free.f_favail > 0
