"""The limits that an edit of a schedule names must exist."""

from collections.abc import Iterable, Sequence

from cicada.core.messages import Command, Label
from cicada.operations.schedules.edits import RefusedScheduleError
from cicada.store.connection.database import Database
from cicada.store.queries import limits
from cicada.store.queries.edits import Edit


def check_limits(
    database: Database, proposed: Sequence[Edit], declared: Iterable[str] = ()
) -> None:
    """The database would refuse an unknown name too, but with no field and no remedy."""
    wanted = {edit.schedule_id: edit.values.get("limits") or () for edit in proposed}
    if not (others := set().union(*wanted.values()) - set(declared)):
        return
    unknown = others - limits.max_runs(database, others).keys()
    for schedule_id, names in wanted.items():
        for name in filter(unknown.__contains__, names):
            raise RefusedScheduleError(
                schedule_id,
                Label("limits", is_field=True),
                f"no limit is named {name!r}. Make it first: ",
                Command("upsert_limit", name=name, max_runs=1),
            )
