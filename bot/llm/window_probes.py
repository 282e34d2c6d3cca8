"""Asks each kind of server that can tell for a model's context window."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bot.core.model import Json
from bot.llm.presets import PRESETS
from bot.llm.service import Service

if TYPE_CHECKING:
    import httpx

PATIENCE_SECONDS = 3.0
LOADING_SECONDS = 60.0  # the model call would have to wait for the same load
OLLAMA_DEFAULT = 4096
_OLLAMA_PORT = ":11434"


class Unlisted(Exception):
    """Ollama is there, but has not said the window. It cuts a longer prompt silently, so the least must be assumed."""


@dataclass(frozen=True, slots=True)
class Probe:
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
    """Ollama settles a window only when it loads the model, which a request with no prompt makes it do."""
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
        asyncio.timeout(LOADING_SECONDS if load else PATIENCE_SECONDS),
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
