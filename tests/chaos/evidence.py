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
    run_after: tuple = ()
    run_when: str = "succeeded"
    # A step with no mask is never told its ticks. They are here for the checker to expect.
    has_mask: bool = True
    limits: tuple = ()


class Input(NamedTuple):
    """What a step was given of an upstream's result."""

    upstream: str
    tick: float
    run_id: str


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
    inputs: tuple = ()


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
    # How many runs each limit allows.
    limits: dict | None = None


def expected_ticks(schedules):
    return {
        (each.schedule_id, slot, tick)
        for each in schedules
        for slot in each.on_each_of or [0]
        for tick in range(each.first_tick, each.last_tick + 1, each.period)
    }


def read_witness(text, booted_at):
    def parse(event, run_id, schedule_id, node, tick, attempt, uptime, code, *inputs):
        tick, at = datetime.fromisoformat(tick).timestamp(), booted_at + float(uptime)
        numbers = int(node), tick, int(attempt), at, int(code)
        return Testimony(event, run_id, schedule_id, *numbers, tuple({*map(parse_input, inputs)}))

    def parse_input(text):
        upstream, tick, run_id = text.replace("=", ",").split(",")
        return Input(upstream.lower(), datetime.fromisoformat(tick).timestamp(), run_id)

    return [parse(*line.split()) for line in text.splitlines()]
