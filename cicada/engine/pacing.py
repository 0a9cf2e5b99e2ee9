"""How often agents and workers go to the database, and how soon they try again."""

import os

CHECK_IN_SECONDS = 20
# What is due, but whose rows somebody has locked, is tried again this soon.
LOCK_RETRY_SECONDS = 0.1
# After a round that failed, a worker always waits this long, and an agent backs off up to this.
WORKER_RETRY_SECONDS = 0.5
LONGEST_AGENT_RETRY_SECONDS = 2.0


def agent_retry_seconds(failures: int) -> float:
    """The pause doubles with each failure. It is jittered, so that nodes don't return in step."""
    longest = min(LONGEST_AGENT_RETRY_SECONDS, 0.1 * 2.0 ** min(failures, 10))
    return longest * (0.5 + os.urandom(1)[0] / 510)
