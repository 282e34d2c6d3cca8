"""Where a provider is, and how to reach it."""

from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from bot.kit.http import proxy_for
from bot.llm.presets import PLAIN, Preset

_ROUTES = ("/chat/completions", "/responses", "/messages")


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
    api: Literal["auto", "chat", "responses"] = "auto"

    def url(self, path: str) -> str:
        """The address of one of its routes. People paste a route as often as the base, and some need a query."""
        parts = urlsplit(self.endpoint)
        given = parts.path.rstrip("/")
        base = next((given.removesuffix(route) for route in (path, *_ROUTES) if given.endswith(route)), given)
        if self.preset.protocol == "anthropic" and base == given and not base.endswith("/v1"):
            base += "/v1"  # Anthropic's own libraries take the base without it, so gateways advertise it that way
        return parts._replace(path=base + path).geturl()

    @property
    def endpoint_setting(self) -> str:
        """What to change if the endpoint is wrong."""
        return self.endpoint_field or f"providers.{self.name}.api_endpoint"

    @property
    def bearer(self) -> dict[str, str]:
        """The header that carries the key, in OpenAI's form."""
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    @property
    def host(self) -> str:
        return urlsplit(self.endpoint).netloc.rpartition("@")[2]

    def route(self) -> str | None:
        """The proxy to go through, if any."""
        return self.proxy or proxy_for(self.endpoint)
