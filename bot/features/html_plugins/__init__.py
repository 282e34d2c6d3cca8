"""HTML plugins: pages that run in a sandboxed frame of the console, and the drafts of them that the model writes."""

from typing import TYPE_CHECKING

from bot import Config, Feature
from bot.features.plugins import Plugins
from bot.features.workspace import Workspaces

if TYPE_CHECKING:
    from fastapi import APIRouter


class HtmlPlugins(Feature):
    requires = (Plugins, Workspaces)

    def __init__(self, config: Config) -> None:
        super().__init__("html_plugins")

    def routes(self) -> "APIRouter":
        from bot.features.html_plugins.routes import router

        return router
