"""Routes the page's requests to its static files, its questions and its actions."""

import json
from collections.abc import Callable
from functools import partial
from importlib.resources import files

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...store.base.errors import GateError
from ...store.base.records import Actor
from ...store.workspace import Workspace
from .actions import ACTIONS, Action, Runs
from .answers import QUESTIONS, Json
from .query import Arguments

_MOST_BODY_BYTES = 16 * 1024 * 1024
_STATUS = {"invalid_arguments": 400, "not_allowed": 403, "not_found": 404, "io_error": 500}
# They are named here, since on Windows the registry may call a script plain text.
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


def build_app(workspace: Callable[[], Workspace], actor: Actor, install: str) -> Starlette:
    """Build the application. It checks nobody, so put a `Guard` in front.

    `workspace` raises `not_found` for as long as there is no store. `install` is the command that
    connects an agent to it.
    """
    runs = Runs()

    def ask(name: str, given: Arguments) -> Json:
        return QUESTIONS[name](workspace(), given)

    def act(name: str, dry_run: bool, given: Arguments) -> Json:
        token = None if dry_run else given.text("token")
        with runs.started(given) as run:
            return ACTIONS[name](Action(workspace(), given, actor, token, run))

    routes = [
        *(_api(name, partial(ask, name), "GET") for name in QUESTIONS),
        _api("install", lambda _: {"command": install}, "GET"),
        _api("progress", runs.progress, "GET"),
        _api("cancel", runs.cancel, "POST"),
    ]
    for name in ACTIONS:
        routes.append(_api(f"{name}-preview", partial(act, name, True), "GET", "POST"))
        routes.append(_api(name, partial(act, name, False), "POST"))
    for file in (files("casgate.server.ui") / "static").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            routes.append(_static(file.name.removesuffix("index.html"), file.read_bytes(), kind))
    return Starlette(routes=routes)


def _api(name: str, answer: Callable[[Arguments], Json], *methods: str) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            status, data = 200, await run_in_threadpool(answer, await _arguments(request))
        except GateError as error:
            status = _STATUS.get(error.code, 409)
            data = error.as_json() | {"reason": error.reason}
        return Response(json.dumps(data), status, media_type="application/json")

    return Route(f"/api/{name}", endpoint, methods=list(methods))


async def _arguments(request: Request) -> Arguments:
    """Read the query, and the form in the body, which has room for a person's own texts."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BODY_BYTES:
            raise GateError(
                "too_large", "That is too much text for the page. Edit the file itself."
            )
    return Arguments({**request.query_params, **QueryParams(bytes(body))})


def _static(name: str, body: bytes, kind: str) -> Route:
    async def endpoint(_: Request) -> Response:
        return Response(body, media_type=kind)

    return Route(f"/{name}", endpoint)
