"""Reads from the configuration which models there are, and where their providers are."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from bot.core.config import Config, ProviderConfig
from bot.core.errors import ConfigError
from bot.core.model import EMBEDDED, ModelChoice
from bot.kit.http import proxy_for
from bot.kit.secrets import read_secret, require_secret
from bot.kit.text import nearest
from bot.llm.presets import PLAIN, PRESETS, Preset

_ROUTES = ("/chat/completions", "/responses", "/messages")

_PROXY_SCHEMES = ("http", "https", "socks4", "socks5", "socks5h")


@dataclass(frozen=True, slots=True)
class Service:
    """Where a provider is, and how to reach it."""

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


class Catalog:
    """The configured models: the default, its fallbacks and those that a conversation may choose."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.default = self._choose_default()
        self.fallbacks = [self.resolve(entry.model, entry.provider) for entry in config.fallback]
        offered = [self.resolve(entry.model, entry.provider) for entry in config.models]
        choices = dict.fromkeys([self.default, *offered, *self.fallbacks])
        namesakes = Counter(choice.model for choice in choices)
        self.listed = {choice.model if namesakes[choice.model] == 1 else str(choice): choice for choice in choices}

    @staticmethod
    def key_variables() -> list[str]:
        """The environment variables in which the well-known providers' keys are looked for."""
        return [preset.key_variable for preset in PRESETS.values() if preset.key_variable]

    def resolve(self, model: str | None, provider: str | None) -> ModelChoice:
        inherited = self.default.provider
        if provider in (None, inherited) and not model:
            return self.default
        if provider is None:
            # The embedded model serves only for want of another; a model named elsewhere is not one of its own.
            chosen = self._config.entry_agent.provider or self._config.provider
            provider = "openai" if inherited == EMBEDDED and not chosen else inherited
        if not model and inherited != EMBEDDED:
            model = self._default_model(provider) or self.default.model
        return self._choice(model, provider)

    def service(self, name: str) -> Service:
        """Look up a provider's address and key. It raises `ConfigError` if a key is needed and missing."""
        settings, preset = self._settings(name), self._preset(name)
        variable, key = self._key_variable(name), None
        setting, endpoint = self._endpoint(name)
        if variable and (settings.api_key_env or endpoint == preset.endpoint):
            key = require_secret(variable, f"the key for the provider {name}")
        elif variable:  # a well-known name at an address of the user's own, which may need no key
            key = read_secret(variable)
        if key and not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{variable} holds a character that no key has. Copy the key again, on one line.")
        if key and urlsplit(endpoint).username:
            raise ConfigError(f"The provider {name} has both a key and a login in {setting}. Remove one.")
        timeout = self._config.request_timeout_seconds
        service = Service(name, endpoint, key, variable, preset, settings.proxy, timeout, setting, api=settings.api)
        if (proxy := service.route()) and not _is_proxy(proxy):
            source = f"providers.{name}.proxy" if settings.proxy else "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"
            raise ConfigError(f"{source} is not a proxy's URL. Write http://HOST:PORT or socks5://HOST:PORT.")
        return service

    def _choose_default(self) -> ModelChoice:
        config = self._config
        model = config.entry_agent.model or config.model
        provider = config.entry_agent.provider or config.provider
        return self._choice(model, provider or ("openai" if model else self._provider_with_key()))

    def _provider_with_key(self) -> str:
        for name, preset in PRESETS.items():
            if preset.default_model and (variable := self._key_variable(name)) and read_secret(variable):
                return name
        return EMBEDDED

    def _choice(self, model: str | None, provider: str) -> ModelChoice:
        if provider != EMBEDDED:
            self._check(provider)
        if not (model := (model or "").strip() or self._default_model(provider)):
            raise ConfigError(f"The provider {provider} has no default model. Set model to the name of one it serves.")
        return ModelChoice(provider, model)

    def _check(self, name: str) -> None:
        setting, endpoint = self._endpoint(name)
        if not endpoint:
            known = [*PRESETS, EMBEDDED, *(other for other in self._config.providers if other != name)]
            guess = nearest(name, known)
            remedy = f"Did you mean {guess!r}? If not, set" if guess else f"Choose one of {', '.join(known)}, or set"
            raise ConfigError(f"The provider {name!r} is unknown. {remedy} providers.{name}.api_endpoint.")
        if not _is_web_address(endpoint):
            raise ConfigError(f"{setting} is not a web address. Start it with https:// or http://.")

    def _endpoint(self, name: str) -> tuple[str, str]:
        """The setting that says where a provider is, and the address. Empty if nothing says."""
        settings, preset = self._settings(name), self._preset(name)
        # A relay's variable goes with the preset's name or key. A second account's key must not follow it.
        follows = PRESETS.get(name) is preset or self._key_variable(name) == preset.key_variable
        if not settings.api_endpoint and follows and (relay := preset.endpoint_in_environment()):
            return relay
        return f"providers.{name}.api_endpoint", settings.api_endpoint or preset.endpoint or ""

    def _default_model(self, provider: str) -> str | None:
        if provider == EMBEDDED:
            from bot.llm.embedded import DEFAULT_MODEL

            return DEFAULT_MODEL
        return self._preset(provider).default_model

    def _settings(self, name: str) -> ProviderConfig:
        return self._config.providers.get(name) or ProviderConfig()

    def _preset(self, name: str) -> Preset:
        dialect = self._settings(name).type
        if dialect and dialect not in PRESETS:
            raise ConfigError(f"providers.{name}.type {dialect!r} is unknown. Choose one of {', '.join(PRESETS)}.")
        return PRESETS.get(dialect or name, PLAIN)

    def _key_variable(self, name: str) -> str | None:
        """The variable that holds a provider's key. Borrowing a dialect for another address does not borrow its key."""
        settings = self._settings(name)
        owner = PRESETS.get(name, PLAIN) if settings.api_endpoint else self._preset(name)
        return settings.api_key_env or owner.key_variable


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


def _is_proxy(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_port = parts.port is not None
    except ValueError:
        return False
    return parts.scheme in _PROXY_SCHEMES and bool(parts.hostname) and (has_port or parts.scheme.startswith("http"))
