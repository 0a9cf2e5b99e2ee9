"""A node's report to a database that has gone back: its memory, in batches."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from cicada.agent.journal.cuts import cuts_for
from cicada.agent.journal.memory import MemoryEntry
from cicada.store.queries.agent import as_json
from cicada.store.queries.continuity import Continuity

BATCH_ITEMS = 400
BATCH_BYTES = 2 << 20


class Batch(NamedTuple):
    """What one statement reports, and the mark that the database has after it."""

    mark: int
    items: list[tuple[str, dict[str, Any]]]

    def of_kind(self, kind: str) -> list[dict[str, Any]]:
        return [item for each, item in self.items if each == kind]

    def once_each(self, kind: str, key: str) -> list[dict[str, Any]]:
        """The memory has a run twice if a second agent has had to hand it over or report it."""
        return list({item[key]: item for item in self.of_kind(kind)}.values())


class Report:
    """Takes the database's mark from `mark` to `known`. Each batch is safe to repeat."""

    def __init__(
        self,
        entries_after: Callable[[int], Iterable[MemoryEntry]],
        mark: int,
        known: int,
        has_begun: Callable[[str, str], bool],
    ) -> None:
        self.mark = mark
        self._batches = batches_of(_begun(entries_after, mark, has_begun), known)
        self._next: Batch | None = None

    def send_batch(self, continuity: Continuity, node: int, lease: float) -> bool:
        batch = self._next = self._next or next(self._batches)
        started = as_json(batch.once_each("started", "run_id"))
        if not continuity.value(
            "continuity.recall",
            node=node,
            from_mark=self.mark,
            to_mark=batch.mark,
            started=started,
            ended=as_json(batch.once_each("ended", "schedule_log_id")),
            passed=as_json(batch.of_kind("passed")),
            cuts=cuts_for(continuity, node, started),
            lease=lease,
        ):
            return False
        self.mark, self._next = max(self.mark, batch.mark), None
        return True


def _begun(
    entries_after: Callable[[int], Iterable[MemoryEntry]],
    mark: int,
    has_begun: Callable[[str, str], bool],
) -> Iterator[MemoryEntry]:
    """The entries, without the starts whose agent died before it could hand them over."""
    ended = {
        item["schedule_log_id"]
        for entry in entries_after(mark)
        if entry.kind in ("ended", "lost")
        for item in entry.items
    }
    for entry in entries_after(mark):
        yield entry._replace(
            items=[
                item
                for item in entry.items
                if entry.kind != "started"
                or item["run_id"] in ended
                or has_begun(item["run_id"], item["boot_id"])
            ]
        )


def batches_of(entries: Iterable[MemoryEntry], known: int) -> Iterator[Batch]:
    """The last has the mark `known`. The database gets a mark only with all of its news."""
    items: list[tuple[str, dict[str, Any]]] = []
    size = 0
    for mark, group in groupby(entries, key=lambda entry: entry.mark):
        news = [(entry.kind, item) for entry in group for item in entry.items]
        for left, each in zip(range(len(news), 0, -1), news, strict=True):
            if len(items) >= BATCH_ITEMS or size >= BATCH_BYTES:
                # Each part of a large entry gets a mark of its own, just short of the entry's, so
                # that the loss of an earlier part is noticed too.
                yield Batch(min(mark, known) - 1 - left // BATCH_ITEMS, items)
                items, size = [], 0
            items.append(each)
            size += len(str(each))
    yield Batch(known, items)
