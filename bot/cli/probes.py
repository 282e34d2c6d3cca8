"""Tries a platform or a model with one real call. Each says what it found, or raises `CardloopError`."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from bot.core.clock import Clock
from bot.core.config import USUAL_TOKENS, Config
from bot.core.errors import CardloopError
from bot.core.model import EMBEDDED, Message, ModelChoice, Request
from bot.kit.stream import Retrying, StreamEvent
from bot.llm import Models
from bot.llm.catalog import Catalog
from bot.llm.context_windows import ContextWindows, probe_for
from bot.llm.embedded.server import needs_download
from bot.runtime.gateway import load_adapter
from bot.runtime.liveness import is_running

T = TypeVar("T")

TIMEOUT_SECONDS = 90
GREETING = Request("Answer in one word.", [Message("user", "Hello")])


async def probe_platform(config: Config, name: str) -> str | None:
    adapter_class, section = load_adapter(config, name)
    return await _in_time(adapter_class.probe(config, name, section, is_running(config.data_dir)), name)


async def probe_model(config: Config, choice: ModelChoice) -> str:
    if choice.provider == EMBEDDED and needs_download(choice.model):
        return f"{choice}, which is demo quality, will be downloaded at the first start."
    models = Models(config, Clock())

    def give_up(event: StreamEvent) -> None:
        if isinstance(event, Retrying):  # a retry or a fallback would hide the fault
            raise CardloopError(" ".join(models.problems()))

    try:
        await _in_time(models.complete(choice, GREETING, give_up), str(choice))
    finally:
        await models.close()
    return f"{choice} answers."


async def small_window(config: Config, choice: ModelChoice) -> str | None:
    """A warning if the model's server gives it too small a context window for a conversation."""
    catalog = Catalog(config)
    if choice.provider == EMBEDDED or not (probe := probe_for(catalog.service(choice.provider), choice.model)):
        return None
    windows = ContextWindows(config, catalog, Clock())
    await windows.refresh(choice)
    if (tokens := windows.known(choice)) and tokens < USUAL_TOKENS // 2:
        return f"{choice} has a context window of only {tokens:,} tokens, so it forgets soon. {probe.remedy}"
    return None


async def _in_time(call: Awaitable[T], who: str) -> T:
    try:
        return await asyncio.wait_for(call, TIMEOUT_SECONDS)
    except TimeoutError:
        raise CardloopError(f"{who} did not answer in time. Check its address, the network and the proxy.") from None
