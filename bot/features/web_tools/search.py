"""`web_search`: titles, links and snippets, from a SearXNG server or through ddgs."""

import asyncio
import json
import logging
from typing import NamedTuple

import aiohttp

from bot import Context, Result, Service, ToolError
from bot.features.web_tools.config import WebToolsConfig
from bot.features.web_tools.fetch import read_page
from bot.kit.http import network_errors
from bot.kit.text import clip, well_formed

MAX_RESULTS = 6
MAX_SECONDS = 30
ADVICE = "If you know the answer yourself, give it now and say that you could not check it. If not, try other words."


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


async def search(ctx: Context, query: str) -> Result:
    settings = WebToolsConfig.of(ctx.host.config)
    try:
        async with asyncio.timeout(MAX_SECONDS):
            if settings.searxng:
                hits = await _ask_searxng(settings.searxng, query)
            else:
                hits = await asyncio.to_thread(_ask_ddgs, query, settings.proxy)
    except TimeoutError:
        raise ToolError(f"The search gave no answer within {MAX_SECONDS} seconds. {ADVICE}") from None
    if not hits:
        return Result("No results. Try other words.")
    entries = [f"{_line(hit.title, 120)}\n{_line(hit.url, 500)}\n{_line(hit.snippet, 300)}" for hit in hits]
    text = "\n\n".join([ctx.host.prompts.get("web-results.md"), *entries])
    # Not those in titles and snippets, where an engine may repeat the model's own query.
    return Result(text, outside=True, addresses=tuple(_line(hit.url, 500) for hit in hits))


async def _ask_searxng(endpoint: str, query: str) -> list[Hit]:
    """Search with SearXNG. The owner chose this server, so it may be at any address."""
    url, parameters = Service("searxng", endpoint).url("/search"), {"q": query, "format": "json"}
    failures: tuple[type[Exception], ...] = (*network_errors(), ToolError, ValueError, LookupError, TypeError)
    try:
        async with (
            aiohttp.ClientSession() as session,
            session.get(url, params=parameters, allow_redirects=False) as response,
        ):
            results = json.loads((await read_page(response)).body)["results"][:MAX_RESULTS]
        return [Hit(found["title"], found["url"], found.get("content") or "") for found in results]
    except failures as error:
        cause = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}."
        raise ToolError(
            f"The search failed: {cause} The owner should check web.searxng, and that its search.formats has json."
        ) from None


def _ask_ddgs(query: str, proxy: str | None) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    for library in "ddgs", "primp", "httpx":  # they log each URL, and so the query
        logging.getLogger(library).setLevel(logging.WARNING)
    try:
        results = DDGS(proxy=proxy).text(query, max_results=MAX_RESULTS)
    except DDGSException:  # its one way of saying both
        raise ToolError(f"Nothing was found, or no search engine answered. {ADVICE}") from None
    return [Hit(found["title"], found["href"], found["body"]) for found in results]


def _line(text: object, length: int) -> str:
    return well_formed(clip(" ".join(str(text).split()), length))
