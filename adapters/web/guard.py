"""Checks the token, and then the body's size, before any route sees a request."""

import re
import secrets
from collections.abc import Sequence

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adapters.web.errors import problem

MAX_BODY_BYTES = 4 * 2**20


class Guard:
    def __init__(self, app: ASGIApp, token: str, public: Sequence[str]) -> None:
        self._app, self._token, self._public = app, token.encode(), public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await self._read(request) if self._admits(request) else _unauthorized()
        except ClientDisconnect:
            return
        if isinstance(body, Response):
            await body(scope, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)

    def _admits(self, request: Request) -> bool:
        if request.method in ("GET", "HEAD") and any(
            re.fullmatch(path, request.scope["path"]) for path in self._public
        ):
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode("latin-1"), self._token)

    async def _read(self, request: Request) -> bytes | Response:
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _too_large()
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                return _too_large()
        return bytes(body)


def _unauthorized() -> Response:
    message = "The token is missing or wrong. Send it as the header `Authorization: Bearer TOKEN`."
    return problem(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


def _too_large() -> Response:
    return problem(413, "too_large", f"A body may have {MAX_BODY_BYTES >> 20} MiB. Send it in parts.")
