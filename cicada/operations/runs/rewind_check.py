"""Telling a followed run that was withdrawn from one that a rewind has taken out of the log."""

import time

from cicada.core.errors import DatabaseUnavailableError
from cicada.store.connection.database import Database
from cicada.store.queries import runs

_NOT_REPORTED = (
    "The database may have gone back. The run may have started, but no node has said so."
)


class RewindCheck:
    """Knows when the following began. Its errors count as an outage, which a follower waits out."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._began_at = time.monotonic()

    def may_have_lost_a_run(self) -> bool:
        """Asked when a run has vanished. Raises for as long as its node may yet put it back."""
        if self._database.is_joined:
            return False  # It may not read of rewinds.
        signs = self._signs()
        if signs.is_restored or signs.is_new_server or (signs.has_gone_back and signs.is_held):
            raise DatabaseUnavailableError(_NOT_REPORTED)
        return signs.has_gone_back

    def refuse_unnoticed_restore(self) -> None:
        """Until a node notices a restore, no hold protects the runs that only seem to wait."""
        if self._signs().is_restored:
            raise DatabaseUnavailableError(_NOT_REPORTED)

    def _signs(self) -> runs.RewindSigns:
        return runs.rewind_signs(self._database, time.monotonic() - self._began_at)
