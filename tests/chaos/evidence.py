"""What a chaos run leaves for the checker. Times are seconds since 1970, on the unskewed clock."""

from datetime import datetime
from math import inf
from typing import NamedTuple

LEASE_SECONDS = 6
SKEW_SECONDS = 120


class Schedule(NamedTuple):
    schedule_id: str
    first_tick: int
    last_tick: int
    period: int = 1
    # With run_on=all, the nodes that each owe every tick.
    on_each_of: tuple = ()
    overlap: str = "skip"
    catch_up: str = "skip"
    on_lost: str = "report"
    retries: int = 0
    timeout: float | None = None
    run_offline: int = 0


class Testimony(NamedTuple):
    """A line of the witness file."""

    event: str
    run_id: str
    schedule_id: str
    node: int
    tick: float
    attempt: int
    at: float
    code: int = 0


class Run(NamedTuple):
    """A row of `schedule_log`."""

    run_id: str
    schedule_id: str
    node: int
    tick: float
    attempt: int
    start: float
    end: float | None
    status: str
    returncode: int | None
    detail: str | None = None
    # When the row was made, which is when a lease begins. `start` moves on to the handover.
    logged_at: float = inf
    # When its result reached the database, which is when it gave up its slot.
    reported_at: float = 0


class Skip(NamedTuple):
    """A row of `skipped_ticks`."""

    schedule_id: str
    slot: int
    first: float
    last: float
    tick_count: int
    reason: str
    # None for a pool.
    node: int | None = None
    # A row grows. For each time that it was written: its last tick then, and the time.
    writes: tuple = ()


class Fault(NamedTuple):
    kind: str
    # None for the database.
    node: int | None
    start: float
    end: float


class Evidence(NamedTuple):
    schedules: list
    witness: list
    runs: list
    skips: list
    faults: list
    # What was still active, flagged or unreported once the healed fleet had come to rest.
    leftovers: list


def read_witness(text, booted_at):
    def parse(event, run_id, schedule_id, node, tick, attempt, uptime, code):
        tick, at = datetime.fromisoformat(tick).timestamp(), booted_at + float(uptime)
        return Testimony(event, run_id, schedule_id, int(node), tick, int(attempt), at, int(code))

    return [parse(*line.split()) for line in text.splitlines()]
