"""The tools of the MCP servers that the owner has configured."""

import asyncio
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.extras import install_command
from bot.core.feature import Feature
from bot.core.host import Context, Host
from bot.core.tool import Tool
from bot.core.words import Words
from bot.features.plugins.problems import status_lines

if TYPE_CHECKING:
    from bot.features.mcp.connection import Connection

AWAY = Words("⚠️ The MCP server {name} is not connected.", "⚠️ MCP 服务器 {name} 未连接。")


class Servers(Feature):
    def __init__(self) -> None:
        super().__init__("mcp")
        self._connections: dict[str, Connection] = {}

    async def serve(self, host: Host) -> None:
        # The SDK takes about a second to import, which no turn should wait for.
        module = await asyncio.to_thread(import_module, f"{__name__}.connection")
        self._connections = {name: module.Connection(host, name, each) for name, each in host.config.mcp.items()}
        async with asyncio.TaskGroup() as group:
            for connection in self._connections.values():
                group.create_task(connection.keep())

    def offer(self, ctx: Context) -> Sequence[Tool]:
        return [tool for connection in self._connections.values() for tool in connection.tools]

    async def status(self, ctx: Context) -> Sequence[str]:
        problems = {name: each.problem for name, each in self._connections.items() if each.problem}
        starting = {name: "It is being started." for name in ctx.host.config.mcp if name not in self._connections}
        return status_lines(ctx, AWAY, starting | problems)


def create(config: Config) -> Feature:
    if not config.mcp:
        return Feature("mcp")
    if not find_spec("mcp"):
        raise ConfigError(f"MCP servers need the `mcp` extra, which is not installed. Run: {install_command('mcp')}")
    return Servers()
