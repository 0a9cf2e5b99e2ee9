"""`/metrics`. Labels hold ids and host names, and never a command, its output or its env."""

from collections.abc import Iterable, Iterator

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cicada.operations.browsing import last_results
from cicada.operations.health.status import fleet_status
from cicada.store.connection.database import Database
from cicada.web.access import User

MOST_OVERDUE = 1_000

router = APIRouter()


@router.get("/metrics")
def metrics(user: User) -> Response:
    text = generate_latest(_Fleet(user.database))
    return Response(text, media_type="text/plain; version=0.0.4")


class _Fleet(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        fleet = fleet_status(self._database, MOST_OVERDUE)
        for name, meaning, count in (
            ("schedules", "Schedules.", fleet.schedule_count),
            ("schedules_failing", "Those whose latest result is bad.", fleet.failing.total),
            ("schedules_overdue", "Those that no agent has attended to.", fleet.overdue.total),
            ("schedules_invalid", "Those that can't be read.", fleet.invalid.total),
            ("schedules_paused", "Those that are paused.", fleet.paused.total),
            ("schedules_no_live_node", "Those with an empty pool.", fleet.no_live_node.total),
            ("runs_running", "Runs that are going.", fleet.running.total),
            ("runs_waiting", "Runs that have yet to start.", fleet.waiting.total),
            ("runs_lost", "Runs of silent nodes.", fleet.lost.total),
        ):
            yield GaugeMetricFamily(f"cicada_{name}", meaning, count)

        nodes = {each.hostname: each for each in fleet.servers}.items()
        for name, meaning, values in (
            (
                "up",
                "1 unless it is silent.",
                ((k, not n.is_silent) for k, n in nodes),
            ),
            ("enabled", "1 if it takes work.", ((k, n.is_enabled == 1) for k, n in nodes)),
            ("running", "Its runs that are going.", ((k, n.running) for k, n in nodes)),
            ("waiting", "Its runs that have yet to start.", ((k, n.waiting) for k, n in nodes)),
        ):
            yield _gauge(f"server_{name}", meaning, "server", values)

        overdue: dict[str, float] = {}
        for each in reversed(fleet.overdue.items):
            overdue[each.schedule_id] = (fleet.read_at - each.due_at).total_seconds()
        yield _by_schedule("overdue_seconds", "How long ago it was due.", overdue.items())
        results = last_results(self._database)
        yield _by_schedule(
            "last_run_failed",
            "1 if its latest finished run failed, timed out or was lost.",
            ((r.schedule_id, r.status in ("failed", "timed_out", "lost")) for r in results),
        )
        yield _by_schedule(
            "last_run_end_timestamp_seconds",
            "When that run ended.",
            ((r.schedule_id, r.end_time.timestamp()) for r in results),
        )
        yield _by_schedule(
            "last_run_duration_seconds",
            "How long that run took.",
            ((r.schedule_id, (r.end_time - r.start_time).total_seconds()) for r in results),
        )


def _by_schedule(name: str, meaning: str, values: Iterable[tuple[str, float]]) -> Metric:
    return _gauge(f"schedule_{name}", meaning, "schedule_id", values)


def _gauge(name: str, meaning: str, label: str, values: Iterable[tuple[str, float]]) -> Metric:
    family = GaugeMetricFamily(f"cicada_{name}", meaning, labels=[label])
    for key, value in values:
        family.add_metric([key], value)
    return family
