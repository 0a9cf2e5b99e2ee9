"""Managing schedules from Python: `cicada.connect()`."""

import builtins
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self, Unpack
from uuid import uuid4

from psycopg2.extensions import connection as Connection  # noqa: N812

from cicada.config import Config, load_config, load_node_config
from cicada.config.libpq import parse_database_url
from cicada.core.errors import AlreadyExistsError, ConfigError, InvalidScheduleError
from cicada.core.runs import Run
from cicada.core.schedule.fields import Schedule
from cicada.core.schedule.given_fields import Fields, NewSchedule
from cicada.operations.access.person import this_person
from cicada.operations.runs import requests as runs
from cicada.operations.runs.output import OutputReader
from cicada.operations.schedules import controls, editing
from cicada.operations.schedules.edits import RefusedScheduleError
from cicada.operations.schedules.selection import Selector, read_tags
from cicada.store.connection.caller_transaction import CallerTransaction
from cicada.store.connection.database import Database
from cicada.store.connection.pool import ConnectionPool
from cicada.store.queries import edits
from cicada.store.queries import schedules as stored
from cicada.store.schema import check_schema

if TYPE_CHECKING:
    from cicada.worker.task import Task


def connect(
    source: str | os.PathLike[str] | None = None,
    *,
    local: bool = False,
    environment: str | None = None,
    actor: str | None = None,
) -> "Client":
    """By the usual config, a config file's path or a postgresql:// URL.

    With `local=True` it starts the embedded database, if need be, and uses that. `actor` is its
    name in the history of changes, in place of user@host.
    """
    return Client(config_for(source, local, environment), actor)


def config_for(
    source: str | os.PathLike[str] | None, local: bool = False, environment: str | None = None
) -> Config:
    path = None if source is None else os.fspath(source)
    is_url = path is not None and "://" in path
    if local and is_url:
        raise ConfigError("Give either a URL or local=True.")
    if local:
        from cicada.operations.setup.database import ready_local_db

        node = load_node_config(path, environment)
        return Config(None, ready_local_db(node), node, {}, {})
    if path and is_url:
        return Config(None, parse_database_url(path), load_node_config(os.devnull), {}, {})
    return load_config(path, environment)


class Client:
    """Safe to share between threads, and to go on using after a fork."""

    def __init__(self, config: Config, actor: str | None = None) -> None:
        self._actor = actor or this_person()
        self.config = config
        self._pool = ConnectionPool(config.database, self._actor)
        self._joined: Connection | None = None
        with self._pool.borrow() as database:
            check_schema(database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    def within(self, connection: Connection) -> Self:
        """A client whose calls are part of this connection's transaction, and commit with it."""
        joined = copy(self)
        joined._joined = connection
        return joined

    def add(
        self,
        schedule_id: str | None = None,
        *,
        allow_backlog: bool = False,
        **fields: Unpack[Fields],
    ) -> Schedule:
        """Make a schedule, enabled unless you say otherwise. Raises AlreadyExistsError."""
        batch = {_id_or_new(schedule_id): fields}
        return self._write(batch, allow_backlog, must_be_new=True)[0]

    def add_many(
        self, new: Iterable[NewSchedule], *, allow_backlog: bool = False
    ) -> builtins.list[Schedule]:
        """`add` for each, in a few statements, and all or nothing."""
        given = [dict(each) for each in new]
        ids = [_id_or_new(each.pop("schedule_id", None)) for each in given]
        for schedule_id, count in Counter(ids).most_common(1):
            if count > 1:
                raise InvalidScheduleError(f"The id {schedule_id!r} is given {count} times.")
        return self._write(dict(zip(ids, given, strict=True)), allow_backlog, must_be_new=True)

    def upsert(
        self, schedule_id: str, *, allow_backlog: bool = False, **fields: Unpack[Fields]
    ) -> Schedule:
        """Make a schedule as `add` does, or change the fields given and leave the rest."""
        return self._write({schedule_id: fields}, allow_backlog, must_be_new=False)[0]

    def get(self, schedule_id: str) -> Schedule:
        """Raises NotFoundError."""
        with self._database() as database:
            return editing.get_schedule(database, schedule_id).schedule

    def exists(self, schedule_id: str) -> bool:
        with self._database() as database:
            return bool(stored.list_schedules(database, among=[schedule_id]))

    def list(
        self,
        *,
        tags: Sequence[str] = (),
        server_id: int | None = None,
        task_type: str | None = None,
        show_env: bool = False,
    ) -> builtins.list[Schedule]:
        """Those that match all that is given."""
        with self._database() as database:
            found = stored.list_schedules(database, server_id=server_id, tags=read_tags(tags))
        return [
            each.schedule if show_env else each.schedule.with_env_hidden()
            for each in found
            if task_type in (None, each.schedule.task_type)
        ]

    def delete(self, schedule_id: str, *, if_exists: bool = False) -> bool:
        """Raises NotFoundError, or with `if_exists` returns False, if there is none."""
        with self._database() as database:
            return editing.delete_schedule(database, schedule_id, if_exists=if_exists)

    def pause(
        self,
        schedule_id: str,
        *,
        until: datetime | timedelta | str | None = None,
        reason: str | None = None,
    ) -> None:
        with self._database() as database:
            controls.pause_schedules(
                database, Selector([schedule_id]), until=until, reason=reason, by=self._actor
            )

    def resume(self, schedule_id: str) -> None:
        with self._database() as database:
            controls.resume_schedules(database, Selector([schedule_id]))

    def run_now(self, schedule_id: str, *, parameters: str | None = None) -> str:
        """Ask for an adhoc run, and return its id. With run_on=all, that of one node's."""
        with self._database() as database:
            return runs.request_run(database, schedule_id, parameters).run_ids[0]

    def abort(self, schedule_id: str) -> bool:
        """True if a run was going, or a retry was pending."""
        with self._database() as database:
            aborted = controls.abort_schedules(database, Selector([schedule_id]))
        return bool(aborted.stopped or aborted.cancelled)

    def runs(
        self,
        schedule_id: str | None = None,
        *,
        status: str | None = None,
        since: datetime | timedelta | None = None,
        limit: int = 100,
    ) -> builtins.list[Run]:
        """Newest first."""
        with self._database() as database:
            return runs.list_runs(
                database, schedule_id=schedule_id, status=status, since=since, limit=limit
            )

    def output(self, run_id: str) -> bytes:
        """What the run has written so far."""
        parts: builtins.list[bytes] = []
        with self._database() as database:
            OutputReader(database, run_id, parts.append).read()
        return b"".join(parts)

    def poll(
        self, types: Iterable[str] | str, *, tags: Iterable[str] | str | None = None
    ) -> "Task | None":
        """A task that is due, or None at once. It is never part of a joined transaction."""
        from cicada.worker.polling import poll

        return poll(self._pool.borrow, types, tags=tags, lease=self.config.node.lease)

    @contextmanager
    def _database(self) -> Iterator[Database]:
        if self._joined is None:
            with self._pool.borrow() as database:
                yield database
        else:
            joined = CallerTransaction(self._joined, self._actor)
            with joined.transaction():
                yield joined

    def _write(
        self, batch: Mapping[str, Mapping[str, object]], allow_backlog: bool, must_be_new: bool
    ) -> builtins.list[Schedule]:
        defaults = {"is_enabled": 1, **self.config.defaults}
        with self._database() as database, database.transaction():
            edits.forgo_grace(database)
            if must_be_new:
                _refuse_existing(stored.keep_existing(database, set(batch)))
            try:
                done = editing.upsert_schedules(
                    database, batch, defaults=defaults, commit=allow_backlog
                )
            except RefusedScheduleError as error:
                problem = str(error).replace("add --commit", "pass allow_backlog=True")
                raise InvalidScheduleError(f"{error.schedule_id!r}: {problem}") from None
            if must_be_new:  # Somebody else may have made one meanwhile.
                _refuse_existing(each for each in batch if not done[each].is_new)
            found = stored.list_schedules(database, among=[*batch])
        by_id = {each.schedule.schedule_id: each.schedule for each in found}
        return [by_id[schedule_id] for schedule_id in batch]


def _id_or_new(schedule_id: object) -> str:
    if not isinstance(schedule_id, str | None):
        raise InvalidScheduleError(
            f"schedule_id: it must be text, not {type(schedule_id).__name__}."
        )
    return str(uuid4()) if schedule_id is None else schedule_id


def _refuse_existing(schedule_ids: Iterable[str]) -> None:
    for schedule_id in schedule_ids:
        raise AlreadyExistsError(
            f"A schedule has the id {schedule_id!r}. To change it, use upsert."
        )
