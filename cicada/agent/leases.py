"""Renewing the leases of runs with on_lost=rerun.

No overlap: the keeper's end of a lease counts from before the renewal was sent, less a margin, and
the database's from when it arrived. So the job is dead before any other node may take its tick.
"""

from cicada.agent.launch.keeper_link import KeeperLink
from cicada.store.queries.agent import AgentStore
from cicada.system.clock import uptime

RENEWALS_A_LEASE = 6
LEAST_PATIENCE_SECONDS = 2.0


def local_end(database_end: float, lease: float) -> float:
    """The margin covers clocks that run at different rates, and the time that a kill takes."""
    return database_end - min(max(lease / 5, 0.5), 3.0)


class Leases:
    def __init__(self, store: AgentStore, keeper: KeeperLink, lease: float) -> None:
        self._store = store
        self._keeper = keeper
        self._lease = lease
        self._renewed_at = 0.0

    @property
    def renew_at(self) -> float | None:
        """An uptime."""
        if not self._held():
            return None
        return self._renewed_at + self._lease / RENEWALS_A_LEASE

    @property
    def patience(self) -> float | None:
        """A connection that hangs must leave time to renew over another."""
        return max(self._lease / 3, LEAST_PATIENCE_SECONDS) if self._held() else None

    def renew(self) -> None:
        sent_at = uptime()
        if sent_at >= self._renewed_at + self._lease / RENEWALS_A_LEASE and (held := self._held()):
            renewed = set(held).difference(self._store.renew(held))
            self._keeper.renew(list(renewed), local_end(sent_at + self._lease, self._lease))
            self._renewed_at = sent_at

    def _held(self) -> list[str]:
        return [each.run_id for each in self._keeper.live() if each.is_leased]
