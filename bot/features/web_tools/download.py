"""Gets a URL that a model chose. Each hop is checked, and then connects only to the addresses that were checked."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp_socks import ProxyConnector
from yarl import URL

from bot import ToolError
from bot.features.web_tools.config import WebToolsConfig
from bot.kit.http import network_errors
from bot.kit.networks import Address, permitted_addresses
from bot.kit.text import clip

MAX_BYTES = 3 * 2**20
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Cardloop)", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}


@dataclass(frozen=True, slots=True)
class Page:
    url: str
    media_type: str
    charset: str | None
    body: bytes
    cut: bool
    """There was more than `MAX_BYTES`."""


async def download(address: str, settings: WebToolsConfig) -> Page:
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
        async with (
            aiohttp.ClientSession(connector=_connector(addresses, settings.proxy), headers=_HEADERS) as session,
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
    body = bytearray()
    # aiohttp decompresses only as much as is read, so this bounds a compressed body too.
    while len(body) <= MAX_BYTES and (chunk := await response.content.read(2**16)):
        body += chunk
    cut = len(body) > MAX_BYTES
    return Page(str(response.url), response.content_type, response.charset, bytes(body[:MAX_BYTES]), cut)


def _web_url(text: str, base: URL | None = None) -> URL:
    try:
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise ToolError(f"Refused: {clip(text, 200)!r} is not a whole http:// or https:// URL.")


def _connector(addresses: Sequence[Address], proxy: str | None) -> aiohttp.BaseConnector:
    if proxy:
        return ProxyConnector.from_url(proxy.replace("socks5h:", "socks5:", 1), rdns=True)
    return aiohttp.TCPConnector(resolver=_Pinned(addresses))


class _Pinned(AbstractResolver):
    """A second look-up could give another answer than the one that was checked."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_UNSPEC) -> list[ResolveResult]:
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        return [
            ResolveResult(hostname=host, host=str(at), port=port, family=families[at.version], proto=0, flags=0)
            for at in self._addresses
        ]

    async def close(self) -> None:
        """It holds nothing."""
