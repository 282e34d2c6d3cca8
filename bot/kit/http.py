"""HTTP clients, their proxies, and downloads with a limit. The libraries are imported on first use."""

from collections.abc import AsyncIterable
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

if TYPE_CHECKING:
    import httpx
    from aiohttp import BaseConnector


def open_client(url: str, proxy: str | None, seconds: float | None) -> "httpx.AsyncClient":
    """A client for requests to the server at `url`. Do not let it follow redirects: see `open_transport`."""
    import httpx

    return httpx.AsyncClient(transport=open_transport(httpx.URL(url), proxy), timeout=seconds, trust_env=False)


def open_transport(url: "httpx.URL", proxy: str | None) -> "httpx.AsyncBaseTransport":
    """Sockets for httpx. They are aiohttp's, because httpx's own pool slows to a crawl with many requests at once.

    Use them only for the server at `url`. If that is plain HTTP, they check no certificate.
    """
    import httpx
    from aiohttp import ClientSession, DummyCookieJar
    from httpx_aiohttp import AiohttpTransport

    if proxy and proxy.startswith("socks"):
        return AiohttpTransport(client=ClientSession(connector=proxy_connector(proxy), cookie_jar=DummyCookieJar()))
    # Loading the certificates takes tens of milliseconds, which plain HTTP can skip.
    uses_tls = url.scheme == "https" or (proxy or "").startswith("https:")
    # No cap, since a conversation waiting for a connection would be waiting for another's whole answer.
    limits = httpx.Limits(max_connections=None, keepalive_expiry=60)
    return AiohttpTransport(verify=uses_tls, limits=limits, proxy=httpx.Proxy(proxy) if proxy else None)


def proxy_connector(proxy: str) -> "BaseConnector":
    """Connections for aiohttp through a SOCKS or HTTP proxy, which also looks up the names."""
    from aiohttp_socks import ProxyConnector

    return ProxyConnector.from_url(proxy.replace("socks5h:", "socks5:", 1), rdns=True, limit=0)


def is_hang_up(error: BaseException) -> bool:
    """Whether a connection had been made, and then ended."""
    from aiohttp import ClientConnectionResetError, ClientConnectorError, ClientOSError, ServerDisconnectedError

    cause = error.__cause__
    ended = isinstance(cause, ServerDisconnectedError | ClientOSError | ClientConnectionResetError)
    return ended and not isinstance(cause, ClientConnectorError)


def network_errors() -> tuple[type[Exception], ...]:
    """The errors that a failed request may raise. The transport translates only some of aiohttp's."""
    import httpx
    from aiohttp import ClientError
    from aiohttp.http import HttpProcessingError
    from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

    socks = (ProxyError, ProxyConnectionError, ProxyTimeoutError)
    return (httpx.HTTPError, OSError, EOFError, ClientError, HttpProcessingError, *socks)


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this address. This machine is always reached directly."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or _is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


async def read_capped(chunks: AsyncIterable[bytes], limit: int) -> tuple[bytes, bool]:
    """The first `limit` bytes, and whether there were more. The rest is never read."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > limit:
            del data[limit:]
            return bytes(data), True
    return bytes(data), False
