"""Putting the routes together, and turning errors into answers."""

import logging
from asyncio import Semaphore
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from cicada import __version__
from cicada.config import Config
from cicada.core.errors import (
    BadInputError,
    CicadaError,
    DatabaseError,
    DatabaseUnavailableError,
    NotFoundError,
)
from cicada.operations.access.delegated import StaleError
from cicada.operations.access.tokens import NotAllowedError, NotSignedInError
from cicada.store.connection.pool import ConnectionPool
from cicada.web import api, buttons, editor, metrics, overview, pages, sign_in
from cicada.web.access import signed_in
from cicada.web.guard import Guard
from cicada.web.rendering import page
from cicada.web.timeline import Forecaster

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


def create_app(config: Config) -> FastAPI:
    pool = ConnectionPool(config.database)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        yield
        pool.close()

    # FastAPI's own pages for the API would load scripts from another host.
    app = FastAPI(title="Cicada", version=__version__, openapi_url=None, lifespan=lifespan)
    app.state.config = config
    app.state.pool = pool
    app.state.turns = Semaphore(MOST_CONNECTIONS)
    app.state.forecaster = Forecaster(pool)
    app.add_middleware(Guard)
    for kind in (CicadaError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _answer_error)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.include_router(sign_in.router, include_in_schema=False)
    for module in (api, metrics, overview, pages, editor, buttons):
        app.include_router(
            module.router, dependencies=[Depends(signed_in)], include_in_schema=module is api
        )
    return app


def _answer_error(request: Request, error: Exception) -> Response:
    status, message = _explained(error)
    path = request.url.path
    if path.startswith(_FOR_PROGRAMS):
        challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        return JSONResponse({"error": message}, status, challenge)
    if status == 401:
        wanted = f"{request.scope['raw_path'].decode()}?{request.url.query}".removesuffix("?")
        is_kept = request.method == "GET" and wanted != "/"
        return RedirectResponse("/sign_in" + f"?{urlencode({'next': wanted})}" * is_kept, 303)
    return page(request, "error", status=status, code=status, message=message)


def _explained(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        is_unknown = error.status_code == 404
        return (
            error.status_code,
            "Nothing is at this address." if is_unknown else f"{error.detail}.",
        )
    if isinstance(error, RequestValidationError):
        # Without the input, which FastAPI would quote and which may be a secret.
        causes = (f"{each['loc'][-1]}: {each['msg']}." for each in error.errors()[:5])
        return 400, " ".join(causes).encode(errors="replace").decode()
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    if status >= 500:
        # It names hosts and users, and can arise before anybody has signed in.
        logging.getLogger("cicada.web").error("%s", error)
        verb = "is not available" if status == 503 else "refused"
        return status, f"The database {verb}. The web server's log has the cause."
    return status, str(error).encode(errors="replace").decode()
