"""The composition root: a configuration goes in, a running bot comes out."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Self

from bot.core.chat import Role
from bot.core.clock import Clock
from bot.core.command import Command
from bot.core.config import Config
from bot.core.errors import CardloopError, ConfigError
from bot.core.feature import Feature
from bot.kit.text import parse_address
from bot.llm import Models
from bot.loading import load_config, load_features
from bot.runtime import services
from bot.runtime.gateway import AdapterClasses
from bot.runtime.host import Runtime
from bot.runtime.liveness import sole_runner
from bot.runtime.local import Chat, LocalAdapter
from bot.store.database import Database


class Bot:
    """Runs inside `async with`. Leaving the block stops it; unfinished work goes on at the next start."""

    def __init__(
        self,
        config: Config,
        *,
        features: Sequence[Feature] = (),
        adapters: AdapterClasses | None = None,
        serve: bool = True,
        clock: Clock | None = None,
    ) -> None:
        """Prepare a bot. `adapters` are classes that no package has installed, by their type in the configuration."""
        self._adapters = adapters
        self.config, self._features, self._serve, self._clock = config, features, serve, clock or Clock()
        self._started: Runtime | None = None
        self._fatal: asyncio.Future[ConfigError]

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str] | None = None, *, features: Sequence[Feature] = (), serve: bool = True
    ) -> Self:
        """With `serve=False` the configured platforms are left alone, and their messages wait."""
        return cls(load_config(path, features), features=features, serve=serve)

    async def __aenter__(self) -> Self:
        config = self.config
        async with AsyncExitStack() as stack:
            models = Models(config, self._clock)
            stack.push_async_callback(models.close)
            stack.enter_context(sole_runner(config.data_dir))
            store = await stack.enter_async_context(Database.open(config, self._clock))
            runtime = Runtime(config, self._clock, store, models, await load_features(store, config, self._features))
            for name in config.adapters if self._serve else ():
                runtime.add_adapter(name, self._adapters)
            await models.start()
            self._fatal = await stack.enter_async_context(services.running(runtime))
            self._started, self._stack = runtime, stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._started = None
        await self._stack.aclose()

    @property
    def model(self) -> str:
        return str(self._runtime.models.default)

    @property
    def commands(self) -> Sequence[Command]:
        return self._runtime.commands

    def conversation(self, address: str, *, role: Role = Role.MEMBER, name: str = "") -> Chat:
        """A private chat with one person, for whom the program vouches: `app:ana`, say."""
        return Chat(self._runtime, parse_address(address), name, role)

    async def owner_claim_code(self) -> str | None:
        """If the bot serves a platform and has no owner: a code, with which `/start CODE` makes its sender one."""
        runtime = self._runtime
        only_owners_write = all(isinstance(adapter, LocalAdapter) for adapter in runtime.adapters.values())
        owners = await runtime.store.read(runtime.access.owners)
        return None if owners or only_owners_write else runtime.access.offer_claim()

    async def serve_forever(self) -> None:
        """Wait until cancelled. Raises `ConfigError` if a platform refuses the bot for good."""
        raise await asyncio.shield(self._fatal)

    @property
    def _runtime(self) -> Runtime:
        if self._started is None:
            raise CardloopError("The bot is not running. Use it inside `async with`.")
        return self._started
