"""How many tokens each model can take in one request: from the settings, from its server, or from its name."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.model import Json, ModelChoice
from bot.llm.catalog import Catalog, Service
from bot.llm.presets import PRESETS

if TYPE_CHECKING:
    import httpx

log = logging.getLogger(__name__)

PROBE_SECONDS = 3.0
LOADING_SECONDS = 60.0  # the model call would have to wait for the same load
OLLAMA_DEFAULT = 4096
_OLLAMA_PORT = ":11434"

RETRY_SECONDS = 15
_SMALL_WINDOW_TOKENS = 8192
# Where a model's input has a lower limit than its whole window, that limit stands here. The first match counts.
_CLOSED_MODELS = {
    r"gpt-(4o|4-turbo|5[.\d]*-chat)": 128_000,
    r"gpt-4(-0613)?$": 8192,
    r"gpt-3\.5-turbo": 16_385,
    r"gpt-4\.1": 1_000_000,
    r"gpt-(5\.[4-9]|6)(?!.*-(mini|nano|cyber))": 922_000,
    r"gpt-[5-9]": 272_000,
    r"o[134](?!-mini$)\b|o[34]-mini": 200_000,
    r"claude-[a-z]+-(4-[6-9]\b|[5-9])": 1_000_000,
    r"claude-": 200_000,
    r"gemini-([\d.]+-)?(flash|pro)(?!.*-(tts|image|audio))": 1_048_576,
}
# Anyone can serve an open model with a smaller window, so these hold only at their makers'.
_AT_THEIR_MAKERS = {
    "deepseek": {r"deepseek-(flash|v4)": 1_000_000, r"deepseek-": 128_000},
    "zhipu": {r"glm-5\.[2-9]": 1_000_000, r"glm-(4\.[67]|5)(?![.\d]*v)": 200_000},
    "qwen": {r"qwen-(plus|flash)$|qwen3\.[5-9]-(plus|flash)|qwen3\.[7-9]-max$": 991_808},
}


class Unlisted(Exception):
    """Ollama is there, but has not said the window. It cuts a longer prompt silently, so the least must be assumed."""


@dataclass(frozen=True, slots=True)
class Probe:
    """How to ask one kind of server for a model's window, and how long its answer holds."""

    ask: Callable[[Service, str], Awaitable[int | None]]
    lasts_seconds: int
    remedy: str
    """How to get a larger window."""


def probe_for(service: Service, model: str) -> Probe | None:
    """How to ask this service, or None if it is of no kind that is known to tell."""
    if service.preset is PRESETS["ollama"] or service.host.endswith(_OLLAMA_PORT):
        # Its cloud models are never loaded here, and have their whole window.
        is_hosted = service.host == "ollama.com" or model.endswith((":cloud", "-cloud"))
        return None if is_hosted else _OLLAMA
    return next((probe for name, probe in _PROBES.items() if service.preset is PRESETS[name]), None)


async def _ollama(service: Service, model: str) -> int:
    """Ask Ollama, which settles a window only when it loads the model. A request with no prompt makes it do that."""
    import httpx

    try:
        if tokens := await _loaded_in_ollama(service, model):
            return tokens
    except (httpx.HTTPStatusError, ValueError) as error:  # a proxy that passes only /v1
        raise Unlisted from error
    try:
        await _fetch(service, _beside_v1(service, "/api/generate"), {"model": model, "stream": False})
        tokens = await _loaded_in_ollama(service, model)
    except Exception as error:
        raise Unlisted from error
    if not tokens:
        raise Unlisted
    return tokens


async def _loaded_in_ollama(service: Service, model: str) -> int | None:
    loaded = (await _fetch(service, _beside_v1(service, "/api/ps"))).get("models") or ()
    names = (model.lower(), f"{model.lower()}:latest")
    return next((_size(each.get("context_length")) for each in loaded if each["name"].lower() in names), None)


async def _llama_cpp(service: Service, model: str) -> int | None:
    """The window of one slot. The model is named for a server that routes among several."""
    properties = await _fetch(service, _beside_v1(service, "/props").copy_add_param("model", model))
    return _size(properties["default_generation_settings"]["n_ctx"])


async def _listed(service: Service, model: str) -> int | None:
    models = {each["id"]: each for each in (await _fetch(service, service.url("/models")))["data"]}
    # OpenRouter lists no variant that only chooses a route, such as `:nitro`.
    entry = models.get(model) or models.get(model.partition(":")[0]) or {}
    entry = models.get(entry.get("parent")) or entry  # a LoRA adapter in vLLM has its base's window
    return _size(entry.get("max_model_len") or entry.get("context_length"))


def _size(value: object) -> int | None:
    return value if isinstance(value, int) and 256 <= value < 2**31 else None


def _beside_v1(service: Service, path: str) -> "httpx.URL":
    import httpx

    url = httpx.URL(service.url("/models"))
    return url.copy_with(path=url.path.removesuffix("/models").removesuffix("/v1") + path)


async def _fetch(service: Service, url: "httpx.URL | str", load: Json | None = None) -> Any:
    import httpx

    from bot.kit.http import open_transport

    transport = open_transport(httpx.URL(url), service.route())
    async with (
        asyncio.timeout(LOADING_SECONDS if load else PROBE_SECONDS),
        httpx.AsyncClient(transport=transport, timeout=None, trust_env=False) as client,
    ):
        response = await client.request("POST" if load else "GET", url, headers=service.bearer, json=load)
    return response.raise_for_status().json()


_OLLAMA = Probe(_ollama, 60, "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768.")
_PROBES = {
    "llama.cpp": Probe(_llama_cpp, 60, "Start llama-server with a larger -c, or with fewer slots (-np)."),
    "vllm": Probe(_listed, 60, "Start vLLM with a larger --max-model-len."),
    "openrouter": Probe(_listed, 86_400, "Choose another model."),
}


@dataclass(slots=True)
class _Window:
    tokens: int | None = None
    probe: tuple[Probe, Service] | None = None
    due_ms: int = 0
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)


class ContextWindows:
    def __init__(self, config: Config, catalog: Catalog, clock: Clock) -> None:
        self._config, self._catalog, self._clock = config, catalog, clock
        self._windows: dict[ModelChoice, _Window] = {}

    def known(self, choice: ModelChoice) -> int | None:
        """The model's window in tokens, prompt and answer together, or None if nothing has said."""
        return self._window(choice).tokens

    async def refresh(self, choice: ModelChoice) -> None:
        """Bring `known` up to date. It runs before every step of a turn, and never raises."""
        window = self._window(choice)
        if not window.probe or self._clock.now_ms() < window.due_ms:
            return
        probe, service = window.probe
        async with window.asking:
            if self._clock.now_ms() < window.due_ms:  # another chat asked meanwhile
                return
            before, lasts = window.tokens, RETRY_SECONDS
            try:
                window.tokens = await probe.ask(service, choice.model) or before
                lasts = probe.lasts_seconds
            except Unlisted:
                window.tokens = before or OLLAMA_DEFAULT
            except Exception as error:  # whatever is wrong with the server, the model call will report it
                log.debug("%s did not say its context window (%s)", choice, type(error).__name__)
            window.due_ms = self._clock.now_ms() + lasts * 1000
        if window.tokens and window.tokens != before and window.tokens < _SMALL_WINDOW_TOKENS:
            log.warning(
                "%s has a window of only %d tokens, so it forgets soon. %s", choice, window.tokens, probe.remedy
            )

    def _window(self, choice: ModelChoice) -> _Window:
        if choice not in self._windows:
            self._windows[choice] = self._initial_window(choice)
        return self._windows[choice]

    def _initial_window(self, choice: ModelChoice) -> _Window:
        """What is known of a model before its server is asked."""
        settings = self._config.providers.get(choice.provider)
        if settings and settings.context_window:
            return _Window(settings.context_window)
        try:
            service = self._catalog.service(choice.provider)
        except ConfigError:  # the model call will report it
            return _Window()
        if probe := probe_for(service, choice.model):
            return _Window(probe=(probe, service))
        own = next((table for name, table in _AT_THEIR_MAKERS.items() if PRESETS[name] is service.preset), {})
        sizes = (tokens for pattern, tokens in (own | _CLOSED_MODELS).items() if re.match(pattern, choice.model))
        return _Window(next(sizes, None))
