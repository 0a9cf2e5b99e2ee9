"""Choosing schedules by id, tag, group or node."""

from collections.abc import Sequence
from typing import NamedTuple

from cicada.core.errors import BadInputError, NotFoundError
from cicada.core.messages import Argument, Command, Label, any_argument
from cicada.core.schedule.values import read_names
from cicada.operations.nodes.servers import get_server
from cicada.operations.schedules.editing import require_schedules
from cicada.store.connection.database import Database
from cicada.store.queries import controls
from cicada.store.queries.controls import Selected


class Selector(NamedTuple):
    """Picks schedules. One must match all that is given: any of the ids, and each of the tags."""

    schedule_ids: Sequence[str] = ()
    tags: Sequence[str] = ()
    schedule_group_id: int | None = None
    server_id: int | None = None
    everything: bool = False

    @property
    def narrows(self) -> bool:
        by_number = self.schedule_group_id is not None or self.server_id is not None
        return bool(self.schedule_ids or self.tags or by_number)


def read_tags(given: Sequence[str]) -> tuple[str, ...] | None:
    lists = [read_names(each) for each in ([given] if isinstance(given, str) else given)]
    # An empty tag may be an unset shell variable. Ignoring it would select more than was meant.
    if None in lists:
        raise BadInputError(Label("tag"), "it can't be empty.")
    return tuple(tag for tags in lists for tag in tags or ()) or None


def lock_selected(database: Database, selector: Selector) -> list[Selected]:
    """At least one, held until the transaction ends."""
    if selector.narrows == selector.everything:
        raise BadInputError(
            "Say which schedules: by ",
            *any_argument("schedule_id", "tag", "schedule_group_id", "server_id"),
            ", or else ",
            Argument("all"),
            ".",
        )
    if selector.server_id is not None:
        get_server(database, selector.server_id)
    selected = controls.lock_selected(
        database,
        schedule_ids=list(selector.schedule_ids) or None,
        tags=list(read_tags(selector.tags) or ()) or None,
        schedule_group_id=selector.schedule_group_id,
        server_id=selector.server_id,
    )
    if left_out := set(selector.schedule_ids) - set(ids_of(selected)):
        require_schedules(database, left_out)
    if not selected:
        raise NotFoundError(
            "No schedule matches, so nothing was changed. See: ", Command("list_schedules")
        )
    return selected


def ids_of(selected: Sequence[Selected]) -> list[str]:
    return [each.schedule_id for each in selected]
