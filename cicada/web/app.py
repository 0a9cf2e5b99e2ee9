"""Putting the routes together, and turning errors into answers."""

from asyncio import Semaphore
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from anyio import CapacityLimiter
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from cicada import __version__
from cicada.core.errors import (
    BadInputError,
    CicadaError,
    DatabaseError,
    DatabaseUnavailableError,
    NotAllowedError,
    NotFoundError,
    NotSignedInError,
    StaleError,
)
from cicada.core.messages import Wording
from cicada.operations.fleet import ANYONE, Caller, Fleet
from cicada.web import (
    account,
    buttons,
    calendars,
    confirmations,
    editor,
    metrics,
    one_offs,
    operations,
    overview,
    pages,
    pipelines,
    sign_in,
    single_sign_on,
    teams,
)
from cicada.web.access import address_of, signed_in
from cicada.web.api import routes as api
from cicada.web.guard import Guard
from cicada.web.once import AlreadyAnsweredError, KeepAnswers, act_once, answer_repeat
from cicada.web.pings import Pings
from cicada.web.refusals import refusal_of
from cicada.web.rendering import page
from cicada.web.timeline import Forecaster
from cicada.web.wording import API, PageWording, for_callers, remedy_as_json

MOST_CONNECTIONS = 8
# The first that fits. Anything else could not be done in the fleet's present state.
_STATUSES = {
    NotSignedInError: 401,
    NotAllowedError: 403,
    NotFoundError: 404,
    StaleError: 412,
    BadInputError: 400,
    DatabaseUnavailableError: 503,
    DatabaseError: 500,
    CicadaError: 409,
}
_FOR_PROGRAMS = ("/api/v1", "/metrics", "/healthz")


def create_app(fleet: Fleet) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        yield
        fleet.close()

    # FastAPI's own pages for the API would load scripts from another host.
    app = FastAPI(title="Cicada", version=__version__, openapi_url=None, lifespan=lifespan)
    # Routes get no more rights than those of the token that each request brings.
    app.state.fleet = fleet.on_behalf_of(ANYONE)
    app.state.sign_in_person = fleet.sign_in_person
    app.state.provider_turns = CapacityLimiter(single_sign_on.MOST_AT_ONCE)
    app.state.turns = Semaphore(MOST_CONNECTIONS)
    app.state.followers = CapacityLimiter(operations.MOST_FOLLOWERS)
    app.state.forecaster_for = cache(
        lambda team: Forecaster(fleet.on_behalf_of(Caller("forecast", "viewer", team)))
    )
    app.add_middleware(KeepAnswers)
    app.add_middleware(Pings, fleet=fleet)
    app.add_middleware(Guard)
    app.add_exception_handler(AlreadyAnsweredError, answer_repeat)
    for kind in (CicadaError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _answer_error)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    # These find out for themselves who is calling.
    for module in (sign_in, single_sign_on, operations):
        app.include_router(module.router, include_in_schema=False)
    for module in (
        account,
        api,
        metrics,
        overview,
        pages,
        pipelines,
        calendars,
        one_offs,
        editor,
        confirmations,
        buttons,
        teams,
    ):
        app.include_router(
            module.router,
            dependencies=[Depends(act_once), Depends(signed_in)],
            include_in_schema=module is api,
        )
    return app


def _answer_error(request: Request, error: Exception) -> Response:
    is_for_program = request.url.path.startswith(_FOR_PROGRAMS)
    status, message = _explained(error, API if is_for_program else PageWording(request))
    if is_for_program:
        challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        return JSONResponse({"error": message, **_particulars(error)}, status, challenge)
    refusal = refusal_of(request, error, status)
    if status == 401 and refusal is None:
        wanted = address_of(request)
        is_kept = request.method == "GET" and wanted != "/"
        return RedirectResponse("/sign_in" + f"?{urlencode({'next': wanted})}" * is_kept, 303)
    if status == 401:
        message = "Nothing was done, as your session has ended."
    if refusal and request.url.path == "/edit":
        return editor.page_as_typed(request, refusal, message)
    return page(request, "error", status=status, code=status, message=message, refusal=refusal)


def _particulars(error: Exception) -> dict[str, object]:
    """The field at fault and the remedy, where the error has them."""
    found: dict[str, object] = {}
    if isinstance(error, RequestValidationError):
        # The location also holds where the value came from, and positions in lists and in text.
        if names := [each for each in error.errors()[0]["loc"][1:] if isinstance(each, str)]:
            found["field"] = _sendable(names[0])
    elif isinstance(error, CicadaError) and not isinstance(error, DatabaseError):
        if error.field:
            found["field"] = error.field
        if error.remedy:
            found["remedy"] = remedy_as_json(error.remedy)
    return found


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _explained(error: Exception, wording: Wording) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        is_unknown = error.status_code == 404
        return (
            error.status_code,
            "Nothing is at this address." if is_unknown else f"{error.detail}.",
        )
    if isinstance(error, RequestValidationError):
        # Without the input, which FastAPI would quote and which may be a secret.
        causes = (f"{each['loc'][-1]}: {each['msg']}." for each in error.errors()[:5])
        return 400, _sendable(" ".join(causes))
    assert isinstance(error, CicadaError)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    message = wording.of(for_callers(error).parts)
    # What was markup stays markup.
    return status, type(message)(_sendable(message))
