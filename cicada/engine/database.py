"""How agents and workers set up their connections, and follow the database's clock."""

from cicada.system.clock import uptime

# How long a statement waits for a lock that somebody else holds.
LOCK_SECONDS = 1
DATABASE_SETTINGS = {
    # The tables of what is due and active swing from empty to thousands of rows within a second,
    # so their statistics mislead the planner. Every statement of ours has an index to use.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    # So the best plan does not depend on the values either, and each is made once a connection.
    "plan_cache_mode": "force_generic_plan",
}
SLOW_REPLY_SECONDS = 1


def updated_clock_offset(known: float, database_time: float, asked_at: float) -> float:
    """What to add to the uptime to get the database's time, given a reply that has just come.

    The reply's delay makes the database's clock look earlier than it is, so a wait for a tick never
    ends before the tick. A slow reply is too far out, and counts only while `known` is still 0.
    """
    if uptime() - asked_at < SLOW_REPLY_SECONDS or not known:
        return database_time - uptime()
    return known
