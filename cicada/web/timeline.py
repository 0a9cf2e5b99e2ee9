"""The overview's timeline: a lane of columns for each node."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from math import ceil
from threading import Lock, Thread
from time import monotonic
from typing import NamedTuple

from cicada.core.errors import CicadaError
from cicada.operations.activity import MINUTE, Activity, Expected, Lane, expected_jobs
from cicada.store.database import Database
from cicada.store.servers import Server

# On each side of the present.
COLUMNS = 60
HEIGHT = 30
QUICK_SECONDS = 0.1
FRESH_SECONDS = 60
USABLE_SECONDS = 900


class Forecaster:
    """A large fleet's forecast takes seconds, so it is kept, and renewed in the background."""

    def __init__(self, settings: dict[str, str]) -> None:
        self._settings = settings
        self._renewal = Lock()
        self._expected: Expected | None = None
        self._made_at = self._cost = 0.0

    def expected(self, database: Database) -> Expected:
        age = monotonic() - self._made_at
        if self._expected is None or self._cost < QUICK_SECONDS or age > USABLE_SECONDS:
            return self._renew(database)
        if age > FRESH_SECONDS and self._renewal.acquire(blocking=False):
            Thread(target=self._renew_apart, daemon=True).start()
        return self._expected

    def _renew(self, database: Database) -> Expected:
        began = monotonic()
        expected = expected_jobs(database)
        self._expected, self._made_at, self._cost = expected, began, monotonic() - began
        return expected

    def _renew_apart(self) -> None:
        try:
            # The pages report a database that is away.
            with suppress(CicadaError), Database(self._settings) as database:
                self._renew(database)
        finally:
            self._renewal.release()


class DrawnLane(NamedTuple):
    server: Server
    peak: int
    failures: int
    # SVG paths.
    past: str
    failed: str
    coming: str


def drawn_lanes(activity: Activity) -> list[DrawnLane]:
    return [_drawn(lane) for lane in activity.lanes]


def axis_of(activity: Activity, minutes: int) -> list[datetime]:
    return [activity.start + step * minutes // 2 * MINUTE for step in range(5)]


def _drawn(lane: Lane) -> DrawnLane:
    width = len(lane.past) // COLUMNS
    past, failures, coming = (
        _peaks(each, width) for each in (lane.past, lane.failures, lane.coming)
    )
    peak = ceil(round(max([*past, *coming]), 6))
    failed = [jobs if count else 0 for jobs, count in zip(past, failures, strict=True)]
    scale = HEIGHT / max(peak, 2)
    return DrawnLane(
        lane.server,
        peak,
        sum(lane.failures),
        _path([jobs - bad for jobs, bad in zip(past, failed, strict=True)], 0, scale),
        _path(failed, 0, scale),
        _path(coming, COLUMNS, scale),
    )


def _peaks(values: Sequence[float], width: int) -> list[float]:
    return [max(values[at : at + width]) for at in range(0, len(values), width)]


def _path(columns: Sequence[float], first: int, scale: float) -> str:
    return "".join(
        f"M{at}.12 {HEIGHT}v-{max(jobs * scale, 2):.1f}h.76V{HEIGHT}z"
        for at, jobs in enumerate(columns, first)
        if jobs > 1e-6
    )
