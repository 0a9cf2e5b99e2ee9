"""An application's own psycopg2 connection, used in its transaction."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import psycopg2
from psycopg2 import extensions

from cicada.core.errors import BadInputError, DatabaseError
from cicada.store.connection.database import Database, Row, explained, rows_of
from cicada.store.connection.statements import statement


class CallerTransaction(Database):
    """A database that works inside the application's transaction, and never commits or closes it.

    If one of our calls fails, the application's transaction can go on.
    """

    def __init__(self, connection: extensions.connection, actor: str) -> None:
        super().__init__({})
        self._actor = actor
        self._theirs = connection
        self._preamble = "SET LOCAL search_path = public;"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        is_idle = self._theirs.get_transaction_status() == extensions.TRANSACTION_STATUS_IDLE
        if self._theirs.autocommit and is_idle:
            raise BadInputError(
                "The connection is in autocommit mode, with no transaction to join."
            )
        (settings,) = self._send(statement("caller_transaction.enter"))
        self._in_transaction = True
        try:
            if not settings["actor"]:  # If the application has named the actor, that name stays.
                self.rows("changes.name_actor", actor=self._actor)
            yield
            self._send(statement("caller_transaction.leave"), settings)
        except BaseException:
            with suppress(DatabaseError):  # The first error says more.
                self._send(statement("caller_transaction.undo"))
            raise
        finally:
            self._in_transaction = False

    def _send(self, sql: str, values: Mapping[str, object] | None = None) -> list[Row]:
        try:
            with self._theirs.cursor(cursor_factory=extensions.cursor) as cursor:
                cursor.execute(sql, values)
                return rows_of(cursor)
        except (psycopg2.Error, UnicodeEncodeError) as error:
            raise explained(error) from error
