"""Keeps the private database running, for an agent or a worker whose config names it."""

import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from cicada.config import Config

if TYPE_CHECKING:
    from subprocess import Popen

    from cicada.local_db.folder import DatabaseFolder

CHECK_SECONDS = 5.0
# Each start that fails prints why, so the pause between them doubles, up to this.
LONGEST_PAUSE_SECONDS = 60.0
# A longer start, as after a power cut, is sat out like any other outage.
WAIT_SECONDS = 5.0


def embedded_folder(config: Config) -> "DatabaseFolder | None":
    """The private database that this config connects to, if it does."""
    host = config.database.get("host", "")
    if not host.startswith("/"):
        return None
    from cicada.local_db.folder import DatabaseFolder

    state_dir = config.node.state_dir
    # An environment may use the database of the state folder that holds its own.
    for each in (state_dir, state_dir.removesuffix(f"/env-{config.environment}")):
        folder = DatabaseFolder(os.path.join(each, "db"))
        if os.path.realpath(host) == os.path.realpath(folder.data_folder):
            return folder
    return None


class Upkeep:
    """Checks the private database, and has a child start or mend it, so no loop is held up."""

    def __init__(self, config: Config) -> None:
        self._folder = embedded_folder(config)
        self._child: Popen[bytes] | None = None
        self._check_at = time.monotonic() + CHECK_SECONDS
        self._pause = CHECK_SECONDS

    def work(self) -> None:
        now = time.monotonic()
        if not self._folder or now < self._check_at:
            return
        self._check_at = now + CHECK_SECONDS
        if self._child and self._child.poll() is None:
            return
        # If it can't be looked at or started now, the failure to connect is what gets reported.
        with suppress(OSError):
            if _needs_work(self._folder):
                self._check_at = now + self._pause
                self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
                self._child = _start_child(self._folder)
            else:
                self._pause = CHECK_SECONDS

    def work_and_wait(self) -> None:
        """For a process that is starting, and would rather not begin with an outage."""
        self._check_at = 0.0
        self.work()
        deadline = time.monotonic() + WAIT_SECONDS
        while self._child and self._child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)


def _needs_work(folder: "DatabaseFolder") -> bool:
    return folder.should_run() and (
        not folder.is_listening() or folder.has_wrong_owner() or folder.is_log_full()
    )


def _start_child(folder: "DatabaseFolder") -> "Popen[bytes]":
    from subprocess import DEVNULL, Popen

    command = [sys.executable, "-P", "-m", "cicada.local_db", folder.folder]
    return Popen(command, stdin=DEVNULL, stdout=DEVNULL, start_new_session=True)
