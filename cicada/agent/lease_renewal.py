"""Renewing the leases of a node's jobs. `engine/leases.py` says why none overlaps another."""

from cicada.agent.launch.keeper_link import KeeperLink
from cicada.engine.leases import next_renewal_at, renewed_end, statement_patience
from cicada.store.queries.agent import AgentStore
from cicada.system.clock import uptime

LEAST_PATIENCE_SECONDS = 2.0


class LeaseRenewer:
    """Renews the leases of running jobs in the database, and gives the keeper their new ends."""

    def __init__(self, store: AgentStore, keeper: KeeperLink, lease: float) -> None:
        self._store = store
        self._keeper = keeper
        self._lease = lease
        self._renewed_at = 0.0

    @property
    def renew_at(self) -> float | None:
        """The uptime at which the next renewal is due, or None if no job has a lease."""
        if not self._held():
            return None
        return next_renewal_at(self._renewed_at, self._lease)

    @property
    def patience(self) -> float | None:
        """How long a statement may go unanswered, or None if no job has a lease."""
        return statement_patience(self._lease, LEAST_PATIENCE_SECONDS) if self._held() else None

    def renew(self) -> None:
        sent_at = uptime()
        if sent_at >= next_renewal_at(self._renewed_at, self._lease) and (held := self._held()):
            renewed = set(held).difference(self._store.renew(held))
            self._keeper.renew(list(renewed), renewed_end(sent_at, self._lease))
            self._renewed_at = sent_at

    def _held(self) -> list[str]:
        return [each.run_id for each in self._keeper.live() if each.is_leased]
