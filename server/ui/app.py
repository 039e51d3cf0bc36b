"""Routes the page's requests to its static files and to `answers`."""

import json
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...store.base.errors import GateError
from ...store.base.records import Actor
from ...store.workspace import PERIODS, Workspace
from . import answers

_MOST_LISTED = 5000
_LARGEST = 10**15
_STATUS = {"invalid_arguments": 400, "not_allowed": 403, "not_found": 404, "io_error": 500}
# Named here, since on Windows the registry may call a script plain text.
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


def build_app(workspace: Workspace, actor: Actor) -> Starlette:
    """Build the application. It checks nobody, so put a `Guard` in front."""

    def overview(query: QueryParams) -> answers.Json:
        by = query.get("by")
        return answers.overview(workspace, _limit(query), by if by in PERIODS else None)

    def undo(query: QueryParams, *, dry_run: bool) -> answers.Json:
        commit = _number(query, "commit")
        signed = replace(actor, note=f"undo commit {commit}")
        return answers.undo(workspace, commit, signed, dry_run=dry_run)

    questions: dict[str, Callable[[QueryParams], answers.Json]] = {
        "overview": overview,
        "files": lambda q: answers.find_files(workspace, q.get("text", "")),
        "history": lambda q: answers.file_history(workspace, q.get("path", ""), _limit(q)),
        "diff": lambda q: answers.version_diff(workspace, q.get("path", ""), _number(q, "number")),
        "commit": lambda q: answers.commit(workspace, _number(q, "commit")),
        "draft": lambda q: answers.draft(workspace, q.get("draft", ""), actor),
        "undo-preview": lambda q: undo(q, dry_run=True),
    }
    routes = [_api(name, answer, "GET") for name, answer in questions.items()]
    routes.append(_api("undo", lambda query: undo(query, dry_run=False), "POST"))
    for file in (files("casgate.server.ui") / "static").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            routes.append(_static(file.name.removesuffix("index.html"), file.read_bytes(), kind))
    return Starlette(routes=routes)


def _api(name: str, answer: Callable[[QueryParams], answers.Json], method: str) -> Route:
    def endpoint(request: Request) -> Response:
        try:
            status, data = 200, answer(request.query_params)
        except GateError as error:
            status = _STATUS.get(error.code, 409)
            data = error.as_json()
        return Response(json.dumps(data), status, media_type="application/json")

    return Route(f"/api/{name}", endpoint, methods=[method])


def _static(name: str, body: bytes, kind: str) -> Route:
    async def endpoint(_: Request) -> Response:
        return Response(body, media_type=kind)

    return Route(f"/{name}", endpoint)


def _number(query: QueryParams, name: str) -> int:
    word = query.get(name, "")
    if not (word.isascii() and word.isdigit() and len(word) < 20 and 0 < int(word) < _LARGEST):
        raise GateError("invalid_arguments", f"`{name}` takes a whole number from 1.")
    return int(word)


def _limit(query: QueryParams) -> int:
    return min(_number(query, "limit"), _MOST_LISTED) if "limit" in query else 50
