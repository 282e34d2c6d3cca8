"""Where a provider is, and how to reach it."""

from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from bot.llm.presets import PLAIN, Preset


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    endpoint: str
    key: str | None = field(default=None, repr=False)
    key_variable: str | None = None
    """Where the key came from, to name in errors."""
    preset: Preset = PLAIN
    proxy: str | None = field(default=None, repr=False)
    timeout: float = 3600
    endpoint_field: str | None = None
    key_field: str | None = None
    """For a service from outside the configuration: where its endpoint and key are given, to name in errors."""

    def url(self, path: str) -> str:
        """People paste the whole URL as often as its base, and some gateways need a query."""
        parts = urlsplit(self.endpoint)
        return parts._replace(path=parts.path.rstrip("/").removesuffix(path) + path).geturl()

    @property
    def host(self) -> str:
        return urlsplit(self.endpoint).netloc.rpartition("@")[2]

    def route(self) -> str | None:
        """The proxy to go through, if any."""
        if self.proxy:
            return self.proxy
        parts = urlsplit(self.endpoint)
        proxies = getproxies()
        proxy = proxies.get(parts.scheme) or proxies.get("all")
        if not proxy or _is_loopback(parts.hostname or "") or proxy_bypass(self.host):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
