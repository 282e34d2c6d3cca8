"""How many tokens each model can take in one request."""

import asyncio
import logging
import re
from dataclasses import dataclass, field

from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.model import ModelChoice
from bot.llm.catalog import Catalog
from bot.llm.presets import PRESETS
from bot.llm.service import Service
from bot.llm.window_probes import OLLAMA_DEFAULT, Probe, Unlisted, probe_for

log = logging.getLogger(__name__)

RETRY_SECONDS = 15
_CRAMPED = 8192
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


@dataclass(slots=True)
class _Window:
    tokens: int | None = None
    probe: tuple[Probe, Service] | None = None
    due_ms: int = 0
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)


class Windows:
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
        if window.tokens and window.tokens != before and window.tokens < _CRAMPED:
            log.warning(
                "%s has a window of only %d tokens, so it forgets soon. %s", choice, window.tokens, probe.remedy
            )

    def _window(self, choice: ModelChoice) -> _Window:
        if choice not in self._windows:
            self._windows[choice] = self._at_first(choice)
        return self._windows[choice]

    def _at_first(self, choice: ModelChoice) -> _Window:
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
