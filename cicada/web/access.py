"""What each route is given: its form, and the fleet on behalf of whoever is calling."""

import hmac
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.convertors import PathConvertor, register_url_convertor

from cicada.core.errors import BadInputError, NotAllowedError, NotSignedInError
from cicada.operations.fleet import Caller, Fleet
from cicada.web.guard import SAFE_METHODS

SESSION_COOKIE = "cicada_session"


class _AnyId(PathConvertor):
    """An id in an address, which may hold slashes and line breaks."""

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


async def _not_signed_in(request: Request, _body: Form) -> AsyncIterator[Fleet]:
    # Awaited in the event loop, so that requests which wait hold none of its threads.
    async with request.app.state.turns:
        with request.app.state.fleet.on_one_connection() as fleet:
            yield fleet


NotSignedIn = Annotated[Fleet, Depends(_not_signed_in)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def signed_in(request: Request, fleet: NotSignedIn, form: Form, bearer: _Bearer) -> Fleet:
    if bearer:
        request.state.caller = fleet.caller_with_token(bearer.credentials)
    else:
        request.state.caller = _caller_with_cookie(request, fleet, form)
    return fleet.on_behalf_of(request.state.caller)


SignedIn = Annotated[Fleet, Depends(signed_in)]


def csrf_token(request: Request) -> str:
    """Only a page of this session can know it, and it does not give the session away."""
    session = request.cookies.get(SESSION_COOKIE, "")
    return hmac.digest(session.encode(), b"csrf", "sha256").hex()


def _caller_with_cookie(request: Request, fleet: Fleet, form: dict[str, str]) -> Caller:
    if SESSION_COOKIE not in request.cookies:
        raise NotSignedInError("Send a token, as the header Authorization: Bearer TOKEN")
    caller = fleet.caller_with_session(request.cookies[SESSION_COOKIE])
    given = form.get("csrf") or request.headers.get("x-csrf-token", "")
    is_ours = hmac.compare_digest(given.encode(), csrf_token(request).encode())
    if request.method not in SAFE_METHODS and not is_ours:
        raise NotAllowedError("The form is from another session. Load its page again.")
    return caller
