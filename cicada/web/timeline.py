"""The overview's timeline: a lane of columns for each node."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from math import ceil
from threading import Lock, Thread
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from cicada.core.errors import CicadaError
from cicada.operations.fleet import Fleet, Server

if TYPE_CHECKING:
    from cicada.operations.fleet import Activity, Expected, Lane

# On each side of the present.
COLUMNS = 60
HEIGHT = 30
QUICK_SECONDS = 0.05
FRESH_SECONDS = 60
USABLE_SECONDS = 900


class Forecaster:
    """Works the forecast out in a thread, and keeps it, since a large fleet's takes seconds."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._lock = Lock()
        self._renewal = Thread()
        self._expected: Expected | None = None
        self._made_at = self._cost = 0.0

    def expected(self) -> "Expected | None":
        """None while it is being worked out."""
        is_quick = self._cost < QUICK_SECONDS
        with self._lock:
            is_due = is_quick or monotonic() - self._made_at > FRESH_SECONDS
            if is_begun := is_due and not self._renewal.is_alive():
                self._renewal = Thread(target=self._renew, daemon=True)
                self._renewal.start()
        if is_begun and is_quick:
            self._renewal.join(QUICK_SECONDS)
        return self._expected if monotonic() - self._made_at < USABLE_SECONDS else None

    def _renew(self) -> None:
        began = monotonic()
        try:
            self._expected = self._fleet.expected_jobs()
        except CicadaError as error:
            logging.getLogger("cicada.web").error("No forecast: %s", error)
        else:
            self._made_at, self._cost = began, monotonic() - began


class DrawnLane(NamedTuple):
    """One node's lane, ready to be drawn."""

    server: Server
    peak: int
    failures: int
    # SVG paths.
    past: str
    failed: str
    coming: str


def drawn_lanes(activity: "Activity") -> list[DrawnLane]:
    return [_drawn(lane) for lane in activity.lanes]


def axis_of(activity: "Activity", minutes: int) -> list[datetime]:
    return [activity.start + timedelta(minutes=step * minutes // 2) for step in range(5)]


def _drawn(lane: "Lane") -> DrawnLane:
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
