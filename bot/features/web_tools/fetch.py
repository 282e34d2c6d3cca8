"""`web_fetch`: downloads a public page, and gives its text a part at a time."""

import asyncio
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from bot import Context, Result, ToolError
from bot.features.web_tools import extract
from bot.features.web_tools.config import WebToolsConfig
from bot.kit import processes
from bot.kit.http import network_errors, proxy_connector, read_capped
from bot.kit.links import found_in
from bot.kit.networks import Address, permitted_addresses
from bot.kit.text import clip, well_formed

MAX_SECONDS = 30
MAX_BYTES = 3 * 2**20
MAX_EXTRACTED_BYTES = 64 << 20  # links are written out whole, so the text can be longer than the page
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HTML = ("text/html", "application/xhtml+xml")
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Cardloop)", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}


@dataclass(frozen=True, slots=True)
class Page:
    """A server's answer, with up to `MAX_BYTES` of its body."""

    url: str
    media_type: str
    charset: str | None
    body: bytes
    cut: bool
    """There was more than `MAX_BYTES`."""


async def fetch(ctx: Context, url: str, offset: int) -> Result:
    try:
        async with asyncio.timeout(MAX_SECONDS):
            page = await download(url, WebToolsConfig.of(ctx.host.config))
            text = await text_of(page)
    except TimeoutError:
        raise ToolError(f"The page was not read within {MAX_SECONDS} seconds. Try another source.") from None
    if not text.strip():
        raise ToolError("The page has no readable text. It may need JavaScript or a login. Try another source.")
    if offset >= len(text):
        raise ToolError(f"The page has only {len(text)} characters. Give a smaller offset.")
    heading = ctx.host.prompts.get("web-page.md", url=clip(page.url, 150))
    end = offset + max(ctx.max_result - len(heading) - 80, 1)  # the rest is for the footer
    if end < len(text):
        footer = f"\n[{len(text)} characters in all; go on with offset {end}]"
    else:
        footer = f"\n[Only the page's first {MAX_BYTES >> 20} MB were read]" if page.cut else ""
    addresses = (url, page.url, *await asyncio.to_thread(found_in, text[offset:end]))
    return Result(f"{heading}\n{text[offset:end]}{footer}", outside=True, addresses=addresses)


async def text_of(page: Page) -> str:
    if page.media_type in _HTML:
        return await _extract_text(page)
    if not (page.media_type.startswith("text/") or page.media_type.endswith(("json", "xml", "yaml", "javascript"))):
        raise ToolError(
            f"That is a file of type {clip(page.media_type, 80)}. Only HTML and text can be read.", outside=True
        )
    try:
        return well_formed(page.body.decode(page.charset or "utf-8-sig", "replace"))
    except (LookupError, ValueError):
        raise ToolError("The page is in an unknown character set. Try another source.") from None


async def _extract_text(page: Page) -> str:
    command = [sys.executable, "-P", extract.__file__, page.url, page.charset or ""]
    done = await processes.run(command, seconds=None, stdin=page.body, output=processes.Output(MAX_EXTRACTED_BYTES))
    if done.failure:
        raise ToolError("The page's HTML or character set cannot be read. Try another source.")
    return done.stdout.decode()


async def download(address: str, settings: WebToolsConfig) -> Page:
    """Get a URL that a model chose. Each hop is checked, and then connects only to the addresses that were checked."""
    url = None
    for _ in range(1 + MAX_REDIRECTS):
        is_redirected = url is not None
        try:
            answer = await _get(url := _web_url(address.strip(), base=url), settings)
        except ToolError as error:
            error.outside = is_redirected  # it then quotes an address that a server chose
            raise
        if isinstance(answer, Page):
            return answer
        address = answer
    raise ToolError(f"That URL redirects more than {MAX_REDIRECTS} times. Try another source.")


async def _get(url: URL, settings: WebToolsConfig) -> Page | str:
    """The page, or where it redirects to."""
    failures: tuple[type[Exception], ...] = (*network_errors(), ValueError)
    addresses = await permitted_addresses(url.raw_host or "", settings.allow_networks)
    try:
        proxy = settings.proxy
        connector = proxy_connector(proxy) if proxy else aiohttp.TCPConnector(resolver=_PinnedResolver(addresses))
        async with (
            aiohttp.ClientSession(connector=connector, headers=_HEADERS) as session,
            session.get(url, allow_redirects=False) as response,
        ):
            if response.status in _REDIRECTS and "Location" in response.headers:
                return response.headers["Location"]
            return await read_page(response)
    except failures as error:
        raise ToolError(f"Cannot read from {url.host} ({type(error).__name__}). Try another source.") from None


async def read_page(response: aiohttp.ClientResponse) -> Page:
    if not response.ok:
        raise ToolError(f"{response.url.host} answered HTTP {response.status}.")
    # aiohttp decompresses only as much as is read, so this bounds a compressed body too.
    body, cut = await read_capped(response.content.iter_chunked(2**16), MAX_BYTES)
    return Page(str(response.url), response.content_type, response.charset, body, cut)


def _web_url(text: str, base: URL | None = None) -> URL:
    try:
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise ToolError(f"Refused: {clip(text, 200)!r} is not a whole http:// or https:// URL.")


class _PinnedResolver(AbstractResolver):
    """Resolves to the addresses that were checked, since a second look-up could give others."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_UNSPEC) -> list[ResolveResult]:
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        return [
            ResolveResult(hostname=host, host=str(at), port=port, family=families[at.version], proto=0, flags=0)
            for at in self._addresses
        ]

    async def close(self) -> None:
        """Do nothing, since it holds nothing."""
