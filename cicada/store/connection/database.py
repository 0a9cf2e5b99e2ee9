"""One connection to PostgreSQL, on which nothing waits without a deadline."""

import re
import select
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Any, Self

import psycopg2
from psycopg2 import extensions

from cicada.core.errors import (
    BadInputError,
    CicadaError,
    DatabaseError,
    DatabaseUnavailableError,
    InvalidScheduleError,
)
from cicada.store.connection.hosts import addresses_of, settings_by_host
from cicada.store.connection.server_proof import remedy_for, with_proof
from cicada.store.connection.statements import statement

Row = dict[str, Any]
# Waits at most so many seconds for a descriptor to be writable (True) or readable (False), and
# says whether it is.
Wait = Callable[[int, bool, float], bool]

CONNECT_SECONDS = 5.0
# The server gives up first if it can, so that an abandoned statement does not run on.
CLIENT_MARGIN_SECONDS = 2.0
JOINED_REACH = "A joined node's login reaches only that node's work."

_READ_ONLY = "25006"
# The SQLSTATEs of errors that may pass by themselves: connection, rollback, resources, lock not
# available, operator intervention, system error, and a read-only standby.
_PASSING_STATES = ("08", "40", "53", "55P03", "57", "58", _READ_ONLY)
_MISSING_STATES = ("42P01", "42883", "3F000")
_CHECK_VIOLATION = "23514"
_NOT_PERMITTED = "42501"
# Raised by `cicada_require_continuity`.
_WENT_BACK = "CI001"


class DatabaseWentBackError(DatabaseUnavailableError):
    """The database lacks something that the node remembers. A check-in finds out what."""


class LoginClosedError(DatabaseUnavailableError):
    """The server says that this joined node's login was ended."""


def wait_for_descriptor(descriptor: int, for_writing: bool, seconds: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT if for_writing else select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def is_refusal_of(user: str, error: Exception) -> bool:
    """Whether the server was reached, and would not let this login in."""
    words = str(error)
    return isinstance(error, DatabaseUnavailableError) and (
        user in words or "authentication failed" in words
    )


def is_joined_login(settings: Mapping[str, str]) -> bool:
    """Whether the login is a joined node's or a join token's."""
    user = settings.get("user", "")
    # The first test spares any other login's pass the compiling of the pattern.
    return len(user) == 36 and bool(re.fullmatch("cicada_(node|join)_[0-9a-f]{24}", user))


class Database:
    """A connection that opens on first use, and again after a failure.

    Each statement commits itself.
    """

    def __init__(
        self,
        settings: dict[str, str],
        *,
        statement_seconds: float = 60,
        lock_seconds: float = 30,
        local_settings: Mapping[str, str] | None = None,
        actor: str | None = None,
        wait: Wait = wait_for_descriptor,
    ) -> None:
        self._hosts = settings_by_host(settings)
        self.is_joined = is_joined_login(settings)
        # The address in use or being tried, and when each address last failed.
        self._address = ""
        self._failed_at: dict[str, float] = {}
        self._answer_seconds = statement_seconds + CLIENT_MARGIN_SECONDS
        self._wait = wait
        self._connection: extensions.connection | None = None
        self._in_transaction = False
        self.connection_count = 0
        # The team whose rows are all that statements can reach now, if any.
        self.team: str | None = None
        # If set, an answer is given up on after this many seconds at the latest.
        self.patience: float | None = None
        # These settings are local to each statement's transaction, since a pooler would pass a
        # session's settings on to other clients.
        values = {
            "statement_timeout": str(int(statement_seconds * 1000)),
            "lock_timeout": str(int(lock_seconds * 1000)),
            # A joined login can reach only what stands in for the tables and routines there.
            "search_path": "cicada_joined, public" if self.is_joined else "public",
            "jit": "off",
            **(local_settings or {}),
        }
        if actor:
            values |= actor_setting(actor)
        self._preamble = _set_locally(values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def descriptor(self) -> int | None:
        """The connection's socket, which becomes readable when a notification has come."""
        return self._connection.fileno() if self._connection else None

    @property
    def backend_pid(self) -> int:
        return self._connected().get_backend_pid()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def verifier_of(self, password: str) -> str:
        """What the server is to store for a login with this password."""
        verifier = extensions.encrypt_password(password, "", self._connected(), "scram-sha-256")
        return str(verifier)

    def rows(self, query: str, /, **values: object) -> list[Row]:
        return self.execute(statement(query), values)

    def row(self, query: str, /, **values: object) -> Row | None:
        return next(iter(self.rows(query, **values)), None)

    def value(self, query: str, /, **values: object) -> Any:
        """The first column of the first row, or None."""
        row = self.row(query, **values)
        return next(iter(row.values())) if row else None

    def execute(self, sql: str, values: Mapping[str, object] | None = None) -> list[Row]:
        return self._send(self._preamble + sql, values)

    @contextmanager
    def local_settings(self, values: Mapping[str, str]) -> Iterator[None]:
        """Adds PostgreSQL settings to every statement that is sent within the block."""
        usual = self._preamble
        self._preamble += _set_locally(values)
        try:
            yield
        finally:
            self._preamble = usual

    @contextmanager
    def confined_to(self, team: str) -> Iterator[None]:
        """Within the block, names are found only in the schema that `teams/fence.sql` makes."""
        usual, self.team = self.team, team
        try:
            with self.local_settings({"search_path": "cicada_team", "cicada.team": _literal(team)}):
                yield
        finally:
            self.team = usual

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One transaction for the block. It is for people's commands: an agent holds none open."""
        if self._in_transaction:
            yield
            return
        self._send("BEGIN ISOLATION LEVEL READ COMMITTED")
        self._in_transaction = True
        try:
            yield
            self._send("COMMIT")
        except BaseException:
            self.close()  # which rolls back, in whatever state the connection is
            raise
        finally:
            self._in_transaction = False

    def take_notifications(self) -> bool:
        """Whether any has come since the last call. A broken connection counts as one."""
        if self._connection is None:
            return False
        try:
            # A server's last message and the closing of its connection take one read each.
            while wait_for_descriptor(self._connection.fileno(), False, 0):
                self._connection.poll()
        except psycopg2.Error:
            self.close()
            return True
        # That last message comes a moment before the closing, and libpq takes it for a notice.
        if any(notice.startswith("FATAL:") for notice in self._connection.notices):
            self.close()
            return True
        has_any = bool(self._connection.notifies)
        self._connection.notifies.clear()
        return has_any

    def _send(self, sql: str, values: Mapping[str, object] | None = None) -> list[Row]:
        connection = self._connected()
        try:
            cursor = connection.cursor()
            cursor.execute(sql, values)
            self._complete(connection, min(self._answer_seconds, self.patience or inf))
        except (psycopg2.Error, TimeoutError, UnicodeEncodeError) as error:
            self.close()
            if isinstance(error, TimeoutError) or getattr(error, "pgcode", None) == _READ_ONLY:
                self._failed_at[self._address] = monotonic()
                self._put_host_last()
            raise explained(error, self.is_joined) from error
        except BaseException:
            self.close()  # Interrupted, with the statement still in flight.
            raise
        return rows_of(cursor)

    def _connected(self) -> extensions.connection:
        if self._connection is None:
            if self._in_transaction:
                raise DatabaseUnavailableError("The connection was lost in a transaction.")
            self._connection = self._connect()
            self.connection_count += 1
        return self._connection

    def _connect(self) -> extensions.connection:
        failures: list[tuple[dict[str, str], str]] = []
        for host in list(self._hosts):
            name = host.get("host") or host.get("hostaddr") or "localhost"
            try:
                addresses = addresses_of(host)
            except OSError as error:
                addresses = []
                failures.append((host, f"{name}: {error.strerror or error}"))
            for address in sorted(addresses, key=lambda each: self._failed_at.get(each, -inf)):
                try:
                    return self._connect_to(host, address)
                except (psycopg2.Error, TimeoutError) as error:
                    self._failed_at[address] = monotonic()
                    failures.append((host, _cause(name, address, error)))
            self._put_host_last()
        remedy = next(
            filter(None, (remedy_for(*failure) for failure in failures)),
            "Check that it is running, and db_cicada in the config.",
        )
        causes = "; ".join(cause for _, cause in failures)
        # libpq gives no SQLSTATE for a connection that fails.
        if self.is_joined and re.search(r'"cicada_node_\w+" is not permitted to log in', causes):
            raise LoginClosedError(
                f"This node was revoked or replaced: {causes}. It needs a new join token."
            )
        raise DatabaseUnavailableError(f"Can't reach the database: {causes}. {remedy}")

    def _connect_to(self, host: dict[str, str], address: str) -> extensions.connection:
        self._address = address
        settings = with_proof(host) | ({"hostaddr": address} if "host" in host or address else {})
        connection = psycopg2.connect(extensions.make_dsn(**settings), async_=True)
        try:
            self._complete(connection, float(host.get("connect_timeout", 0)) or CONNECT_SECONDS)
        except BaseException:
            connection.close()
            raise
        return connection

    def _put_host_last(self) -> None:
        """Moves the first host, which is the one in use or being tried, to the end of the list."""
        self._hosts.append(self._hosts.pop(0))

    def _complete(self, connection: extensions.connection, seconds: float) -> None:
        deadline = monotonic() + seconds
        while (state := connection.poll()) != extensions.POLL_OK:
            for_writing = state == extensions.POLL_WRITE
            # libpq assumes that the socket is ready whenever it is polled, so wait until it is.
            while not self._wait(connection.fileno(), for_writing, max(0, deadline - monotonic())):
                if monotonic() >= deadline:
                    raise TimeoutError(f"no answer in {seconds:g} s")


def _cause(name: str, address: str, error: Exception) -> str:
    """libpq's messages name a socket, but not always a host."""
    if not (address or isinstance(error, TimeoutError)):
        return _first_line(error)
    where = name if address in ("", name) else f"{name} ({address})"
    return f"{where}: {_first_line(error)}"


def actor_setting(actor: str) -> dict[str, str]:
    """Names who makes changes, for their history."""
    return {"cicada.actor": _literal(actor)}


def _literal(text: str) -> str:
    """Each byte is escaped, so it is only text."""
    escaped = "".join(f"\\x{byte:02x}" for byte in text.encode(errors="replace"))
    return f"E'{escaped}'"


def _set_locally(values: Mapping[str, str]) -> str:
    return "".join(f"SET LOCAL {name} = {value};" for name, value in values.items())


def rows_of(cursor: extensions.cursor) -> list[Row]:
    if cursor.description is None:
        return []
    names = [column.name for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def explained(error: Exception, is_joined: bool = False) -> CicadaError:
    if isinstance(error, UnicodeEncodeError):
        return BadInputError("A value is not valid UTF-8 text.")
    state = getattr(error, "pgcode", None)
    if state == _WENT_BACK:
        return DatabaseWentBackError(f"The database is not available: {_first_line(error)}.")
    if state is None or state.startswith(_PASSING_STATES):
        return DatabaseUnavailableError(f"The database is not available: {_first_line(error)}.")
    rule = error.diag.constraint_name if isinstance(error, psycopg2.Error) else None
    if rule in ("wise_node", "limits", "frozen", "team", "ping_key") or (
        state == _CHECK_VIOLATION and _first_line(error).startswith("run_after:")
    ):
        return InvalidScheduleError(f"{_first_line(error)}.")
    if state == _NOT_PERMITTED and is_joined:
        return DatabaseError(f"The database refused: {_first_line(error)}. {JOINED_REACH}")
    if state == _NOT_PERMITTED:
        return DatabaseError(
            f"The database refused: {_first_line(error)}. "
            "Use a config whose user has that right, such as the database's owner."
        )
    if state in _MISSING_STATES:
        return DatabaseError(
            f"The database lacks Cicada's schema ({_first_line(error)}). "
            "If it is being restored, wait. Otherwise run: cicada init_db"
        )
    return DatabaseError(f"The database refused: {_first_line(error)}.")


def _first_line(error: Exception) -> str:
    # Later lines may quote the statement, and with it a secret.
    line = str(error).strip().partition("\n")[0]
    return " ".join(line.removeprefix("ERROR:").split()).rstrip(".")
