"""Deleting old history in the time between an agent's or a worker's rounds."""

from collections.abc import Mapping

from cicada.core.errors import DatabaseError
from cicada.engine.events import Log, say_nothing
from cicada.store.connection.database import Database
from cicada.store.queries.retention import prune
from cicada.system.clock import uptime

LOOK_SECONDS = 20.0
# How long one turn may go on, so that a pass still ends and the database gets a rest.
TURN_SECONDS = 10.0
# A batch is not begun this near a start.
CLEAR_SECONDS = 0.2


class RetentionDuty:
    """Deletes old history in short batches, and keeps clear of ticks that are about to start."""

    def __init__(
        self, database: Database, seconds: Mapping[str, float], log: Log = say_nothing
    ) -> None:
        self._log = log
        self._database = database
        self._seconds = seconds
        self._turn_at = uptime()

    def work(self, next_due_at: float | None) -> bool:
        """Deletes at most one batch, so that rounds go on. True if there may be more to delete."""
        now = uptime()
        if now < self._turn_at or 0 < (next_due_at or 0) < now + CLEAR_SECONDS:
            return False
        if now > self._turn_at + TURN_SECONDS + LOOK_SECONDS:
            self._turn_at = now  # Other work has taken the whole of that turn.
        if self._prune() and now < self._turn_at + TURN_SECONDS:
            return True
        self._turn_at = now + LOOK_SECONDS
        return False

    def _prune(self) -> bool:
        try:
            return prune(self._database, self._seconds)
        except DatabaseError as error:  # Old history is never a reason to stop starting jobs.
            self._log("retention_trouble", cause=str(error))
            return False
