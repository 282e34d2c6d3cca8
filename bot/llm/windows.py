"""How many tokens each model can take in one request."""

from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.model import ModelChoice
from bot.llm.catalog import Catalog


class Windows:
    def __init__(self, config: Config, catalog: Catalog, clock: Clock) -> None:
        self._config, self._catalog, self._clock = config, catalog, clock

    def known(self, choice: ModelChoice) -> int | None:
        """The model's window in tokens, prompt and answer together, or None if nothing has said."""
        settings = self._config.providers.get(choice.provider)
        return settings.context_window if settings else None

    async def refresh(self, choice: ModelChoice) -> None:
        """Bring `known` up to date. It runs before every step of a turn, and never raises."""
