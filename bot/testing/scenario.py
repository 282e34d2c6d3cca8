"""A whole bot over real SQLite and HTTP. Only the model, the platform and the clock are fake."""

import asyncio
import itertools
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from datetime import timedelta
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self, cast
from unittest.mock import AsyncMock, Mock, patch

import httpx

from bot.app import Bot
from bot.bundled import BUNDLED
from bot.core.adapter import Adapter
from bot.core.chat import Conversation
from bot.core.config import Config
from bot.core.errors import CardloopError, ConfigError, StoreError
from bot.core.feature import Feature
from bot.core.model import Json
from bot.kit.settings import validate
from bot.loading import Broken, config_model
from bot.runtime.host import Runtime
from bot.runtime.local import LocalAdapter
from bot.store import jobs
from bot.testing.clock import FakeClock, until
from bot.testing.model import FakeModel
from bot.testing.platform import ANA, BO, GROUP, OWNER, Person, Platform

GivenFeature = Feature | Callable[[Config], Feature]
"""A feature, or a class or function that makes one from the configuration."""

# By their section's place, the settings that stop downloads, and model calls that would take a script's steps.
QUIET: dict[str, Json] = {
    "recall": {"recall": {"embeddings": "off"}},
    "media": {"media": {"transcription": "off"}},
    "profile": {"profile": {"extract": False}},
    "search_keys": {"search_keys": {"enabled": False}},
    "agents.*.meditation": {"agents": {"main": {"meditation": {"enabled": False}}}},
}
PENDING = "SELECT 1 FROM inbox UNION SELECT 1 FROM turns UNION SELECT 1 FROM outbox WHERE status = 'pending'"
WEB_TOKEN = "stand-in-web-token"


class Scenario:
    """A bot in `folder`, with an `owner` and the members `ana` and `bo`. `GROUP` has access too.

    `config` is what `cardloop.yaml` would hold, and is laid over the scenario's own. Installed features load as usual.
    `adapters` are classes that no package has installed, by their name in `config`.
    """

    def __init__(
        self,
        folder: Path,
        model: FakeModel,
        clock: FakeClock,
        config: Json | None = None,
        features: Sequence[GivenFeature] = (),
        adapters: Mapping[str, type[Adapter[Any]]] | None = None,
    ) -> None:
        self.folder, self.model, self.clock, self.features = folder, model, clock, features
        self.config = merge(_base_config(model), config or {})
        self.platform = Platform()
        self.adapters = {"test": self.platform.adapter_class(), **(adapters or {})}
        self.bot: Bot | None = None
        self.ids: Iterator[int] = itertools.count(1)
        self.owner, self.ana, self.bo = self.person(OWNER), self.person(ANA), self.person(BO)
        self.outlast_a_kill = {"tasks", "trajectories"}
        """The names of features whose `stop` changes files or processes, so that `kill` must not run it."""
        self._http: httpx.AsyncClient | None = None

    def person(self, user: int | str, chat: int | str | None = None) -> Person:
        """Someone in their private chat or, given a negative `chat`, in that group."""
        return Person(self, user, chat or user)

    @property
    def host(self) -> Runtime:
        """The running bot, as features are handed it. Only what `Host` declares is public."""
        if not self.bot:
            raise CardloopError("The scenario's bot is not running. Await `start()` first.")
        return self.bot._runtime

    @property
    def http(self) -> httpx.AsyncClient:
        """A client of the running bot's HTTP API, features' routes included. It sends the token and needs no port."""
        from adapters.web.app import create_app  # FastAPI is slow to import
        from bot.kit.web import Api

        if not self._http:
            api = Api(cast(LocalAdapter, self.host.adapter("web")))
            api.active = True
            self._http = httpx.AsyncClient(
                transport=httpx.ASGITransport(create_app(api, WEB_TOKEN)),
                base_url="http://127.0.0.1",
                headers={"Authorization": f"Bearer {WEB_TOKEN}"},
            )
        return self._http

    @property
    def database(self) -> Path:
        return self.folder / "data" / "cardloop.db"

    def sql(self, query: str, *parameters: object) -> list[Any]:
        """Run one statement on the database, whether or not the bot is running, and return its rows."""
        with closing(sqlite3.connect(self.database, isolation_level=None)) as db:
            return db.execute(query, parameters).fetchall()

    async def start(self) -> Self:
        """Start the bot. A feature that was given as a class or a function is made afresh."""
        model = config_model(cast(Sequence[Feature], self.features))  # it reads only their `config_sections`
        config = validate(model, self.config, self.folder, source="The scenario")
        installed = _installed_among(self.features)
        given = [each for each in self.features if each not in installed.values()]
        features = [each if isinstance(each, Feature) else each(config) for each in given]
        self.bot = await Bot(config, features=features, adapters=self.adapters, clock=self.clock).__aenter__()
        try:
            self._check_features(installed)
        except ConfigError:
            await self.stop()
            raise
        return self

    def _check_features(self, installed: Mapping[str, GivenFeature]) -> None:
        """Fail on a mistake in a feature's settings, and on an installed feature that was asked for and is broken."""
        for feature in self.host.features:
            if isinstance(feature, Broken) and feature.name in installed:
                raise ConfigError(f"The feature {feature.name} did not load. {feature.why}")
            for section in feature.config_sections:
                if section.__place__.startswith("features."):
                    section.of(self.host.config)

    async def stop(self) -> None:
        """Stop the bot cleanly, if it is running."""
        bot, http, self.bot, self._http = self.bot, self._http, None, None
        if http:
            await http.aclose()
        if bot:
            await bot.__aexit__()

    async def restart(self, **changes: object) -> None:
        """Stop cleanly and start again, with these changes to the configuration."""
        await self.stop()
        self.config = merge(self.config, changes)
        await self.start()

    async def kill(self) -> None:
        """Stop as SIGKILL would: whatever the bot writes to the database or sends while it stops is thrown away."""
        self.sql("VACUUM INTO ?", str(snapshot := self.folder / "snapshot.db"))
        with ExitStack() as stack:
            stack.enter_context(patch.object(self.platform, "on_send", AsyncMock(side_effect=asyncio.CancelledError)))
            for feature in self.host.features:
                if feature.name in self.outlast_a_kill:  # the others must stop, or their work would go on
                    stack.enter_context(patch.object(feature, "stop", AsyncMock()))
            await self.stop()
        for file in self.database.parent.glob("cardloop.db*"):
            file.unlink()
        shutil.move(snapshot, self.database)

    async def crash(self) -> None:
        """Kill the bot and start it again."""
        await self.kill()
        await self.start()

    async def settled(self) -> None:
        """Wait until no input, turn or message is pending."""
        await until(lambda: not self.sql(PENDING) and not len(self.host.loops.workers))

    async def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        """Let time pass. The clock stops at each scheduled job, until the job has run and the bot has settled.

        While the bot is stopped the clock just jumps, and what fell due runs late.
        """
        span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        end = self.clock.now_ms() + round(span.total_seconds() * 1000)
        while True:
            next_job = await self._run_due_jobs() if self.bot else None
            if (now := self.clock.now_ms()) >= end:
                return
            self.clock.advance((min(next_job or end, end) - now) / 1000)

    async def _run_due_jobs(self) -> int | None:
        """Wait until no job is due and the bot has settled, and return the time of the next job."""
        host = self.host
        runners = [each.name for each in host.features if type(each).run_job is not Feature.run_job]

        async def none_is_due() -> bool:
            return not (await host.store.read(jobs.due, runners, 1))[0]

        while True:
            await until(none_is_due, between=host.scheduler.wake)  # it may have missed the clock's jump
            await self.settled()
            due, next_job = await host.store.read(jobs.due, runners, 1)
            if not due:  # or a turn has scheduled another for now
                return next_job


def _base_config(model: FakeModel) -> Json:
    config: Json = {
        "timezone": "UTC",
        "model": "stand-in",
        "provider": "fake",
        "providers": {"fake": {"api_endpoint": model.url}},
        "adapters": {"test": {"rate_limit": False}},
        "access": {"owners": [f"test:{OWNER}"], "allow": [f"test:{chat}" for chat in (ANA, BO, GROUP)]},
    }
    for name in BUNDLED:
        for section in resolve_name(name).config_sections:
            config = merge(config, deepcopy(QUIET.get(section.__place__, {})))
    return config


def _installed_among(features: Sequence[GivenFeature]) -> dict[str, GivenFeature]:
    """Those that the bot loads by itself, by the names of their entry points."""
    found: dict[str, GivenFeature] = {}
    for entry in entry_points(group="cardloop.features"):
        with suppress(Exception, SystemExit):  # the bot reports it
            if (loaded := entry.load()) in features:
                found[entry.name] = loaded
    return found


def merge(base: Json, extra: Json) -> Json:
    """`base` with `extra` laid over it, at every depth."""
    both = [key for key in extra if isinstance(base.get(key), dict) and isinstance(extra[key], dict)]
    return base | extra | {key: merge(base[key], extra[key]) for key in both}


def workspace_in(folder: Path, address: str = f"test:{ANA}") -> Path:
    """Where a scenario in `folder` keeps the files of the conversation at that address."""
    return folder / "data" / "workspaces" / Conversation(id=0, address=address).folder_name


@contextmanager
def full_disk() -> Iterator[Mock]:
    """Make every commit fail inside the block. It yields a mock whose `call_count` counts them."""
    with patch("bot.store.database._commit", side_effect=StoreError("The disk is full.")) as commit:
        yield commit
