"""Posts a request to a model server and hands its answer, event by event, to a protocol's reader."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, aclosing

import httpx
from httpx_sse import EventSource
from pydantic_core import PydanticSerializationError, to_json

from bot.core.model import Json, ModelError
from bot.kit.http import is_hang_up, network_errors, open_transport, read_capped
from bot.kit.text import well_formed
from bot.llm.answer import AnswerReader
from bot.llm.catalog import Service
from bot.llm.errors import Rejection, broken_off, failure, is_stale_reasoning, page_summary, rejection

log = logging.getLogger(__name__)

MAX_RESPONSE_BYTES = 64 * 2**20  # a stream spends some 300 bytes on each token
LINGER_SECONDS = 3.0
"""Seconds to wait, once an answer is whole, for its usage and for the stream's end, which frees the connection."""
_MAX_ERROR_BYTES = 2**16
_CONNECT_SECONDS = 15
# The Responses API's codes for a request that would fail again. In a stream they come with no status.
_CONTENT_FAULT = re.compile(
    r'"code": *"(invalid_prompt|invalid_encrypted_content|data_residency_mismatch|\w*(image|_policy)\w*)"'
)


def encode(value: object) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:  # half a surrogate pair
        return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


class Connection:
    def __init__(self, service: Service, path: str, headers: dict[str, str]) -> None:
        self._service = service
        self._url = httpx.URL(service.url(path))
        self._headers = httpx.Headers(
            {
                "Content-Type": "application/json",
                "Accept": "text/event-stream, application/json",
                "Accept-Encoding": "identity",
                "User-Agent": "cardloop",
                **headers,
            }
        )
        self._timeouts = {"connect": _CONNECT_SECONDS, "read": service.preset.max_silence_seconds}
        self._proxy = service.route()
        self._transport: httpx.AsyncBaseTransport | None = None
        self._refused: set[tuple[str, str, str]] = set()

    async def post(self, body: Json, settings: Json, reader: AnswerReader) -> None:
        """Send the body with its settings, and have `reader` read the answer.

        `settings` are the fields that a request can do without. Which of them a model takes changes with every release,
        so one that the server refuses by name is left out from then on.
        """
        model = body["model"]
        settings = {name: value for name, value in settings.items() if (model, name, str(value)) not in self._refused}
        left_out: list[tuple[str, str, str]] = []
        while True:
            try:
                await self._exchange(model, encode(body | settings), reader)
                break
            except _RefusedOutright as refused:
                if not (name := _setting_named(refused.error, settings)):
                    raise refused.error from None
                left_out.append((model, name, str(settings.pop(name))))
        for setting in left_out:  # only now is it certain that they were at fault
            log.warning("%s/%s refuses %s=%s, so requests go without it", self._service.name, *setting)
            self._refused.add(setting)

    async def close(self) -> None:
        if transport := self._transport:
            self._transport = None
            await transport.aclose()

    async def _exchange(self, model: str, content: bytes, reader: AnswerReader) -> None:
        extensions = {"timeout": self._timeouts}
        request = httpx.Request("POST", self._url, headers=self._headers, content=content, extensions=extensions)
        deadline = asyncio.timeout(self._service.timeout)
        try:
            async with deadline, AsyncExitStack() as stack:
                response = await self._send(request, stack)
                stack.push_async_callback(response.aclose)
                await self._read(model, response, reader, deadline)
        except network_errors() as error:
            if not reader.finished:
                raise self._unreachable(error, out_of_time=deadline.expired()) from error
        if not reader.finished:
            raise broken_off(self._service)

    async def _send(self, request: httpx.Request, stack: AsyncExitStack) -> httpx.Response:
        """Send straight through the transport: a client would add only cookies and redirects, which are unwanted."""
        self._transport = self._transport or open_transport(self._url, self._proxy)
        try:
            return await self._transport.handle_async_request(request)
        except network_errors() as error:
            if not is_hang_up(error):
                raise
        # The kept connection was stale, as llama.cpp's is after every stream. The others in the pool may be too.
        fresh = await stack.enter_async_context(open_transport(self._url, self._proxy))
        return await fresh.handle_async_request(request)

    async def _read(
        self, model: str, response: httpx.Response, reader: AnswerReader, deadline: asyncio.Timeout
    ) -> None:
        if response.status_code != 200:
            page = (await read_capped(response.aiter_bytes(), _MAX_ERROR_BYTES))[0].decode(errors="replace")
            raise _RefusedOutright(rejection(self._service, model, response.status_code, page, response.headers))
        response.stream = _Bounded(response.stream, self._service)
        if "text/event-stream" not in response.headers.get("content-type", ""):
            await response.aread()
            self._deliver(model, response.text, reader, whole=True)
            return
        async with aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                was_finished = reader.finished
                if (data := event.data.strip()) == "[DONE]":
                    reader.finished = True
                elif event.event == "error":
                    raise self._error_in_answer(model, data)
                elif data:
                    self._deliver(model, data, reader, whole=False)
                if reader.finished and not was_finished and not deadline.expired():
                    deadline.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)

    def _deliver(self, model: str, data: str, reader: AnswerReader, *, whole: bool) -> None:
        try:
            parsed = json.loads(data)
            if isinstance(parsed, list) or parsed.get("error") or "error" in (parsed.get("object"), parsed.get("type")):
                raise self._error_in_answer(model, data)
            if parsed.get("type") == "response.failed":
                raise self._error_in_answer(model, json.dumps(parsed["response"].get("error") or {}))
            if whole:
                reader.read_whole(parsed)
            else:
                reader.read_event(parsed)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            remedy = f"Check {self._service.endpoint_setting}, which often ends in /v1."
            # Anything but a web page may be part of an answer, which must stay out of the log.
            quote = page_summary(data[:_MAX_ERROR_BYTES]) if data.lstrip().startswith("<") else ""
            raise failure(self._service, "server_error", "sent no model's answer", remedy, quote) from error

    def _error_in_answer(self, model: str, data: str) -> Rejection:
        data = data[:_MAX_ERROR_BYTES]
        return rejection(self._service, model, 400 if _CONTENT_FAULT.search(data) else 200, data, {})

    def _unreachable(self, error: BaseException, *, out_of_time: bool) -> ModelError:
        service, quote = self._service, ""
        if out_of_time:
            cause = f"did not finish within {service.timeout:g} s"
            remedy = "If the model needs longer, raise request_timeout_seconds."
        elif isinstance(error, httpx.ReadTimeout):
            cause = f"sent nothing for {service.preset.max_silence_seconds:g} s"
            remedy = "If this lasts, check its status or configure a fallback."
        else:
            cause = f"cannot be reached at {service.host}" + (" through the proxy" if self._proxy else "")
            remedy = f"Check the network, that the server is up, and {service.endpoint_setting}."
            quote = str(error) or type(error).__name__
        unreachable = failure(service, "connection_timeout", cause, remedy, quote)
        unreachable.hung = out_of_time or isinstance(error, httpx.ReadTimeout)
        return unreachable


class _RefusedOutright(Exception):
    """A refusal that came before anything reached the reader, so the request can be sent again."""

    def __init__(self, error: Rejection) -> None:
        self.error = error


class _Bounded(httpx.AsyncByteStream):
    def __init__(self, stream: object, service: Service) -> None:
        assert isinstance(stream, httpx.AsyncByteStream)
        self._stream, self._service = stream, service

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                cause = f"The provider {self._service.name} sent over {MAX_RESPONSE_BYTES // 2**20} MB in one answer."
                raise ModelError("http_200", f"{cause} Ask for less, or choose another model.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _setting_named(error: Rejection, settings: Collection[str]) -> str | None:
    if error.reason not in ("http_400", "http_422") or is_stale_reasoning(error):
        return None
    # A field may be named by its last word alone: "does not support the effort parameter".
    aliases = {"output_config": "effort", "reasoning_effort": "thinking"}
    return next(
        (name for name in settings if re.search(rf"\b({name}|{aliases.get(name, name)})\b", error.detail)), None
    )
