"""How many rows PostgreSQL has read, which unlike time is the same on any machine."""

from contextlib import contextmanager

from tests.support.waiting import wait_until

READS = """
SELECT indexrelname AS name, idx_tup_read AS count FROM pg_stat_user_indexes
UNION ALL SELECT relname, seq_tup_read FROM pg_stat_user_tables
"""
OTHER_SESSIONS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid()
"""


@contextmanager
def reading_fewer_than(fleet, most):
    """From any one table or index."""
    before = _rows_read(fleet)
    yield
    reads = {name: count - before[name] for name, count in _rows_read(fleet).items()}
    too_many = {name: count for name, count in reads.items() if count >= most}
    assert not too_many, too_many


def _rows_read(fleet):
    """A session hands in its counts as it ends."""
    wait_until(lambda: not fleet.value(OTHER_SESSIONS), "the other sessions to end")
    return dict(fleet.sql(READS))
