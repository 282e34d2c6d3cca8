"""Searching the web and reading its pages."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from bot import Config, ConfigError, Context, Erasure, Feature, Host, Result, Role, Tool, tool
from bot.features.web_tools.config import WebToolsConfig
from bot.kit import documents

if TYPE_CHECKING:
    from bot.features.web_tools.fetch import Page

MAX_CONCURRENT_CALLS = 4  # each holds a thread or a process


class WebTools(Feature):
    """Offers `web_search` and `web_fetch`, each if it is switched on."""

    config_sections = (WebToolsConfig,)

    def __init__(self, config: Config) -> None:
        settings = WebToolsConfig.of(config)
        if settings.proxy and not settings.proxy.startswith(("http://", "socks5://", "socks5h://")):
            raise ConfigError("web.proxy is not a proxy's URL. Write http://HOST:PORT or socks5://HOST:PORT.")
        role = Role.GUEST if settings.guests else Role.MEMBER
        examples = [("search for cheap flights", {"query": "cheap flights"})]
        search = tool(self.web_search, read_only=True, role=role, examples=examples)
        fetch = tool(
            self.web_fetch, read_only=True, role=role, advanced=("page",), sends=lambda _, arguments: [arguments["url"]]
        )
        super().__init__("web_tools", tools=[search, fetch])
        self._slots = asyncio.Semaphore(MAX_CONCURRENT_CALLS)
        self._documents = documents.Cache[tuple[int, str]]()
        self._usable = []
        if settings.search:
            self._usable.append(search)
        if settings.fetch:
            self._usable.append(fetch)

    async def stop(self, host: Host) -> None:
        await self._documents.drop(lambda _: True)

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        await self._documents.drop(lambda key: key[0] == erasure.conversation.id)

    def offer(self, ctx: Context) -> Sequence[Tool]:
        return self._usable

    async def download(self, ctx: Context, url: str) -> "Page":
        """For other features: a URL's bytes and type, under `web_fetch`'s guards. The caller limits the time."""
        from bot.features.web_tools.fetch import download

        return await download(url, WebToolsConfig.of(ctx.host.config))

    async def text_of(self, ctx: Context, page: "Page") -> str:
        """The text that `web_fetch` would give for a downloaded page. The caller limits the time."""
        from bot.features.web_tools.fetch import text_of

        return await text_of(ctx, self._documents, page)

    async def web_search(
        self, ctx: Context, query: Annotated[str, Field(min_length=1, max_length=400), "The words to search for"]
    ) -> Result:
        """Search the web for news, prices and other things that change. It is not for common knowledge."""
        from bot.features.web_tools.search import search

        async with self._slots:
            return await search(ctx, query)

    async def web_fetch(
        self,
        ctx: Context,
        url: Annotated[str, Field(max_length=4000), "Its whole address"],
        offset: Annotated[int, Field(ge=0), "Where to read on in a long page"] = 0,
        page: Annotated[int | str | None, "The page, slide or sheet of a document to start at"] = None,
    ) -> Result:
        """Read a public web page or document."""
        from bot.features.web_tools.fetch import fetch

        async with self._slots:
            return await fetch(ctx, self._documents, url, offset, page)
