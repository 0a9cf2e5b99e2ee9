"""When an agent stops waiting for the database, and starts `run_offline` schedules by itself."""

import time
from math import inf

from cicada.agent.journal.offline_starts import OfflineStarts
from cicada.system.clock import uptime

# How long a tick waits for a database that says nothing.
PATIENCE_SECONDS = 2.0
DISK_RETRY_SECONDS = 2.0


class OfflineDuty:
    """Decides how long to wait for the database before a tick is started without it."""

    def __init__(self, starts: OfflineStarts, may_claim: bool) -> None:
        self.may_claim = may_claim
        # Why ticks can't start, if they can't.
        self.trouble: str | None = None
        self._starts = starts
        self._answered_at = time.monotonic()

    @property
    def is_tick_near(self) -> bool:
        return self.may_claim and self._starts.is_tick_near

    def renew_patience(self) -> None:
        self._answered_at = time.monotonic()

    def work(self) -> float:
        """Starts the ticks that are due. Returns the seconds until it should be called again."""
        if self._until_tick() <= 0:
            try:
                self._starts.start_what_is_due()
            except OSError as error:  # A tick that can't be journaled does not start.
                self.trouble = f"Offline runs can't use the state folder: {error}."
                return DISK_RETRY_SECONDS
            self.trouble = None
        return max(0.0, self._until_tick())

    def allow_wait(self, is_connecting: bool, has_failed: bool) -> float:
        """How long to wait for the database. Raises to abandon a statement if a tick is due."""
        silence = time.monotonic() - self._answered_at
        patience = 0 if is_connecting and has_failed else PATIENCE_SECONDS
        if silence < patience:
            return patience - silence
        if is_connecting:
            return self.work()
        if (until_tick := self._until_tick()) > 0:
            return until_tick
        raise TimeoutError(f"no answer in {PATIENCE_SECONDS:g} s")

    def _until_tick(self) -> float:
        return self._starts.next_due_at - uptime() if self.may_claim else inf
