"""The only routes that need no token."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from cicada.operations.access import tokens
from cicada.store.schema import check_schema
from cicada.web.access import SESSION_COOKIE, Connection, Form
from cicada.web.rendering import page

router = APIRouter()


@router.api_route("/healthz", methods=["GET", "HEAD"])
def health(database: Connection) -> dict[str, str]:
    check_schema(database)
    return {"status": "ok"}


@router.get("/sign_in")
def sign_in_page(request: Request) -> Response:
    return page(request, "sign_in", destination=request.query_params.get("next", "/"))


@router.post("/sign_in")
def sign_in(request: Request, database: Connection, form: Form) -> Response:
    # Only a path of this site: to a browser, // and /\ begin another host's address.
    destination = form["next"] if re.fullmatch(r"/(?![/\\])[!-~]*", form.get("next", "")) else "/"
    try:
        session = tokens.open_session(database, form.get("token", ""))
    except tokens.NotSignedInError as error:
        return page(request, "sign_in", status=401, destination=destination, error=error)
    response = RedirectResponse(destination, 303)
    response.set_cookie(
        SESSION_COOKIE,
        session,
        max_age=int(tokens.SESSION_LIFETIME.total_seconds()),
        httponly=True,
        # Not strict, or the link in an alert would always lead to signing in.
        samesite="lax",
        secure=request.url.scheme == "https"
        or request.headers.get("origin", "").startswith("https:"),
    )
    return response
