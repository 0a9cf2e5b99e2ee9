"""`show_pipeline`: a pipeline's graph, and its latest rounds."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

from cicada.core.errors import BadInputError, naming
from cicada.core.schedule.values import count_up_to, read_instant
from cicada.core.time.timeline import INSTANT
from cicada.operations.pipelines.gathering import gather
from cicada.operations.pipelines.graph import Graph, Member, graph_around
from cicada.operations.pipelines.links import Links
from cicada.operations.pipelines.states import kind_of_state, rank_of, round_state
from cicada.operations.schedules.reports import summary_of
from cicada.operations.schedules.ticks import stored_zone
from cicada.store.connection.database import Database
from cicada.store.queries import rounds
from cicada.store.queries.rounds import TickOrRequest, Trace

USUAL_ROUNDS = 5
MOST_ROUNDS = 50
# A frequent step has many ticks in one round of a rare upstream. All cells share this many.
MOST_TICKS = 20_000


class PipelineSchedule(NamedTuple):
    """A schedule in a pipeline's graph."""

    schedule_id: str
    # Only those that are shown.
    run_after: list[str]
    run_when: str
    interval_mask: str | None
    # As in a list of schedules, such as `enabled` or `paused`.
    state: str
    # The length of the longest path to it.
    depth: int


class Standing(NamedTuple):
    """How one tick or request of a schedule stands. With run_on=all, each node has its own."""

    scheduled_for: datetime | None
    state: str
    # Its latest attempt, or the run that mended it.
    run_id: str | None
    server_id: int | None


class Cell(NamedTuple):
    """One schedule's part in a round."""

    # That of the worst outcome.
    state: str
    # The worst first, and then the newest.
    outcomes: list[Standing]
    # It has older ticks in this round too, which were not read.
    is_cut: bool

    @property
    def tally(self) -> str:
        """How many of several outcomes have its state, such as `2/24`."""
        if len(self.outcomes) == 1 and not self.is_cut:
            return ""
        count = sum(each.state == self.state for each in self.outcomes)
        return f"{count}/{len(self.outcomes)}{'+' * self.is_cut}"


class Round(NamedTuple):
    """One tick or request of a schedule, and all in its pipeline that belongs with that."""

    # The tick, or else the instant of the request.
    at: datetime
    scheduled_for: datetime | None
    state: str
    # By schedule id. A schedule that has no part in the round is left out.
    cells: dict[str, Cell]


class Pipeline(NamedTuple):
    """All that is connected to a schedule, and that schedule's latest rounds."""

    schedule_id: str
    # Each comes after its upstreams.
    schedules: list[PipelineSchedule]
    # How many more schedules are connected to it.
    left_out: int
    # Newest first.
    rounds: list[Round]
    # The `at` that shows the rounds before these, if there are any.
    earlier: datetime | None

    def as_row(self) -> dict[str, object]:
        return {name: _plain(value) for name, value in self._asdict().items()}


def show_pipeline(
    database: Database,
    schedule_id: str,
    at: str | datetime | None = None,
    limit: int | str | None = None,
) -> Pipeline:
    """With the last `limit` rounds up to `at`, which is read in the schedule's zone."""
    with naming("limit"):
        count = USUAL_ROUNDS if limit is None else count_up_to(MOST_ROUNDS)(limit)
    graph = graph_around(database, schedule_id)
    member = graph.members[schedule_id]
    starts = _latest_ticks_and_requests(database, member, _instant(member, at), count + 1)
    shown = starts[:count]
    return Pipeline(
        schedule_id,
        [_in_graph(each) for each in graph.members.values()],
        graph.left_out,
        _RoundReader(database, graph, shown).rounds() if shown else [],
        starts[count].at if starts[count:] else None,
    )


def _instant(member: Member, at: str | datetime | None) -> datetime:
    context = member.stored.context
    zone: tzinfo = UTC
    with suppress(BadInputError):
        zone = stored_zone(member.stored)
    with naming("at"):
        return context.now if at is None else read_instant(at, zone, context.now, end_of_day=True)


def _latest_ticks_and_requests(
    database: Database, member: Member, until: datetime, count: int
) -> list[TickOrRequest]:
    name = member.schedule.schedule_id
    found = set(rounds.latest_ticks_and_requests(database, name, until, count))
    for first, last, skipped in rounds.latest_skips(database, name, until, count):
        # A range records only its ends. The mask gives the ticks between them.
        found.update(TickOrRequest(name, end) for end in (first, last) if end <= until)
        if not member.fits_range(first, last, skipped):
            continue
        tick: datetime | None = min(last, until) + INSTANT
        for _ in range(count):
            tick = member.timing.last_until(tick - INSTANT) if tick and member.timing else None
            if tick and tick > first:
                found.add(TickOrRequest(name, tick))
    return sorted(found, key=lambda each: each.at, reverse=True)[:count]


def _in_graph(member: Member) -> PipelineSchedule:
    schedule = member.schedule
    return PipelineSchedule(
        schedule.schedule_id,
        member.upstreams,
        schedule.run_when,
        schedule.interval_mask,
        summary_of(member.stored, 0, show_env=False).state,
        member.depth,
    )


class _RoundReader:
    """Works out how each tick or request of some rounds stands."""

    def __init__(self, database: Database, graph: Graph, starts: list[TickOrRequest]) -> None:
        self._graph = graph
        self._members = members = graph.members
        self._starts = starts
        most_ticks = max(MOST_TICKS // (len(members) * len(starts)), 1)
        self._links = links = Links(database, members, most_ticks)
        self._rows = gather(links, members, starts)
        keys = {each for row in self._rows.values() for cell in row for each in cell}
        self._paired = {
            TickOrRequest(pair.upstream_id, pair.upstream_tick)
            for each in keys
            for pair in links.recorded_pairs(each)
        }
        unsuccessful = [
            each
            for each in keys & self._paired
            if [trace.state for trace in links.traces(each)[:1]] != ["succeeded"]
        ]
        self._stand_ins = rounds.stand_ins(database, unsuccessful)
        self._unfollowed = rounds.unfollowed_runs(database, list(members))
        self._outcomes: dict[TickOrRequest, list[Standing]] = {}

    def rounds(self) -> list[Round]:
        # A request that mended a tick is shown in that tick's round.
        mends = {mend for _, mend in self._stand_ins.values() if mend.tick is None}
        return [self._round(n, start) for n, start in enumerate(self._starts) if start not in mends]

    def _round(self, number: int, start: TickOrRequest) -> Round:
        cells, most = {}, self._links.most_ticks
        # Upstreams come first, since what a step has no record of follows from their outcomes.
        for name in filter(self._rows.__contains__, self._members):
            keys = self._rows[name][number]
            for each in keys:
                self._outcomes[each] = self._outcomes_of(each)
            outcomes = [one for each in keys[:most] for one in self._outcomes[each]]
            if outcomes:
                outcomes.sort(key=lambda each: rank_of(each.state))
                cells[name] = Cell(outcomes[0].state, outcomes, len(keys) > most)
        state = round_state(
            ((self._members[name].schedule.run_when, cell.state) for name, cell in cells.items()),
            is_whole=not self._graph.left_out and not any(each.is_cut for each in cells.values()),
        )
        return Round(start.at, start.tick, state, cells)

    def _outcomes_of(self, key: TickOrRequest) -> list[Standing]:
        if key in self._stand_ins:
            return [Standing(key.tick, "mended", self._stand_ins[key][0], None)]
        schedule = self._members[key.schedule_id].schedule
        is_on_all = schedule.server_tags and schedule.run_on == "all"
        by_node: dict[int | None, Trace] = {}
        for trace in self._links.traces(key):
            if not self._is_chance_overlap(key, trace):
                by_node.setdefault(trace.server_id if is_on_all else None, trace)
        if by_node:
            return [Standing(key.tick, t.state, t.run_id, t.server_id) for t in by_node.values()]
        state = "no_record" if key in self._paired else self._implied_state(key)
        return [Standing(key.tick, state, None, None)] if state else []

    def _is_chance_overlap(self, key: TickOrRequest, trace: Trace) -> bool:
        """Whether only today's mask puts this tick in a range that another mask skipped."""
        first, last, count = trace.first_tick, trace.last_tick, trace.tick_count
        if not (first and last and count) or key.tick in (first, last):
            return False
        if key in self._paired or self._links.recorded_pairs(key):
            return False
        member = self._members[key.schedule_id]
        return member.has_tick(key.tick) and not member.fits_range(first, last, count)

    def _implied_state(self, key: TickOrRequest) -> str | None:
        """A step that follows results as they come has no record until it runs."""
        step = self._members[key.schedule_id]
        if not step.schedule.is_enabled or step.has_tick(key.tick):
            return None
        above = [
            outcome
            for each in self._links.read_by(key)
            if not any(trace.is_alone for trace in self._links.traces(each)[:1])
            for outcome in self._outcomes.get(each, ())
        ]
        kinds = {kind_of_state(each.state) for each in above}
        if "failed" in kinds and step.schedule.run_when == "succeeded":
            return "upstream_failed"
        if above and step.timing is None:
            return "invalid"
        is_awaited = any((key.schedule_id, each.run_id) in self._unfollowed for each in above)
        if is_awaited or kinds & {"running", "waiting"}:
            return "waiting"
        return "paused" if above and step.schedule.is_paused(key.at) else None


def _plain(value: Any) -> object:
    """Named tuples as dicts, at any depth."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list) else value
