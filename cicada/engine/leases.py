"""The arithmetic of leases, which runs with on_lost=rerun hold.

No overlap: an agent or a worker counts a lease from before it sent the renewal, and takes off a
margin. The database counts it from when the renewal arrived. So a run is stopped before the
database lets anybody else take its tick.
"""

RENEWALS_A_LEASE = 6


def local_end(database_end: float, lease: float) -> float:
    """When the holder must have stopped a run whose lease the database ends at `database_end`.

    The margin covers clocks that run at different rates, and the time that a kill takes.
    """
    return database_end - min(max(lease / 5, 0.5), 3.0)


def renewed_end(sent_at: float, lease: float) -> float:
    """The holder's end of a lease whose renewal it sent at the uptime `sent_at`."""
    return local_end(sent_at + lease, lease)


def next_renewal_at(sent_at: float, lease: float) -> float:
    return sent_at + lease / RENEWALS_A_LEASE


def statement_patience(lease: float, at_least: float) -> float:
    """The seconds to wait for a statement, leaving time to renew over a new connection."""
    return max(lease / 3, at_least)
