"""Chooses shifts that make the day's highest load as low as it can find.

Each piece goes where it adds least to the sum of BASE ** load, which falls steeply away from the
peak but, unlike the peak, also rewards a move that only prepares a lower one. From that greedy
start, a few pieces at the peak are taken out and put back, over and over.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import ceil
from random import Random
from typing import NamedTuple

from cicada.planning.load import MINUTES

BASE = 2.0
MOST_ROUNDS = 200
ROUNDS_PER_PIECE = 12
SWEEPS = 4
MOST_TAKEN_OUT = 6
# A load that is further below the peak than this is too small to change a sum of floats.
_DEPTH = 60
_PRESSURES = [BASE**-below for below in range(_DEPTH + 1)]


class Piece(NamedTuple):
    """A load that repeats, and may be moved."""

    period: int
    # Within the period and with no shift: first minute, end, and load.
    blocks: tuple[tuple[int, int, int], ...]
    shifts: range

    @property
    def area(self) -> int:
        return (
            sum((end - first) * load for first, end, load in self.blocks) * MINUTES // self.period
        )


def piece_of(starts: Iterable[int], minutes: int, period: int, shifts: range) -> Piece:
    """A run counts 1 in each of its minutes, and 1 more in its first for the cost of starting."""
    laps, rest = divmod(minutes, period)
    firsts = {start % period for start in starts}
    loads = [laps * len(firsts)] * period
    for first in firsts:
        loads[first] += 1
        for minute in range(first, first + rest):
            loads[minute % period] += 1
    blocks, end = [], 0
    for load, same in groupby(loads):
        first, end = end, end + len(list(same))
        if load:
            blocks.append((first, end, load))
    return Piece(period, tuple(blocks), shifts)


def load_of(fixed: Sequence[int], pieces: Sequence[Piece], shifts: Sequence[int]) -> list[int]:
    loads = list(fixed)
    for piece, shift in zip(pieces, shifts, strict=True):
        _add(loads, piece, shift, 1)
    return loads


def level(
    fixed: Sequence[int], pieces: Sequence[Piece], present: Sequence[int], seed: int
) -> list[int]:
    """A shift for each piece. They are the present ones unless others have a lower peak."""
    search = _Search(fixed, pieces, Random(seed))
    search.improve()
    if max(search.loads) >= max(load_of(fixed, pieces, present)):
        return list(present)
    search.keep_where_harmless(present)
    return search.shifts


class _Search:
    """The search for better shifts, with the shifts and the loads that it has reached."""

    def __init__(self, fixed: Sequence[int], pieces: Sequence[Piece], random: Random) -> None:
        self._pieces = pieces
        self._random = random
        self._floor = max(*fixed, ceil((sum(fixed) + sum(p.area for p in pieces)) / MINUTES))
        self.loads = list(fixed)
        self.shifts = [0] * len(pieces)
        # The pieces with the least room to move are placed first.
        self._order = sorted(
            range(len(pieces)), key=lambda n: (len(pieces[n].shifts), -pieces[n].area)
        )
        for number in self._order:
            self._put(number)

    def improve(self) -> None:
        best = self._state()
        for _ in range(SWEEPS):
            for number in self._order:
                self._take(number)
                self._put(number)
            best = min(best, self._state())
        for _ in range(min(ROUNDS_PER_PIECE * len(self._pieces), MOST_ROUNDS)):
            self.loads, self.shifts = best[1][:], best[2][:]
            if max(self.loads) <= self._floor:
                break
            self._shake()
            # An equally good state is taken too, so that the search can cross a plateau.
            if (state := self._state())[0] <= best[0]:
                best = state
        _, self.loads, self.shifts = best

    def keep_where_harmless(self, present: Sequence[int]) -> None:
        peak = max(self.loads)
        for number, piece in enumerate(self._pieces):
            if self.shifts[number] != present[number]:
                loads = self.loads[:]
                _add(loads, piece, self.shifts[number], -1)
                _add(loads, piece, present[number], 1)
                if max(loads) <= peak:
                    self.loads, self.shifts[number] = loads, present[number]

    def _shake(self) -> None:
        random, peak = self._random, max(self.loads)
        minute = random.choice([minute for minute, load in enumerate(self.loads) if load == peak])
        numbers = range(len(self._pieces))
        at_peak = [number for number in numbers if self._covers(number, minute)]
        taken = [
            number
            for among in (at_peak, numbers)
            for number in random.sample(among, min(len(among), MOST_TAKEN_OUT // 2))
        ]
        first, *others = dict.fromkeys(taken)
        for number in (first, *others):
            self._take(number)
        self._put(first, random.choice(self._pieces[first].shifts))
        random.shuffle(others)
        for number in others:
            self._put(number)
        self._take(first)
        self._put(first)

    def _state(self) -> tuple[tuple[int, float], list[int], list[int]]:
        return (max(self.loads), sum(self._pressures())), self.loads[:], self.shifts[:]

    def _pressures(self) -> list[float]:
        peak = max(self.loads)
        by_load = {load: _PRESSURES[min(peak - load, _DEPTH)] for load in set(self.loads)}
        return list(map(by_load.__getitem__, self.loads))

    def _covers(self, number: int, minute: int) -> bool:
        piece = self._pieces[number]
        offset = (minute - self.shifts[number]) % piece.period
        return any(first <= offset < end for first, end, _ in piece.blocks)

    def _take(self, number: int) -> None:
        _add(self.loads, self._pieces[number], self.shifts[number], -1)

    def _put(self, number: int, shift: int | None = None) -> None:
        piece = self._pieces[number]
        self.shifts[number] = self._cheapest(piece) if shift is None else shift
        _add(self.loads, piece, self.shifts[number], 1)

    def _cheapest(self, piece: Piece) -> int:
        period, folded = piece.period, self._pressures()
        if period < MINUTES:
            folded = [sum(folded[offset::period]) for offset in range(period)]
        folded *= 2
        top = max(load for _, _, load in piece.blocks)
        rises = [
            (first, end, BASE ** (load - top) - BASE**-top) for first, end, load in piece.blocks
        ]

        def cost(shift: int) -> float:
            by = shift % period
            return sum(rise * sum(folded[first + by : end + by]) for first, end, rise in rises)

        return min(piece.shifts, key=cost)


def _add(loads: list[int], piece: Piece, shift: int, sign: int) -> None:
    period = piece.period
    for first, end, load in piece.blocks:
        change = sign * load
        for minute in range(first + shift, end + shift):
            for repeat in range(minute % period, MINUTES, period):
                loads[repeat] += change
