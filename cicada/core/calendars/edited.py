"""A schedule's ticks on a calendar that may have been edited.

Each calendar gives the ticks of the time in which it was in force. That alone would repeat a tick
that an edit moves from the past into the future, and lose one that it moves the other way. So:

- A tick that has come does not come again.
- A tick that is moved into the past is overdue there, and catch_up says whether it runs.
- If the cursor is past that instant already, the tick keeps its old one, and is skipped there.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import lru_cache

from cicada.core.calendars.copies import CalendarEdit, load_copy
from cicada.core.calendars.crossings import Course, Crossings
from cicada.core.calendars.moves import Moves
from cicada.core.calendars.ticks import CalendarTicks, ticks_on_calendar
from cicada.core.cursor import Pause
from cicada.core.errors import InvalidScheduleError
from cicada.core.masks.ticks import Timing, joined, rules_of
from cicada.core.time.timeline import BEGINNING, END_OF_TIME, INSTANT, Ticks


class EditedTicks:
    """A mask's ticks through a row of calendars, with an edit between each two."""

    def __init__(
        self,
        eras: Sequence[CalendarTicks],
        edits: Sequence[CalendarEdit],
        courses: Iterable[Course],
    ) -> None:
        self._eras = eras
        self._edits = edits
        self._spans = list(_spans(eras, edits))
        given, kept, stranded = set[datetime](), set[datetime](), set[datetime]()
        for course in courses:
            given |= {
                tick
                for tick, span in zip(course, self._spans, strict=True)
                if tick and span.start <= tick <= span.end
            }
            for tick, is_stranded in self._outcomes(course):
                (stranded if is_stranded else kept).add(tick)
        ticks = kept | stranded
        # How the ticks differ from those that each calendar gives for its time.
        self._removed = sorted(given - ticks)
        self._added = sorted(each for each in ticks - given if self._uncorrected_from(each) != each)
        # Those of the ticks that are there only to be skipped.
        self.stranded = sorted(stranded - kept)

    def first_from(self, instant: datetime) -> datetime | None:
        removed, added = self._removed, self._added
        tick = self._uncorrected_from(instant)
        while tick and _has(removed, tick):
            tick = self._uncorrected_from(tick + INSTANT)
        index = bisect_left(added, instant)
        following = added[index : index + 1]
        return min(filter(None, [tick, *following]), default=None)

    def last_until(self, instant: datetime) -> datetime | None:
        tick = self._uncorrected_until(instant)
        removed, added = self._removed, self._added
        while tick and _has(removed, tick):
            tick = self._uncorrected_until(tick - INSTANT)
        index = bisect_right(added, instant)
        preceding = added[max(index - 1, 0) : index]
        return max(filter(None, [tick, *preceding]), default=None)

    def count(self, start: datetime, end: datetime) -> int:
        removed, added = self._removed, self._added
        stretches = filter(None, (span.between(start, end) for span in self._spans))
        more, fewer = (
            bisect_right(each, end) - bisect_left(each, start) for each in (added, removed)
        )
        return sum(each.tick_count for each in stretches) + more - fewer

    def _uncorrected_from(self, instant: datetime) -> datetime | None:
        spans = (span for span in self._spans if span.end >= instant)
        return next(filter(None, (span.first_from(instant) for span in spans)), None)

    def _uncorrected_until(self, instant: datetime) -> datetime | None:
        spans = (span for span in reversed(self._spans) if span.start <= instant)
        return next(filter(None, (span.last_until(instant) for span in spans)), None)

    def _outcomes(self, course: Course) -> Iterator[tuple[datetime, bool]]:
        """Where one tick ends up, and whether it is there only to be skipped."""
        tick, is_stranded = course[0], False
        for era, edit, moved in zip(self._eras, self._edits, course[1:], strict=False):
            if tick and (tick < edit.at or edit.had_come(tick)):
                yield tick, is_stranded
                if edit.had_come(tick) and era.known_from <= tick <= era.known_until:
                    return
                tick = None  # It did not run, so it may still come under the new calendar.
            if moved is None or moved >= edit.at:
                tick, is_stranded = moved, False
            elif tick is None or edit.ticks_from is None:
                tick = None
            elif edit.can_reach(moved) or (
                edit.had_come(moved) and era.known.first_from(moved) == moved
            ):
                tick, is_stranded = moved, False
            else:
                is_stranded = True
        if tick:
            yield tick, is_stranded


@lru_cache(maxsize=1024)
def ticks_on_copy(
    mask: str, zone: tzinfo, copy: str, origin: datetime | None, since: datetime | None
) -> tuple[Ticks, tuple[Pause, ...]]:
    """The ticks, and the periods in which they are not to run."""
    present, edits = load_copy(copy)

    def era_of(moves: Moves) -> CalendarTicks:
        try:
            return ticks_on_calendar(mask, zone, *moves, origin, since)
        except InvalidScheduleError:
            if moves == present:
                raise
            return CalendarTicks(joined(()), BEGINNING, END_OF_TIME)

    calendars = [*(edit.before for edit in edits), present]
    eras = list(map(era_of, calendars))
    unknown = [
        Pause(start, end, "outside_calendar")
        for era, span in zip(eras, _spans(eras, edits), strict=True)
        for start, end in (
            (span.start, min(era.known_from, _after(span.end))),
            (max(_after(era.known_until), span.start), _after(span.end)),
        )
        if start < end
    ]
    if not edits:
        return eras[0].ticks, tuple(unknown)
    edited_at = [edit.at for edit in edits]
    crossings = Crossings(rules_of(mask), zone, calendars, edited_at, origin, since)
    ticks = EditedTicks(eras, edits, crossings.courses())
    stranded = (Pause(tick, tick + INSTANT, "calendar_changed") for tick in ticks.stranded)
    return ticks, (*stranded, *unknown)


def _spans(eras: Sequence[CalendarTicks], edits: Sequence[CalendarEdit]) -> Iterator[Timing]:
    """Each calendar's ticks while it was in force."""
    starts = [BEGINNING, *(edit.at for edit in edits)]
    ends = [*(edit.at - INSTANT for edit in edits), END_OF_TIME]
    return map(Timing, (era.ticks for era in eras), starts, ends)


def _after(instant: datetime) -> datetime:
    return instant if instant == END_OF_TIME else instant + INSTANT


def _has(ticks: list[datetime], tick: datetime) -> bool:
    index = bisect_left(ticks, tick)
    return ticks[index : index + 1] == [tick]
