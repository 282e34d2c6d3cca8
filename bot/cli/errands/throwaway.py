"""A bot that has the owner's model and prompts, and nothing else of theirs."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.cli.errands.person import OWNER, PLATFORM, ModelLog, Person, Platform
from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.model import ModelChoice, ToolSpec
from bot.features.budget import Budget, Spending
from bot.features.tasks import Tasks
from bot.features.tasks.sandbox import Sandbox
from bot.features.workspace import root
from bot.kit.settings import validate
from bot.llm import Models
from bot.loading import bundled_features, config_model, prepare
from bot.runtime import services
from bot.runtime.host import Runtime
from bot.store import conversations
from bot.store.database import Database

MAX_STEPS = 12  # which bounds what a model that goes round in circles can cost
_KEPT = ("prompt_dir", "timezone", "language", "providers", "request_timeout_seconds")
_KEPT_OF_AGENT = ("system_prompt", "max_tokens", "temperature", "reasoning_effort")


class _ColdModels(Models):
    async def warm(self, tools: Callable[[], Sequence[ToolSpec]]) -> None:
        """Do nothing: the embedded model must not be loaded before the owner has agreed, nor for each errand."""


class ThrowawayBots:
    """Starts a new bot for each errand, so that all begin with the same prompt and none sees another's traces."""

    def __init__(self, owner_config: Config, choice: ModelChoice) -> None:
        self._owner_config, self._choice, self._clock = owner_config, choice, Clock()
        self.models = _ColdModels(self._config(Path("unused")), self._clock)
        self.spent: list[Spending] = []

    @asynccontextmanager
    async def start(self, log: ModelLog) -> AsyncIterator[Person]:
        with TemporaryDirectory(prefix="cardloop-errand-") as folder:
            config = self._config(Path(folder))
            # Without the features of installed packages: they may reach the owner's systems.
            async with Database.open(config, self._clock) as store:
                features = await prepare(store, [*bundled_features(config), log])
                runtime = Runtime(config, self._clock, store, self.models, features)
                Tasks.of(runtime).sandbox.hidden += self._private_paths()
                try:
                    async with services.running(runtime):
                        local = runtime.adapter(PLATFORM)
                        assert local is not None  # only a configured adapter can be missing
                        runtime.adapters[PLATFORM] = platform = Platform(local.gateway)
                        chat = await store.write(conversations.ensure, OWNER.address, None, config.language or "en")
                        yield Person(runtime, platform, log, chat)
                finally:
                    self.spent += await store.read(runtime.feature(Budget).spending)

    def _config(self, data_dir: Path) -> Config:
        """The throwaway bot's configuration. It names what is kept, so that a key added later stays the owner's own."""
        owner_config = self._owner_config
        agent = {key: getattr(owner_config.entry_agent, key) for key in _KEPT_OF_AGENT}
        given = {key: getattr(owner_config, key) for key in _KEPT} | {
            "data_dir": data_dir,
            "provider": self._choice.provider,
            "model": self._choice.model,
            "agents": {"main": agent | {"max_tool_iterations": MAX_STEPS, "meditation": {"enabled": False}}},
            "tasks": {"sandbox": "required"},
            "web": {"search": False, "fetch": False},
            "recall": {"embeddings": "off"},
            "media": {"transcription": "off"},
            "profile": {"extract": False},
        }
        return validate(config_model(installed=False), given, owner_config.folder, source="The errands' configuration")

    def _private_paths(self) -> list[Path]:
        return Sandbox(self._owner_config, None, root(self._owner_config)).private_paths()
