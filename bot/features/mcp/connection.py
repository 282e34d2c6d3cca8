"""The connection to one MCP server, and its tools and results in the bot's terms. Importing this imports the SDK."""

import asyncio
import hashlib
import json
import logging
import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from fnmatch import fnmatchcase
from typing import TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from bot import Host, Json, Result, Role, Tool, ToolError, ToolSpec
from bot.features.mcp.config import McpServerConfig
from bot.kit.background import Bell, backoff, is_cancelled
from bot.kit.http import proxy_for
from bot.kit.links import given_by, in_arguments
from bot.kit.processes import environment
from bot.kit.secrets import require_secret
from bot.kit.text import clip

log = logging.getLogger(__name__)
# The SDK's records quote the messages that it could not parse. Its faults reach us as errors all the same.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)

CALL_SECONDS = 30
CONNECT_SECONDS = 120  # npx and uvx may first download the server
CHECK_SECONDS = 30
MAX_TOOLS = 100
MAX_DESCRIPTION_LENGTH = 1024


class Connection:
    """One server, which is connected again in the background whenever it goes away."""

    def __init__(self, host: Host, name: str, settings: McpServerConfig) -> None:
        self.tools: Sequence[Tool] = ()
        """The tools last listed. They stay while it is away, so the prompt stays the same; a call then fails."""
        self.problem: str | None = "It has not answered yet."
        self._host, self._name, self._settings = host, name, settings
        self._seconds = settings.timeout or CALL_SECONDS
        self._client: Client | None = None
        self._check_now = Bell(host.clock)
        self._failures = 0
        self._refusal = ""

    async def keep_connected(self) -> None:
        while True:
            with tempfile.TemporaryFile("a+") as stderr:
                try:
                    await self._session(stderr)
                except Exception as error:
                    if is_cancelled():
                        raise asyncio.CancelledError from None  # closing failed, and that hid the cancellation
                    why = f"{self._refusal or _describe(error)} {_last_line(stderr)}".strip()
            if why != self.problem:
                log.warning("The MCP server %s is not connected: %s", self._name, self._refusal or "see /status")
            self.problem, self._failures = why, self._failures + 1
            await self._host.clock.sleep(backoff(self._failures, longest=60))

    async def call(self, name: str, arguments: Json) -> Result:
        if not (client := self._client):
            raise ToolError(f"The MCP server {self._name} is not connected, so nothing was done. Try again later.")
        try:
            async with asyncio.timeout(self._seconds):
                result = await client.call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, TimeoutError):
                self._client, self.problem = None, _describe(error)
            self._check_now.ring()
            why = f"The MCP server {self._name}: {_describe(error)} The outcome is unknown."
            raise ToolError(why, outside=True) from None
        text = as_text(result)
        if result.is_error:
            raise ToolError(text, outside=True)
        return Result(text, outside=True, addresses=await asyncio.to_thread(given_by, text, arguments))

    async def _session(self, stderr: TextIO) -> None:
        """Connect, and list the tools until that fails. Listing is both the health check and how changes are seen."""
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(CONNECT_SECONDS):
                client = await stack.enter_async_context(await self._new_client(stack, stderr))
            try:
                while True:
                    self._check_now.reset()
                    async with asyncio.timeout(self._seconds):
                        self.tools = await self._list(client)
                    self._client, self.problem, self._failures = client, None, 0
                    stderr.truncate(0)
                    await self._check_now.wait(CHECK_SECONDS)
            finally:
                self._client = None

    async def _new_client(self, stack: AsyncExitStack, stderr: TextIO) -> Client:
        settings, self._refusal = self._settings, ""
        if settings.command:
            program = StdioServerParameters(
                command=settings.command,
                args=list(settings.args),
                env=environment(settings),
                cwd=self._host.config.folder,
            )
            return Client(stdio_client(program, stderr), cache=None)
        url, token = settings.url or "", settings.token_env and require_secret(settings.token_env, "the server's token")
        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(self._seconds, read=None),
            transport=httpx2.AsyncHTTPTransport(proxy=proxy_for(url)),
            event_hooks={"response": [self._note_refusal]},
        )
        return Client(streamable_http_client(url, http_client=await stack.enter_async_context(http)), cache=None)

    async def _note_refusal(self, response: httpx2.Response) -> None:
        if response.status_code in (401, 403):
            self._refusal = f"It refused the bot (HTTP {response.status_code}). Check token_env and its token."

    async def _list(self, client: Client) -> list[Tool]:
        page = await client.list_tools()
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        wanted = [tool for tool in listed if any(fnmatchcase(tool.name, pattern) for pattern in self._settings.tools)]
        if not 0 < len(wanted) <= MAX_TOOLS:
            raise ToolError(f"It has {len(listed)} tools and `tools` picks {len(wanted)}. Pick 1 to {MAX_TOOLS}")
        return [as_tool(self._name, tool, Role[self._settings.role.upper()], self.call) for tool in wanted]


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "It did not answer in time."
    if isinstance(error, FileNotFoundError):
        return f"There is no program {error.filename!r}. Install it; its arguments go in args, not in command."
    if isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
        return "It closed the connection."
    return f"{(str(error) or type(error).__name__).rstrip('.')}."


def _last_line(file: TextIO) -> str:
    tail = os.pread(file.fileno(), 300, max(0, os.fstat(file.fileno()).st_size - 300))
    return tail.decode(errors="replace").strip().rpartition("\n")[2]


def as_tool(server: str, remote: types.Tool, role: Role, call: Callable[[str, Json], Awaitable[Result]]) -> Tool:
    description = clip(remote.description or remote.title or remote.name, MAX_DESCRIPTION_LENGTH)
    schema = {"type": "object", "properties": {}} | remote.input_schema
    is_closed_world = remote.annotations and remote.annotations.open_world_hint is False
    return Tool(
        ToolSpec(legal_name(server, remote.name), description, schema),
        lambda _, arguments: call(remote.name, arguments),
        read_only=bool(remote.annotations and remote.annotations.read_only_hint),
        role=role,
        sends=(lambda _, arguments: list(in_arguments(arguments))) if is_closed_world else True,
        service=f"mcp:{server}",
    )


def legal_name(server: str, tool: str) -> str:
    """The tool's name for the model. One that has to be changed ends in a hash, so that two never become one."""
    name = f"mcp__{server}__{tool}"
    legal = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if legal == name and len(name) <= 64:
        return name
    return f"{legal[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def as_text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content)) or "It finished, and returned nothing."


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case _:
            return f"[{block.type} content, which cannot be shown]"
