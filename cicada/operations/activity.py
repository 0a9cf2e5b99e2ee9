"""How many jobs each node had going, and will have, around the present minute."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from cicada.operations.forecast import forecast
from cicada.store import browsing, runs, servers
from cicada.store.database import Database
from cicada.store.servers import Server

MINUTE = timedelta(minutes=1)
# How long before the timeline a finished run may have begun, and still be drawn.
LOOKBACK = timedelta(hours=1)


class Expected(NamedTuple):
    start: datetime
    # By node, for each minute of a day.
    jobs: dict[int, list[float]]


class Lane(NamedTuple):
    """Each list has a value a minute. The present minute is the last of the past."""

    server: Server
    past: Sequence[float]
    failures: Sequence[int]
    coming: Sequence[float]


class Activity(NamedTuple):
    start: datetime
    lanes: list[Lane]


def expected_jobs(database: Database) -> Expected:
    nodes = forecast(database, most_runs=0)
    start = nodes[0].start if nodes else runs.clock(database)
    return Expected(start, {node.server.server_id: node.curve.jobs for node in nodes})


def fleet_activity(database: Database, expected: Expected | None, minutes: int) -> Activity:
    """For so many minutes each way."""
    middle = runs.clock(database).replace(second=0, microsecond=0) + MINUTE
    start = middle - minutes * MINUTE
    expected = expected or Expected(middle, {})
    nodes = servers.list_servers(database)
    steps = {node.server_id: [0] * (minutes + 1) for node in nodes}
    failures = {node.server_id: [0] * minutes for node in nodes}
    for span in browsing.spans_since(database, start, start - LOOKBACK):
        if span.server_id is not None and span.server_id in steps and span.last >= 0:
            last = min(span.last, minutes - 1)
            steps[span.server_id][min(max(span.first, 0), last)] += span.run_count
            steps[span.server_id][last + 1] -= span.run_count
            failures[span.server_id][last] += span.failures
    skipped = max(0, (middle - expected.start) // MINUTE)
    lanes = [
        Lane(
            node,
            list(accumulate(steps[node.server_id][:-1])),
            failures[node.server_id],
            expected.jobs.get(node.server_id, [])[skipped : skipped + minutes * node.is_enabled],
        )
        for node in nodes
    ]
    return Activity(start, lanes)
