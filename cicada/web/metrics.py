"""`/metrics`. Labels hold ids and host names, and never a command, its output or its env."""

from collections import Counter
from collections.abc import Iterable, Iterator

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cicada.operations.fleet import TROUBLE_KINDS, Fleet
from cicada.web.access import SignedIn

MOST_OVERDUE = 1_000

router = APIRouter()


@router.get("/metrics")
def metrics(fleet: SignedIn) -> Response:
    text = generate_latest(_Gauges(fleet))
    return Response(text, media_type="text/plain; version=0.0.4")


class _Gauges(Collector):
    """The fleet's state, read anew for each scrape."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def collect(self) -> Iterator[Metric]:
        status = self._fleet.fleet_status(MOST_OVERDUE)
        kinds = Counter(each.kind for each in status.troubles)
        by_kind = ((kind, kinds[kind]) for kind in TROUBLE_KINDS)
        yield _gauge("troubles", "The causes of what is wrong.", "kind", by_kind)
        totals = {name: each.total for name, each in status.effects.items()}
        for name, meaning, count in (
            ("schedules", "Schedules.", status.schedule_count),
            ("schedules_failing", "Those whose latest result is bad.", totals["failing"]),
            ("schedules_overdue", "Those that no agent has attended to.", totals["overdue"]),
            ("schedules_invalid", "Those that can't be read.", totals["invalid"]),
            ("schedules_paused", "Those that are paused.", status.paused.total),
            ("schedules_no_live_node", "Those with an empty pool.", totals["no_live_node"]),
            ("gaps", "Ticks that failed, and that no later tick makes up for.", totals["gap"]),
            ("runs_running", "Runs that are going.", status.running.total),
            ("runs_waiting", "Runs that have yet to start.", status.waiting.total),
            ("runs_lost", "Runs of silent nodes.", totals["lost"]),
        ):
            yield GaugeMetricFamily(f"cicada_{name}", meaning, count)

        nodes = {each.hostname: each for each in status.servers}.items()
        for name, meaning, values in (
            (
                "up",
                "1 unless it is silent.",
                ((k, not n.is_silent) for k, n in nodes),
            ),
            ("enabled", "1 if it takes work.", ((k, n.is_enabled == 1) for k, n in nodes)),
            (
                "may_leave",
                "1 if it is ephemeral, and has no schedule of its own.",
                ((k, n.is_ephemeral and not n.schedules) for k, n in nodes),
            ),
            ("running", "Its runs that are going.", ((k, n.running) for k, n in nodes)),
            ("waiting", "Its runs that have yet to start.", ((k, n.waiting) for k, n in nodes)),
        ):
            yield _gauge(f"server_{name}", meaning, "server", values)

        for name, meaning in (
            ("max_runs", "How many runs may hold it."),
            ("held", "How many do."),
            ("waiting", "The runs that are due and need it."),
        ):
            counts = ((each.name, getattr(each, name)) for each in status.limits)
            yield _gauge(f"limit_{name}", meaning, "limit", counts)

        overdue: dict[str, float] = {}
        for each in reversed(status.effects["overdue"].items):
            overdue[each["schedule_id"]] = (status.read_at - each["due_at"]).total_seconds()
        yield _by_schedule("overdue_seconds", "How long ago it was due.", overdue.items())
        results = self._fleet.last_results()
        yield _by_schedule(
            "last_run_failed",
            "1 if a run failed, timed out or was lost, and none has succeeded since.",
            ((r.schedule_id, r.is_failing) for r in results),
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
