"""The tools of the MCP servers that the owner has configured."""

import asyncio
import shutil
from collections.abc import Iterable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bot import Config, ConfigError, Context, Feature, Finding, Host, Tool, Words
from bot.features.mcp.config import McpConfig
from bot.kit.extras import install_command
from bot.kit.secrets import unset_secret

if TYPE_CHECKING:
    from bot.features.mcp.connection import Connection

NOT_CONNECTED = Words("⚠️ The MCP server {name} is not connected.", "⚠️ MCP 服务器 {name} 未连接。")


class Mcp(Feature):
    """Keeps a connection to each server, and offers its tools."""

    config_sections = (McpConfig,)

    def __init__(self, config: Config) -> None:
        super().__init__("mcp")
        if McpConfig.of(config).mcp and not find_spec("mcp"):
            raise ConfigError(
                f"MCP servers need the `mcp` extra, which is not installed. Run: {install_command('mcp')}"
            )
        self._connections: dict[str, Connection] = {}

    async def serve(self, host: Host) -> None:
        if not (servers := McpConfig.of(host.config).mcp):
            return
        # The SDK takes about a second to import, which no turn should wait for.
        module = await asyncio.to_thread(import_module, f"{__name__}.connection")
        self._connections = {name: module.Connection(host, name, server) for name, server in servers.items()}
        async with asyncio.TaskGroup() as group:
            for connection in self._connections.values():
                group.create_task(connection.keep_connected())

    def offer(self, ctx: Context) -> Sequence[Tool]:
        return [tool for connection in self._connections.values() for tool in connection.tools]

    async def status(self, ctx: Context) -> Sequence[str]:
        servers = McpConfig.of(ctx.host.config).mcp
        starting = {name: "It is being started." for name in servers if name not in self._connections}
        problems = {name: each.problem for name, each in self._connections.items() if each.problem}
        return ctx.problem_lines(NOT_CONNECTED, starting | problems)

    def check(self, config: Config) -> Iterable[Finding]:
        for name, server in McpConfig.of(config).mcp.items():
            if why := unset_secret(server.token_env, config.folder):
                yield Finding("keys", "FAIL", why)
            if (command := server.command) and not shutil.which(config.folder / command if "/" in command else command):
                remedy = "Install it, or give its path."
                yield Finding("keys", "FAIL", f"mcp.{name}.command: there is no program {command!r}. {remedy}")

    def tool_names(self, config: Config) -> Iterable[str]:
        return ["mcp*"] if McpConfig.of(config).mcp else []
