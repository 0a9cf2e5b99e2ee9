"""Where a pipeline's boxes and lines go in its picture. It reads from top to bottom."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cicada.operations.fleet import PipelineSchedule

BOX_WIDTH, BOX_HEIGHT = 164, 46
LONGEST_LABEL = 19
_MARGIN, _GAP, _ROW_GAP = 8, 14, 30
# The room for a line that passes through a row, so that it never runs behind a box.
_LANE_WIDTH = 2
# Beyond this many pieces of line, a picture is of no use.
MOST_PIECES = 1500


class Box(NamedTuple):
    """One schedule, placed by its top left corner."""

    schedule: "PipelineSchedule"
    label: str
    x: int
    y: int


class Line(NamedTuple):
    """From an upstream to a step, as an SVG path."""

    step: "PipelineSchedule"
    path: str


class Drawing(NamedTuple):
    """A pipeline's picture, in pixels."""

    width: int
    height: int
    boxes: list[Box]
    lines: list[Line]


class _Point(NamedTuple):
    """A box, or where the lines from that box pass through a lower row."""

    schedule_id: str
    row: int


def draw(schedules: Sequence["PipelineSchedule"]) -> Drawing | None:
    """None if it has too many lines to be read."""
    depths = {each.schedule_id: each.depth for each in schedules}
    if sum(s.depth - depths[name] for s in schedules for name in s.run_after) > MOST_PIECES:
        return None
    boxes = {each.schedule_id: _Point(each.schedule_id, each.depth) for each in schedules}
    routes = [
        (step, [*(_Point(name, row) for row in range(depths[name], step.depth)), end])
        for step, end in zip(schedules, boxes.values(), strict=True)
        for name in step.run_after
    ]
    above: dict[_Point, list[_Point]] = {each: [] for each in boxes.values()}
    for _, route in routes:
        for upper, lower in pairwise(route):
            above.setdefault(lower, []).append(upper)
    widths = {p: BOX_WIDTH if p == boxes[p.schedule_id] else _LANE_WIDTH for p in above}
    middles = _middles(above, widths)
    width = round(2 * max(abs(middles[p]) + widths[p] / 2 for p in above)) + 2 * _MARGIN
    xs = {point: round(middle + width / 2) for point, middle in middles.items()}
    return Drawing(
        width,
        _top(max(depths.values())) + BOX_HEIGHT + _MARGIN,
        [
            Box(s, _label(s.schedule_id), xs[boxes[s.schedule_id]] - BOX_WIDTH // 2, _top(s.depth))
            for s in schedules
        ],
        [Line(step, _path(route, xs)) for step, route in routes],
    )


def _middles(above: dict[_Point, list[_Point]], widths: dict[_Point, int]) -> dict[_Point, float]:
    """Each row is centred on 0. Its points follow the order of those above, so few lines cross."""
    rows = defaultdict(list)
    for point in above:
        rows[point.row].append(point)
    middles: dict[_Point, float] = {}
    for _, row in sorted(rows.items()):
        row.sort(key=lambda point: fmean([middles[each] for each in above[point]] or [0]))
        left = -(sum(widths[point] + _GAP for point in row) - _GAP) / 2
        for point in row:
            middles[point] = left + widths[point] / 2
            left += widths[point] + _GAP
    return middles


def _path(route: list[_Point], xs: dict[_Point, int]) -> str:
    path = f"M{xs[route[0]]} {_top(route[0].row) + BOX_HEIGHT}"
    for upper, lower in pairwise(route):
        top = _top(lower.row)
        bend = top - _ROW_GAP // 2 - 3
        path += f"V{top - _ROW_GAP}C{xs[upper]} {bend} {xs[lower]} {bend} {xs[lower]} {top - 6}"
    return path


def _top(row: int) -> int:
    return _MARGIN + row * (BOX_HEIGHT + _ROW_GAP)


def _label(name: str) -> str:
    """Long ids often differ only at one end, so both ends are kept."""
    half = LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[:half]}…{name[-half:]}"
