"""Requests to the homeserver. None is retried here, because each caller knows what a repeat would cost."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import quote

from aiohttp import ClientResponse, ClientSession, ClientTimeout, DummyCookieJar, TCPConnector

from adapters.matrix.config import MatrixConfig
from bot import Json
from bot.kit.adapters import failure_name
from bot.kit.http import network_errors, proxy_connector, proxy_for
from bot.kit.text import first_line

T = TypeVar("T")

REQUEST_SECONDS = 30
MAX_PAUSE_SECONDS = 3600


class MatrixError(Exception):
    """A request that failed. Its `status` is 0 if no answer came."""

    def __init__(self, why: str, status: int = 0, body: Json | None = None, after: float | None = None) -> None:
        super().__init__(why)
        self.status, self.body, self.after = status, body or {}, after
        self.code = text_at(body, "errcode")

    @property
    def is_refusal(self) -> bool:
        """Whether the homeserver itself has refused this very request, so that asking again would not help."""
        return 400 <= self.status < 500 and self.status not in (401, 408, 429) and bool(self.code)

    def explained(self) -> str:
        if self.status == 429:
            pause = f" of {self.after:.0f} s" if self.after else ""
            return f"The homeserver's rate limit asks for a pause{pause}. If that is frequent, have its admin raise it."
        if self.status == 401:
            return f"The homeserver no longer accepts the bot's access token ({self})."
        return f"Cannot reach the homeserver ({self}). If this lasts, check that it is running, and its address."


def _at(value: object, keys: tuple[str, ...]) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


# A member of a room can put any JSON in an event, so these give an empty value for one of the wrong type.
def object_at(value: object, *keys: str) -> Json:
    return found if isinstance(found := _at(value, keys), dict) else {}


def list_at(value: object, *keys: str) -> list[Any]:
    return found if isinstance(found := _at(value, keys), list) else []


def text_at(value: object, *keys: str) -> str:
    return found if isinstance(found := _at(value, keys), str) else ""


def number_at(value: object, *keys: str) -> int | None:
    return found if type(found := _at(value, keys)) is int else None


def path(*steps: str, under: str = "client/v3") -> str:
    return "/".join(["/_matrix", under, *(quote(step, safe="") for step in steps)])


class Api:
    def __init__(self, config: MatrixConfig) -> None:
        self.config, self.token = config, ""
        self._session: ClientSession | None = None

    async def __call__(
        self, method: str, where: str, body: Json | None = None, *, seconds: float = REQUEST_SECONDS, **query: str | int
    ) -> Json:
        async with self.request(method, where, seconds, json=body, params=query) as response:
            return await self.answer(response, dict)

    async def find(self, where: str, **query: str | int) -> Json | None:
        """Get something that may not exist, or that the bot may not see."""
        try:
            return await self("GET", where, None, seconds=REQUEST_SECONDS, **query)
        except MatrixError as error:
            if not error.is_refusal:
                raise
            return None

    @asynccontextmanager
    async def request(self, method: str, where: str, seconds: float, **options: Any) -> AsyncIterator[ClientResponse]:
        """Make a request. A failure, now or while its body is read, raises `MatrixError`."""
        if not self._session:
            proxy = self.config.proxy or proxy_for(self.config.homeserver)
            connector = proxy_connector(proxy) if proxy else TCPConnector(limit=0)
            self._session = ClientSession(connector=connector, cookie_jar=DummyCookieJar())
        headers = options.pop("headers", {}) | ({"Authorization": f"Bearer {self.token}"} if self.token else {})
        # Files may be served from elsewhere, and aiohttp drops the token on the way. A login's body must not travel.
        options |= {"headers": headers, "timeout": ClientTimeout(seconds), "allow_redirects": method == "GET"}
        try:
            async with self._session.request(method, self.config.homeserver + where, **options) as response:
                if response.status != 200:
                    raise await _failure(response)
                yield response
        except network_errors() as error:
            raise MatrixError(failure_name(error)) from None

    async def answer(self, response: ClientResponse, kind: type[T]) -> T:
        if not isinstance(body := await _json(response), kind):
            raise MatrixError("what answers there is no Matrix server")
        return body

    async def close(self) -> None:
        if self._session:
            await self._session.close()


async def _json(response: ClientResponse) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(await response.read())
    return None


async def _failure(response: ClientResponse) -> MatrixError:
    body, header = object_at(await _json(response)), response.headers.get("Retry-After", "")
    after = (number_at(body, "retry_after_ms") or 0) / 1000 or (int(header[:9]) if header.isdecimal() else 0)
    said = first_line(text_at(body, "error"), 200)
    why = f"HTTP {response.status}: {said}" if said else f"HTTP {response.status}"
    return MatrixError(why, response.status, body, min(after, MAX_PAUSE_SECONDS) if after > 0 else None)
