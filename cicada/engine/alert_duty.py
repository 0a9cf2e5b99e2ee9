"""The agent's part in alerts: it asks what there is to send, and leaves the sending to a courier.

It is imported only on a node whose config has a channel.
"""

import json
import os
import sys
import time
from collections.abc import Callable

from cicada.alerts.outage import Outage
from cicada.alerts.outbox import Post
from cicada.config import Config
from cicada.core.errors import DatabaseError
from cicada.engine.events import Log
from cicada.store.connection.database import Database
from cicada.system.folder import NodeFolder
from cicada.system.portable import memory_file, spawn_in_session

TURN_SECONDS = 0.9
# In a burst, starting jobs comes first.
BUSY_TURN_SECONDS = 3.0
# How long a pass stays for news that another node has yet to put in the outbox.
PATIENCE_SECONDS = 2.0


class AlertDuty:
    def __init__(
        self,
        config: Config,
        folder: NodeFolder,
        database: Database,
        log: Log,
        on_courier: Callable[[int], None] = lambda _pid: None,
    ) -> None:
        self._on_courier = on_courier
        self._database = database
        self._log = log
        self._post = Post(folder.path, config.alerts, config.slack)
        self._outage = Outage(self._post.notes, config.database)
        self._errand = {
            "folder": folder.path,
            "name": config.node.name,
            "database": config.database,
            "alerts": config.alerts,
            "slack": config.slack,
        }
        self._turn_at = time.monotonic()
        self._may_have_news = True
        self._behind_since: float | None = None
        self._trouble: str | None = None

    @property
    def is_behind(self) -> bool:
        since = self._behind_since
        return since is not None and time.monotonic() < since + PATIENCE_SECONDS

    def work(self, node: int | None, is_busy: bool) -> None:
        """After each round."""
        self._may_have_news |= is_busy
        gap = BUSY_TURN_SECONDS if is_busy else 0 if self._may_have_news else TURN_SECONDS
        if not self._post.channels or time.monotonic() < self._turn_at + gap:
            return
        self._turn_at, self._may_have_news = time.monotonic(), False
        try:
            turn, parcels = self._post.take_turn(self._database, node)
        except (DatabaseError, OSError) as error:
            self._complain(error)  # No trouble with alerts may stop the jobs.
            return
        self._behind_since = (self._behind_since or self._turn_at) if turn.has_more else None
        if parcels:
            self._send_courier(node=node, parcels=parcels)
        if outage := self._outage.note_success(turn.place, turn.muted_until):
            self._send_courier(outage=outage)

    def note_outage(self, cause: str) -> None:
        if self._post.outage_channels and (outage := self._outage.note_failure(cause)):
            self._send_courier(outage=outage)

    def _send_courier(self, **errand: object) -> None:
        try:
            # In memory: it holds secrets, and a pipe would make us wait for its reader.
            with open(memory_file("errand"), "w+b") as file:
                file.write(json.dumps(self._errand | errand).encode())
                file.seek(0)
                pid = spawn_in_session(
                    [sys.executable, "-P", "-Xutf8", "-m", "cicada.alerts.sender"],
                    os.environ,
                    file_actions=[
                        (os.POSIX_SPAWN_DUP2, file.fileno(), 0),
                        # Cron waits until whoever holds its pipe has gone.
                        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                        (os.POSIX_SPAWN_DUP2, 1, 2),
                    ],
                )
            self._on_courier(pid)
        except OSError as error:
            self._complain(error)

    def _complain(self, error: Exception) -> None:
        if str(error) != self._trouble:
            self._trouble = str(error)
            self._log("alert_trouble", cause=self._trouble)
