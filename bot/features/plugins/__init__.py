"""Plugins: a manifest and a script in any language make a tool."""

import asyncio
import logging
import shutil
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import PurePath

from bot import Config, Context, Feature, Finding, Host, Json, Result, Role, Tool, ToolError, ToolSpec, Words
from bot.features.plugins.calling import call, scratch_folder, validate_arguments
from bot.features.plugins.discovery import BUNDLED, Plugin, PluginsConfig, scan
from bot.features.plugins.resident import KIND, Residents
from bot.features.tasks import Tasks
from bot.features.workspace import WorkspaceConfig, Workspaces
from bot.kit.background import every
from bot.kit.links import given_by, in_arguments
from bot.kit.processes import Output

__all__ = ["BUNDLED", "Plugins"]


log = logging.getLogger(__name__)

REFRESH_SECONDS = 3
MAX_CONCURRENT_CALLS = 8
_PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
BROKEN = Words("⚠️ The plugin {name} did not load.", "⚠️ 插件 {name} 未能加载。")


class Plugins(Feature):
    """Offers each plugin as a tool, and notices when one is added, changed or removed."""

    config_sections = (PluginsConfig,)
    requires = (Tasks, Workspaces)

    def __init__(self, config: Config) -> None:
        super().__init__("plugins")
        self._plugins: dict[str, Plugin] = {}
        self._problems: dict[str, str] = {}
        self._residents = Residents(lambda name: self._plugins.get(name))
        self._slots = asyncio.Semaphore(MAX_CONCURRENT_CALLS)

    async def start(self, host: Host) -> None:
        host.feature(Tasks).manager.register(KIND, self._residents)
        await asyncio.to_thread(shutil.rmtree, scratch_folder(host.config), ignore_errors=True)
        await self._refresh(host)

    async def serve(self, host: Host) -> None:
        await every(host.clock, REFRESH_SECONDS, partial(self._refresh, host))

    async def stop(self, host: Host) -> None:
        await self._residents.close()

    async def needed_tools(self, ctx: Context) -> Collection[str]:
        """Offer the bundled plugins when a message brings a picture as a file, since they work on those."""
        files = [file for item in ctx.inputs for file in item.attachments if file.kind == "file"]
        if any(PurePath(file.name).suffix.lower() in _PICTURES for file in files):
            return [name for name, plugin in self._plugins.items() if plugin.bundled]
        return ()

    async def status(self, ctx: Context) -> Sequence[str]:
        return ctx.problem_lines(BROKEN, self._problems)

    def check(self, config: Config) -> Iterable[Finding]:
        plugins, problems = scan(config, set())
        yield from (
            Finding("tools", "FAIL", f"The plugin {name} does not load. {why}") for name, why in problems.items()
        )
        yield Finding("plugins", "ok", f"{len(plugins)} ready.")

    def tool_names(self, config: Config) -> Iterable[str]:
        return scan(config, set())[0]

    async def _refresh(self, host: Host) -> None:
        taken = {tool.name for feature in host.features if feature is not self for tool in feature.tools}
        self._plugins, problems = await asyncio.to_thread(scan, host.config, taken)
        for name, why in problems.items() - self._problems.items():
            log.warning("The plugin %s did not load. %s", name, why)
        self._problems = problems
        has_files = WorkspaceConfig.of(host.config.entry_agent).enabled
        self.tools = [self._tool(plugin) for plugin in self._plugins.values() if has_files or not plugin.bundled]

    def _tool(self, plugin: Plugin) -> Tool:
        manifest, resident = plugin.manifest, plugin.manifest.lifetime == "resident"
        return Tool(
            ToolSpec(manifest.name, manifest.description, {"type": "object", "properties": {}} | manifest.parameters),
            partial(self._launch if resident else self._call, plugin),
            partial(validate_arguments, manifest),
            read_only=manifest.read_only,
            role=Role[plugin.settings.role.upper()],
            resumable=resident,
            on_demand=plugin.bundled,
            sends=lambda _, arguments: list(in_arguments(arguments)),
        )

    async def _call(self, plugin: Plugin, ctx: Context, arguments: Json) -> Result:
        outside = any(in_arguments(arguments))  # a plugin that is given an address is taken to read it
        try:
            async with self._slots:
                text = await call(ctx, plugin, arguments, Output())
        except ToolError as error:
            error.outside = outside
            raise
        return Result(text, outside=outside, addresses=given_by(text, arguments) if outside else ())

    async def _launch(self, plugin: Plugin, ctx: Context, arguments: Json) -> str | Result:
        name, manager = plugin.manifest.name, ctx.host.feature(Tasks).manager
        return await manager.run(ctx, KIND, name, {"arguments": arguments}, key=name, wait=False)
