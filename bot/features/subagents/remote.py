"""Asks an agent elsewhere, over A2A."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import cast

import httpx
from a2a.client import A2AClientError, Client, ClientConfig, create_client
from a2a.helpers import get_data_parts, new_text_message
from a2a.types import CancelTaskRequest, GetTaskRequest, Part, Role, SendMessageRequest, StreamResponse, Task, TaskState
from a2a.utils.errors import A2AError
from google.protobuf.json_format import ParseError

from bot import Clock, Json, ToolError
from bot.features.subagents.config import Remote
from bot.kit.secrets import read_secret, redact, redact_diagnostic
from bot.kit.text import clip

RETRY_SECONDS = 0.5
POLL_SECONDS = 1
CANCEL_SECONDS = 2
MAX_BYTES = 8 << 20
MAX_REPLY = 100_000
_UNDER_WAY = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)


async def ask(clock: Clock, remote: Remote, text: str, external_context: list[Json], state: Json) -> tuple[str, Json]:
    """Send one message. Returns the reply, and the `state` with which a follow-up goes on in the same context."""
    message = new_text_message(redact(text), role=Role.ROLE_USER, **state)
    if external_context:
        message.metadata.update({"external_context": external_context})
    exchange = _Exchange(clock, remote)
    work = asyncio.create_task(exchange.run(SendMessageRequest(message=message)))
    try:
        if not await clock.wait(work, remote.timeout):
            raise ToolError(f"The remote agent did not finish within {remote.timeout:g} seconds (remote.timeout).")
        work.result()
    except (A2AError, ParseError, ValueError) as error:
        why = clip(redact_diagnostic(str(error)), 300)
        raise ToolError(
            f"The remote agent could not be asked: {why}. Check its remote.url and token_env.", outside=True
        ) from None
    finally:
        work.cancel()
        await asyncio.wait([work])
    return exchange.outcome()


class _Exchange:
    def __init__(self, clock: Clock, remote: Remote) -> None:
        self._clock, self._remote = clock, remote
        self._task, self._heard = Task(), False
        self._artifacts: dict[str, str] = {}

    async def run(self, request: SendMessageRequest) -> None:
        headers = {"Accept-Encoding": "identity"}  # so that the bytes counted are the bytes held
        if self._remote.token_env:
            headers["Authorization"] = f"Bearer {read_secret(self._remote.token_env)}"
        async with httpx.AsyncClient(headers=headers, timeout=httpx.Timeout(None, connect=10)) as http:
            http.event_hooks = {"request": [self._keep_to_origin], "response": [_limit_size]}
            try:
                await self._send(http, request)
            except A2AClientError:
                if self._heard:
                    raise
                await self._clock.sleep(RETRY_SECONDS)
                await self._send(http, request)

    def outcome(self) -> tuple[str, Json]:
        task, state = self._task, self._task.status.state
        said, follow_up = _text(task.status.message.parts), {"context_id": task.context_id}
        if state == TaskState.TASK_STATE_INPUT_REQUIRED:
            return clip(f"It needs more input: {said}", MAX_REPLY), follow_up | {"task_id": task.id}
        if state != TaskState.TASK_STATE_COMPLETED:
            name = TaskState.Name(state).removeprefix("TASK_STATE_").lower()
            raise ToolError(
                f"The remote agent's task ended as {name}. Its words (data): {clip(said, 500) or 'none'}", outside=True
            )
        return clip("\n\n".join(self._artifacts.values()) or said, MAX_REPLY), follow_up

    async def _send(self, http: httpx.AsyncClient, request: SendMessageRequest) -> None:
        config = ClientConfig(httpx_client=http, polling=True, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
        client = await create_client(self._remote.url, config)
        try:
            async for response in client.send_message(request):
                self._take(response)
            while self._task.status.state in _UNDER_WAY:  # it does not stream, or its stream ended early
                await self._clock.sleep(POLL_SECONDS)
                self._take(StreamResponse(task=await client.get_task(GetTaskRequest(id=self._task.id))))
        finally:
            await self._cancel_if_under_way(client)

    async def _cancel_if_under_way(self, client: Client) -> None:
        if self._task.status.state in _UNDER_WAY:
            with suppress(A2AError, ToolError, TimeoutError):
                await asyncio.wait_for(client.cancel_task(CancelTaskRequest(id=self._task.id)), CANCEL_SECONDS)

    def _take(self, response: StreamResponse) -> None:
        self._heard = True
        match response.WhichOneof("payload"):
            case "message":
                self._task.context_id = response.message.context_id
                self._task.status.state = TaskState.TASK_STATE_COMPLETED
                self._task.status.message.CopyFrom(response.message)
            case "task":
                self._task = response.task
                self._artifacts = {each.artifact_id: _text(each.parts) for each in response.task.artifacts}
            case "status_update":
                self._task.id, self._task.context_id = response.status_update.task_id, response.status_update.context_id
                self._task.status.CopyFrom(response.status_update.status)
            case "artifact_update":
                artifact = response.artifact_update.artifact
                before = self._artifacts.get(artifact.artifact_id, "") if response.artifact_update.append else ""
                self._artifacts[artifact.artifact_id] = before + _text(artifact.parts)

    async def _keep_to_origin(self, request: httpx.Request) -> None:
        """Refuse a request to another server. The card must not lead the token or the chat's words elsewhere."""
        configured = httpx.URL(self._remote.url)
        if (request.url.scheme, request.url.netloc) != (configured.scheme, configured.netloc):
            named = clip(f"{request.url.scheme}://{request.url.netloc.decode()}", 100)
            raise ToolError(
                f"The remote agent's card names another server, {named}. Correct the card or remote.url.", outside=True
            )


async def _limit_size(response: httpx.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise ToolError("The remote agent compressed its reply although it was asked not to. Correct its server.")
    response.stream = _Limited(cast(httpx.AsyncByteStream, response.stream))


class _Limited(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_BYTES:
                raise ToolError(f"The remote agent sent more than {MAX_BYTES >> 20} MB. Ask it for less.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _text(parts: Iterable[Part]) -> str:
    def one(part: Part) -> str:
        if part.HasField("text"):
            return part.text
        if part.HasField("data"):
            return "\n" + json.dumps(get_data_parts([part])[0], ensure_ascii=False)
        return f"\n[a file, not fetched: {part.url or part.filename}]"

    return "".join(map(one, parts))
