"""Routes the page's requests to its static files, its questions and its actions."""

import json
from collections.abc import Callable
from functools import partial
from importlib.resources import files

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...store.base.errors import GateError
from ...store.base.records import Actor
from ...store.workspace import Workspace
from .actions import ACTIONS, Action
from .answers import QUESTIONS, Json
from .query import Arguments

_STATUS = {"invalid_arguments": 400, "not_allowed": 403, "not_found": 404, "io_error": 500}
# They are named here, since on Windows the registry may call a script plain text.
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


def build_app(workspace: Callable[[], Workspace], actor: Actor) -> Starlette:
    """Build the application. It checks nobody, so put a `Guard` in front.

    `workspace` raises `not_found` for as long as there is no store.
    """

    def ask(name: str, given: Arguments) -> Json:
        return QUESTIONS[name](workspace(), given)

    def act(name: str, dry_run: bool, given: Arguments) -> Json:
        return ACTIONS[name](Action(workspace(), given, actor, dry_run))

    routes = [_api(name, partial(ask, name), "GET") for name in QUESTIONS]
    for name in ACTIONS:
        routes.append(_api(f"{name}-preview", partial(act, name, True), "GET"))
        routes.append(_api(name, partial(act, name, False), "POST"))
    for file in (files("casgate.server.ui") / "static").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            routes.append(_static(file.name.removesuffix("index.html"), file.read_bytes(), kind))
    return Starlette(routes=routes)


def _api(name: str, answer: Callable[[Arguments], Json], method: str) -> Route:
    def endpoint(request: Request) -> Response:
        try:
            status, data = 200, answer(Arguments(request.query_params))
        except GateError as error:
            status = _STATUS.get(error.code, 409)
            data = error.as_json()
        return Response(json.dumps(data), status, media_type="application/json")

    return Route(f"/api/{name}", endpoint, methods=[method])


def _static(name: str, body: bytes, kind: str) -> Route:
    async def endpoint(_: Request) -> Response:
        return Response(body, media_type=kind)

    return Route(f"/{name}", endpoint)
