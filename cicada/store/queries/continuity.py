"""The check, in front of each statement of an agent or a worker, that nothing has been lost."""

from collections.abc import Callable
from typing import Any

from cicada.store.connection.database import Database, Row
from cicada.store.connection.statements import statement

# A node must notice if one of these is lost, so each advances its mark.
_ADVANCING = {
    "agent.claim_and_start",
    "agent.start",
    "agent.finish",
    "agent.close_lost",
    "agent.upload",
}
# These also go to a database that is behind the node. A long report must cost no job its lease.
_FOR_ANY_MARK = {
    "agent.check_in",
    "agent.listen",
    "agent.renew",
    "continuity.rejoin",
    "continuity.skips_against",
    "continuity.recall",
}


class Continuity:
    """Sends statements that fail if the database lacks anything that the node remembers.

    A worker has no mark, so for it they only make the database notice a new identity.
    """

    def __init__(self, database: Database, key: str) -> None:
        # The node's latest mark, and the mark from which its memory is whole.
        self.mark: int | None = None
        self.since: int | None = None
        # The database's mark, for as long as it is behind the node's.
        self.behind_at: int | None = None
        # Is given each new mark's kind of news, and the news as JSON.
        self.remember: Callable[[str, str], None] = lambda _kind, _news: None
        self._database = database
        self._key = key
        self._node: int | None = None

    def rows(self, query: str, /, **values: object) -> list[Row]:
        return self._database.execute(
            statement("continuity.require") + statement(query),
            {
                "own_node": None if query in _FOR_ANY_MARK else self._node,
                "own_key": self._key,
                "known": self.mark,
                "since": self.since,
                "advances": query in _ADVANCING,
                **values,
            },
        )

    def row(self, query: str, /, **values: object) -> Row | None:
        return next(iter(self.rows(query, **values)), None)

    def value(self, query: str, /, **values: object) -> Any:
        row = self.row(query, **values)
        return next(iter(row.values())) if row else None

    def take_check_in(self, row: Row | None) -> None:
        self._node = self.behind_at = None
        if row is None or row["mark_now"] is None:
            return
        self._node = row["node"]
        if row["mark_now"] < (self.mark or 0):
            self.behind_at = row["mark_now"]
            return
        if self.since is None:
            # The database may have gone back to its present mark, so the memory can vouch only for
            # what comes after this check-in. A node that never had a mark has forgotten nothing.
            self.since = row["mark_before"] and row["mark_now"]
        self.take_mark(row["mark_now"])

    def take_mark(self, mark: int | str | None, kind: str = "", news: str = "") -> None:
        """There is no mark for a worker, or if the node is another machine's."""
        if mark:
            self.mark = int(mark)
            self.remember(kind, news)
