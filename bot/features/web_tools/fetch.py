"""`web_fetch`: downloads a public page, and gives its text a part at a time."""

import asyncio
import hashlib
import socket
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from bot import Context, Result, ToolError
from bot.features.web_tools import extract
from bot.features.web_tools.config import WebToolsConfig
from bot.kit import charsets, documents, processes
from bot.kit.http import network_errors, proxy_connector
from bot.kit.links import found_in
from bot.kit.networks import Address, permitted_addresses
from bot.kit.text import clip, well_formed

MAX_SECONDS = 30
MAX_BYTES = 3 * 2**20
MAX_EXTRACTED_BYTES = 64 << 20  # links are written out whole, so the text can be longer than the page
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HTML = ("text/html", "application/xhtml+xml")
_UNSPECIFIC = ("application/octet-stream", "application/vnd.ms-excel")  # as servers often call a CSV file
_DOCUMENTS = ("application/pdf", "application/vnd.openxmlformats-officedocument.")
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252"}  # as browsers take these names
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Cardloop)", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}


@dataclass(frozen=True, slots=True)
class Page:
    """A server's answer, with up to `MAX_BYTES` of its body, or more of a document."""

    url: str
    media_type: str
    charset: str | None
    body: bytes
    cut: bool
    """There was more."""

    @property
    def is_document(self) -> bool:
        return _is_document(self.media_type, self.body)


def _is_document(media_type: str, body: bytes | bytearray) -> bool:
    return media_type.startswith(_DOCUMENTS) or documents.is_document(bytes(body[: charsets.SNIFFED_BYTES]))


Documents = documents.Cache[tuple[int, str]]
"""By conversation and URL."""


async def fetch(ctx: Context, cache: Documents, url: str, offset: int, wanted: int | str | None) -> Result:
    key, source, is_cut = (ctx.conversation.id, url), url, False
    document = cache.peek(key) if offset or wanted else None
    if not document:
        try:
            async with asyncio.timeout(MAX_SECONDS):
                page = await download(url, WebToolsConfig.of(ctx.host.config))
                text = "" if page.is_document else await _text_of_page(page)
        except TimeoutError:
            raise ToolError(f"The page was not read within {MAX_SECONDS} seconds. Try another source.") from None
        source, is_cut = page.url, page.cut
        document = await _document(cache, key, page) if page.is_document else None
    heading = ctx.host.prompts.get("web-page.md", url=clip(source, 150))
    if document:
        text, heading = document.text(), "\n".join([heading, *_notes_on(document)])
        try:
            offset = max(offset, len(document.text_before(wanted))) if wanted else offset
        except ToolError as error:
            error.outside = True  # it names the sheets
            raise
    if not text.strip():
        raise ToolError("The page has no readable text. It may need JavaScript or a login. Try another source.")
    if offset >= len(text):
        raise ToolError(f"The page has only {len(text)} characters. Give a smaller offset.")
    end = offset + max(ctx.max_result - len(heading) - 80, 1)  # the rest is for the footer
    if end < len(text):
        footer = f"\n[{len(text)} characters in all; go on with offset {end}]"
    else:
        footer = f"\n[Only the page's first {MAX_BYTES >> 20} MB were read]" if is_cut else ""
    addresses = (url, source, *await asyncio.to_thread(found_in, text[offset:end]))
    return Result(f"{heading}\n{text[offset:end]}{footer}", outside=True, addresses=addresses)


def _notes_on(document: documents.Document) -> Iterator[str]:
    if len(document.pages) > 1:
        yield f"[{document.contents()}. To start at one: web_fetch with page.]"
    if scans := document.scans:
        which = "It is a scan" if len(scans) == len(document.pages) else f"Scanned pages: {len(scans)}"
        yield f"[{which}. The vision tool reads a scan in the workspace, so ask the person to send the file.]"


async def text_of(ctx: Context, cache: Documents, page: Page) -> str:
    if page.is_document:
        return (await _document(cache, (ctx.conversation.id, page.url), page)).text()
    return await _text_of_page(page)


async def _document(cache: Documents, key: tuple[int, str], page: Page) -> documents.Document:
    async def load() -> bytes:
        return page.body

    if page.cut:
        raise ToolError(documents.TOO_LARGE)
    return await cache.get(key, (await asyncio.to_thread(hashlib.sha256, page.body)).digest(), load)


async def _text_of_page(page: Page) -> str:
    kind = page.media_type
    is_text = kind in _HTML or kind.startswith("text/") or kind.endswith(("json", "xml", "yaml", "javascript", "csv"))
    try:
        encoding = page.charset or await asyncio.to_thread(charsets.encoding_of, page.body)
        if not is_text and (kind not in _UNSPECIFIC or charsets.is_binary(page.body, encoding)):
            raise ToolError(
                f"That is a file of type {clip(kind, 80)}. Only HTML, text, PDF and Office files can be read.",
                outside=True,
            )
        text = well_formed(charsets.decode(page.body, _SUPERSETS.get(encoding.lower(), encoding)))
    except (LookupError, ValueError):
        raise ToolError("The page is in an unknown character set. Try another source.") from None
    return await _extract_text(page.url, text) if kind in _HTML else text


async def _extract_text(url: str, html: str) -> str:
    command, output = [sys.executable, "-P", extract.__file__, url], processes.Output(MAX_EXTRACTED_BYTES)
    done = await processes.run(command, seconds=None, stdin=html.encode(), output=output)
    if done.failure:
        raise ToolError("The page's HTML cannot be read. Try another source.")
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
    body, limit = bytearray(), MAX_BYTES
    async for chunk in response.content.iter_chunked(2**16):
        body += chunk
        if _is_document(response.content_type, body):
            limit = documents.MAX_BYTES
            if (response.content_length or 0) > limit:
                raise ToolError(documents.TOO_LARGE)
        if len(body) > limit:
            break
    return Page(str(response.url), response.content_type, response.charset, bytes(body[:limit]), len(body) > limit)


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
