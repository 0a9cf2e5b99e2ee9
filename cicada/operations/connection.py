"""A connection for a worker as it starts. Front ends get theirs through `Fleet`."""

from collections.abc import Iterator
from contextlib import contextmanager

from cicada.config import Config
from cicada.operations.callers import this_person
from cicada.store.connection.database import Database
from cicada.store.schema import check_schema


@contextmanager
def open_database(config: Config) -> Iterator[Database]:
    with Database(config.database, actor=this_person()) as database:
        check_schema(database)
        yield database
