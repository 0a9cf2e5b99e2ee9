"""What each route is given: a connection, a form, and who is calling."""

import hmac
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.convertors import PathConvertor, register_url_convertor

from cicada.core.errors import BadInputError
from cicada.operations.access import tokens
from cicada.operations.access.delegated import Delegate
from cicada.operations.access.tokens import Caller, NotAllowedError, NotSignedInError
from cicada.store.connection.database import Database
from cicada.web.guard import SAFE_METHODS

SESSION_COOKIE = "cicada_session"


class _AnyId(PathConvertor):
    regex = "(?s:.+)"


register_url_convertor("id", _AnyId())


async def _form(request: Request) -> dict[str, str]:
    """The whole body is read here, so that a slow sender holds no connection."""
    await request.body()
    if not request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        return {}
    # Browsers end a text area's lines with CRLF.
    form = {name: str(text).replace("\r\n", "\n") for name, text in (await request.form()).items()}
    if any("\0" in text for text in form.values()):
        raise BadInputError("The form holds a NUL.")
    return form


Form = Annotated[dict[str, str], Depends(_form)]


async def _connection(request: Request, _body: Form) -> AsyncIterator[Database]:
    # Awaited in the event loop, so that requests which wait hold none of its threads.
    async with request.app.state.turns:
        with request.app.state.pool.borrow() as database:
            # A server that ends a connection says so first. This second look finds the end.
            database.take_notifications()
            yield database


Connection = Annotated[Database, Depends(_connection)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def signed_in(request: Request, database: Connection, form: Form, bearer: _Bearer) -> Delegate:
    if bearer:
        request.state.caller = tokens.caller_with_token(database, bearer.credentials)
    else:
        request.state.caller = _caller_with_cookie(request, database, form)
    return Delegate(database, request.state.caller)


User = Annotated[Delegate, Depends(signed_in)]


def csrf_token(request: Request) -> str:
    """Only a page of this session can know it, and it does not give the session away."""
    session = request.cookies.get(SESSION_COOKIE, "")
    return hmac.digest(session.encode(), b"csrf", "sha256").hex()


def _caller_with_cookie(request: Request, database: Database, form: dict[str, str]) -> Caller:
    if SESSION_COOKIE not in request.cookies:
        raise NotSignedInError("Send a token, as the header Authorization: Bearer TOKEN")
    caller = tokens.caller_with_session(database, request.cookies[SESSION_COOKIE])
    given = form.get("csrf") or request.headers.get("x-csrf-token", "")
    is_ours = hmac.compare_digest(given.encode(), csrf_token(request).encode())
    if request.method not in SAFE_METHODS and not is_ours:
        raise NotAllowedError("The form is from another session. Load its page again.")
    return caller
