"""The team that an edit of a schedule names must exist, and its node must admit it."""

from collections.abc import Sequence

from cicada.core.messages import Command, Label
from cicada.operations.schedules.edits import FleetFacts, RefusedScheduleError
from cicada.store.connection.database import Database
from cicada.store.queries import teams
from cicada.store.queries.edits import Edit


def check_teams(database: Database, setting: FleetFacts, proposed: Sequence[Edit]) -> None:
    """The database would refuse these too, but not in a preview, and with no field or remedy."""
    placed = [
        edit for edit in proposed if edit.after.team and edit.values.keys() & {"team", "server_id"}
    ]
    known = teams.names(database) if placed else []
    for edit in placed:
        team, node = edit.after.team, (setting.nodes or {}).get(edit.after.server_id or 0)
        if team not in known:
            raise RefusedScheduleError(
                edit.schedule_id,
                Label("team", is_field=True),
                f"no team is named {team!r}. See: ",
                Command("list_teams"),
            )
        if node and not node.admits(team):
            raise RefusedScheduleError(
                edit.schedule_id,
                Label("server_id", is_field=True),
                f"{node.hostname} does not admit the team {team}. Choose a node that does: ",
                Command("list_servers"),
            )
