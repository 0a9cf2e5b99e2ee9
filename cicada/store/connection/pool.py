"""Connections for a process with several threads, which may also fork."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cicada.store.connection.database import Database

MOST_IDLE = 4


class ConnectionPool:
    """Lends out connections. It takes no lock, as a fork would copy one that a thread holds."""

    def __init__(self, settings: dict[str, str]) -> None:
        self._settings = settings
        self._idle: deque[tuple[int, Database]] = deque()

    @contextmanager
    def borrow(self) -> Iterator[Database]:
        pid, database = os.getpid(), self._take() or Database(self._settings)
        database.take_notifications()  # which notices if the server has closed it meanwhile
        try:
            yield database
        finally:
            if len(self._idle) < MOST_IDLE:
                self._idle.append((pid, database))
            else:
                database.close()

    def close(self) -> None:
        while database := self._take():
            database.close()

    def _take(self) -> Database | None:
        with suppress(IndexError):
            while True:
                pid, database = self._idle.pop()
                # A connection from the parent process is dropped but not closed, so that psycopg2
                # leaves the parent's socket alone.
                if pid == os.getpid():
                    return database
        return None
