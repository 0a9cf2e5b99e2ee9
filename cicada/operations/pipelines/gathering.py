"""Gathering one schedule's rounds: the ticks and requests that belong with each of its own.

The walk goes down from that schedule, up from all that it has reached, down again, and so on. Each
schedule is settled once. Following pairs without end would join all of history into one round
wherever a frequent step reads a rare upstream.
"""

from collections.abc import Iterable

from cicada.operations.pipelines.graph import Member
from cicada.operations.pipelines.links import Links
from cicada.store.queries.rounds import TickOrRequest

# One schedule's ticks and requests in each round, newest first.
Row = list[list[TickOrRequest]]


def gather(links: Links, members: dict[str, Member], starts: list[TickOrRequest]) -> dict[str, Row]:
    # Most of a pipeline usually shares its ticks, so these two reads serve nearly all of the walk.
    links.load(start.of(name) for name in members for start in starts)
    links.load_readers(
        (name, start.of(upstream))
        for name, member in members.items()
        for upstream in member.upstreams
        for start in starts
        if start.tick
    )
    rows = {starts[0].schedule_id: [[each] for each in starts]}
    settled = 0
    while len(rows) > settled:
        settled = len(rows)
        for name, member in members.items():
            if name not in rows and (above := [rows[u] for u in member.upstreams if u in rows]):
                rows[name] = _row_below(links, name, _merged(above))
        for name, member in reversed(members.items()):
            if name not in rows and (below := [rows[s] for s in member.steps if s in rows]):
                rows[name] = _row_above(links, name, _merged(below))
    return rows


def _row_below(links: Links, step_id: str, above: Row) -> Row:
    links.load_readers((step_id, each) for column in above for each in column if each.tick)
    candidates = [
        _newest(links, (one for each in column for one in links.candidates(step_id, each)))
        for column in above
    ]
    links.load(each for column in candidates for each in column)
    return [
        [each for each in column if not read.isdisjoint(links.read_by(each))]
        for column, read in zip(candidates, map(set, above), strict=True)
    ]


def _row_above(links: Links, upstream_id: str, below: Row) -> Row:
    row = []
    for column in below:
        read = (one for each in column for one in links.read_by(each))
        row.append(_newest(links, (each for each in read if each.schedule_id == upstream_id)))
    links.load(each for column in row for each in column)
    return row


def _merged(rows: list[Row]) -> Row:
    return [[each for cell in column for each in cell] for column in zip(*rows, strict=True)]


def _newest(links: Links, keys: Iterable[TickOrRequest]) -> list[TickOrRequest]:
    return sorted(set(keys), key=lambda each: each.at, reverse=True)[: links.most_ticks + 1]
