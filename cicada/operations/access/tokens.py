"""Tokens, the sessions made from them, and their roles."""

import re
import secrets
from datetime import timedelta
from hashlib import sha256
from typing import NamedTuple

from cicada.core.errors import BadInputError, CicadaError, NotFoundError, naming
from cicada.core.schedule.values import one_of, quoted
from cicada.operations.access.person import this_person
from cicada.store.connection.database import Database
from cicada.store.queries import tokens

# Each may do all that those before it may.
ROLES = ("viewer", "operator", "admin")
SESSION_LIFETIME = timedelta(days=7)

list_tokens = tokens.list_tokens


class NotSignedInError(CicadaError):
    """No token or session, or one that is not in force."""


class NotAllowedError(CicadaError):
    """The caller's role does not reach that far."""


class Caller(NamedTuple):
    name: str
    role: str

    def may_act_as(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: str, deed: str) -> None:
        if not self.may_act_as(role):
            raise NotAllowedError(
                f"{deed} needs the role {role}, and the token {self.name} has {self.role}."
            )


def create_token(
    database: Database, name: str, role: str, lifetime: timedelta | None = None
) -> str:
    """Returns the token, which can't be found out again."""
    if not re.fullmatch(r"\w[\w.@+ -]{0,99}", name):
        raise BadInputError(
            f"--name: {quoted(name)} must be 1 to 100 letters, digits, spaces or any of _.@+-"
        )
    with naming("--role"):
        role = one_of(*ROLES)(role)
    token = f"cicada_{secrets.token_urlsafe(32)}"
    if not tokens.add_token(database, name, role, _hash(token), this_person(), lifetime):
        raise CicadaError(f"A token is named {name} already. Revoke it, or choose another name.")
    return token


def revoke_token(database: Database, name: str) -> None:
    if not tokens.revoke_token(database, name):
        # Not quoted: somebody may have given the token itself.
        raise NotFoundError("No token in force has that name. See: cicada list_tokens")


def caller_with_token(database: Database, token: str) -> Caller:
    if holder := tokens.find_holder(database, token_hash=_hash(token.strip())):
        return Caller(*holder)
    raise NotSignedInError("That token is unknown, revoked or expired.")


def caller_with_session(database: Database, session: str) -> Caller:
    if holder := tokens.find_holder(database, session_hash=_hash(session)):
        return Caller(*holder)
    raise NotSignedInError("The session has ended. Sign in again.")


def open_session(database: Database, token: str) -> str:
    caller_with_token(database, token)
    session = secrets.token_urlsafe(32)
    tokens.add_session(database, _hash(token.strip()), _hash(session), SESSION_LIFETIME)
    return session


def end_session(database: Database, session: str) -> None:
    tokens.end_session(database, _hash(session))


def _hash(secret: str) -> str:
    """256 random bits can't be guessed, so they need no salt and no slow hash."""
    return sha256(secret.encode(errors="replace")).hexdigest()
