"""Archiving old runs."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from cicada.core.errors import BadInputError
from cicada.core.messages import Label
from cicada.store.connection.database import Database
from cicada.store.queries import archive, runs

BATCH_ROWS = 2000
MOST_DAYS = 36500


class ArchiveCounts(NamedTuple):
    """How many runs are old enough to archive, were looked at, and were moved."""

    old: int
    seen: int = 0
    moved: int = 0


def archive_schedule_log(
    database: Database,
    days_to_keep: int,
    on_batch: Callable[[ArchiveCounts], object] = lambda _: None,
) -> ArchiveCounts:
    """Safe to interrupt, and to repeat. A run's output stays where it is."""
    if not 1 <= days_to_keep <= MOST_DAYS:
        raise BadInputError(Label("days_to_keep"), f"{days_to_keep} is not from 1 to {MOST_DAYS}.")
    before = runs.clock(database) - timedelta(days=days_to_keep)
    progress = ArchiveCounts(archive.count_old(database, before))
    for seen, moved in archive.move_in_batches(database, before, BATCH_ROWS):
        progress = ArchiveCounts(progress.old, progress.seen + seen, progress.moved + moved)
        on_batch(progress)
    return progress
