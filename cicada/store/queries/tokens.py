"""Tokens and sessions. Only their hashes come here."""

from datetime import datetime, timedelta
from typing import NamedTuple

from cicada.store.connection.database import Database


class Token(NamedTuple):
    """A token for the API and the pages, as it is listed: without its secret."""

    name: str
    role: str
    created_at: datetime
    created_by: str
    expires_at: datetime | None
    last_used_at: datetime | None
    revoked_at: datetime | None


def add_token(
    database: Database, name: str, role: str, token_hash: str, by: str, lifetime: timedelta | None
) -> bool:
    """False if the name is taken."""
    values = {"name": name, "role": role, "token_hash": token_hash, "by": by, "lifetime": lifetime}
    return bool(database.value("tokens.add_token", **values))


def list_tokens(database: Database) -> list[Token]:
    return [Token(**row) for row in database.rows("tokens.list_tokens")]


def revoke_token(database: Database, name: str) -> bool:
    return bool(database.value("tokens.revoke_token", name=name))


def find_holder(
    database: Database, *, token_hash: str | None = None, session_hash: str | None = None
) -> tuple[str, str] | None:
    """The name and role of a token that is in force."""
    row = database.row("tokens.find_holder", token_hash=token_hash, session_hash=session_hash)
    return (row["name"], row["role"]) if row else None


def add_session(
    database: Database, token_hash: str, session_hash: str, lifetime: timedelta
) -> None:
    database.rows(
        "tokens.add_session", token_hash=token_hash, session_hash=session_hash, lifetime=lifetime
    )


def end_session(database: Database, session_hash: str) -> None:
    database.rows("tokens.end_session", session_hash=session_hash)
