"""Checks the token, and then the body's size, before any route sees a request."""

import secrets
from collections.abc import Sequence

from fastapi import Request, Response
from fastapi.routing import RouteContext
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adapters.web.errors import problem
from bot import Json
from bot.kit.http import read_capped
from bot.kit.web import OPEN

MAX_BODY_BYTES = 4 * 2**20


class Guard:
    """Middleware that refuses a request without the token, unless it reads a route that is marked `OPEN`."""

    def __init__(self, app: ASGIApp, token: str, routes: Sequence[RouteContext]) -> None:
        self._app, self._token, self._routes = app, token.encode(), routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            is_admitted = self._has_token(request) or self._is_open(request)
            body = await _read(request, self._max_bytes(request)) if is_admitted else _unauthorized()
        except ClientDisconnect:
            return
        if isinstance(body, Response):
            await body(scope, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode("latin-1"), self._token)

    def _is_open(self, request: Request) -> bool:
        return request.method in ("GET", "HEAD") and self._marks(request).get("security") == OPEN["security"]

    def _max_bytes(self, request: Request) -> int:
        return int(self._marks(request).get("x-max-bytes", MAX_BODY_BYTES))

    def _marks(self, request: Request) -> Json:
        """The marks of the route that would answer. A later one that also fits the path does not count."""
        route = next((each for each in self._routes if answers(each, request.method, request.scope["path"])), None)
        return getattr(route, "openapi_extra", None) or {}  # only FastAPI's own kind of route has it


def answers(route: RouteContext, method: str, path: str) -> bool:
    """Whether a request fits the route. One that names no methods, such as a mount, takes them all."""
    return method in (route.methods or [method]) and bool(route.path_regex.match(path))


async def _read(request: Request, limit: int) -> bytes | Response:
    if int(request.headers.get("content-length", 0)) > limit:
        return _too_large(limit)
    body, is_cut = await read_capped(request.stream(), limit)
    return _too_large(limit) if is_cut else body


def _unauthorized() -> Response:
    message = "The token is missing or wrong. Send it as the header `Authorization: Bearer TOKEN`."
    return problem(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


def _too_large(limit: int) -> Response:
    return problem(413, "too_large", f"A body may have {limit >> 20} MiB. Send it in parts.")
