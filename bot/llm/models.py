"""Every configured model behind one call, which retries, falls back and waits out an outage."""

import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from bot.core.clock import Clock, backoff
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.model import Completion, ModelChoice, ModelError, Request, ToolSpec
from bot.core.stream import Emit, Retrying, discard
from bot.llm.catalog import EMBEDDED, Catalog
from bot.llm.provider import Provider, open_provider
from bot.llm.sight import Sight
from bot.llm.windows import Windows

if TYPE_CHECKING:
    from bot.llm.embedded import EmbeddedProvider

log = logging.getLogger(__name__)

OnOutage = Callable[[ModelError], Awaitable[None]]
_QUICK_RETRIES = 3
_LONGEST_PAUSE = 15
_LONGEST_SERVER_DELAY = 300
# These concern one request, not the provider, and may quote it, so they stay out of /status and the log.
_REQUEST_FAULTS = ("context_overflow", "http_400", "http_422")


@dataclass(frozen=True, slots=True, kw_only=True)
class Diverted(Request):
    """A request that goes to a server outside the configuration, and never falls back to one inside it."""

    provider: Provider
    provider_name: str


class Models:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._catalog = Catalog(config)
        self.default = self._catalog.default
        self.listed = self._catalog.listed
        """What a conversation may choose, by the name to type."""
        self._providers: dict[str, Provider] = {}
        self._windows = Windows(config, self._catalog, clock)
        self._sight = Sight(config, self._call)
        self._problems: dict[str, tuple[ModelChoice, ModelError]] = {}

    def resolve(self, model: str | None, provider: str | None) -> ModelChoice:
        """What is None is inherited from the default."""
        return self._catalog.resolve(model, provider)

    async def start(self) -> None:
        for choice in self.listed.values():
            self._provider(choice.provider)
        if self.default.provider == EMBEDDED:
            await self._embedded.prepare(self.default.model)

    async def warm(self, tools: Callable[[], Sequence[ToolSpec]]) -> None:
        """Do now what would slow the first answer. A fault is left for that answer to report."""
        if self.default.provider == EMBEDDED:
            with suppress(ModelError, ConfigError):
                await self._embedded.warm(self.default.model, tools())

    async def close(self) -> None:
        for provider in list(self._providers.values()):
            await provider.close()

    def context_limit(self, choice: ModelChoice) -> int | None:
        return self._embedded.context_limit if choice.provider == EMBEDDED else self._windows.known(choice)

    async def learn_context_limit(self, choice: ModelChoice) -> None:
        """Ask the model's server for its window, if that is due, so that `context_limit` is up to date."""
        if choice.provider != EMBEDDED:
            await self._windows.refresh(choice)

    def problems(self) -> list[str]:
        return [error.message for _, error in self._problems.values()]

    async def complete(
        self, choice: ModelChoice, request: Request, emit: Emit = discard, on_outage: OnOutage | None = None
    ) -> Completion:
        """With `on_outage`, an outage is reported to it once and then waited out. Without, it is raised."""
        if isinstance(request, Diverted):
            return await self._persist(ModelChoice(request.provider_name, choice.model), request, emit, on_outage)
        try:
            return await self._persist(choice, request, emit, on_outage)
        except ModelError as error:
            if error.reason != "unsupported_model" or choice == self.default:
                raise
            emit(Retrying(error.reason, 1, 0))
        return await self._persist(self.default, request, emit, on_outage)

    async def _persist(
        self, choice: ModelChoice, request: Request, emit: Emit, on_outage: OnOutage | None
    ) -> Completion:
        fallbacks = [
            other for other in self._catalog.fallbacks if other != choice and not isinstance(request, Diverted)
        ]
        attempts = 0
        while True:
            attempts += 1
            try:
                return await self._attempt(choice, request, emit)
            except ModelError as raised:
                if not raised.recoverable:
                    raise
                error = raised
            delay = _server_delay(error) or backoff(attempts, _LONGEST_PAUSE) + random.uniform(0, 0.25)
            # Nobody should sit through a long delay while another model could answer, or without being told.
            if attempts > _QUICK_RETRIES or (delay > _LONGEST_PAUSE and (fallbacks or on_outage)):
                break
            emit(Retrying(error.reason, attempts, delay))
            await self._clock.sleep(delay)

        waits = {choice: _outage_pause(error, attempts), **dict.fromkeys(fallbacks, 0.0)}
        reported = False
        while True:
            candidate = min(waits, key=waits.__getitem__)
            if (delay := waits[candidate]) and not reported:
                if on_outage is None:
                    raise error
                await on_outage(error)
                reported = True
            emit(Retrying(error.reason, attempts, delay))
            if delay:
                await self._clock.sleep(delay)
                waits = {other: wait - delay for other, wait in waits.items()}
            attempts += 1
            try:
                return await self._attempt(candidate, request, emit)
            except ModelError as raised:
                if raised.recoverable:
                    waits[candidate] = _outage_pause(raised, attempts)
                elif candidate == choice:
                    raise
                else:  # a fallback's own fault is no reason to give up on the rest
                    del waits[candidate]
                if candidate == choice:
                    error = raised

    async def _attempt(self, choice: ModelChoice, request: Request, emit: Emit) -> Completion:
        try:
            completion = await self._sight.complete(choice, request, emit)
        except ModelError as error:
            self._note_failure(choice, error)
            raise
        if problem := self._problems.get(choice.provider):
            failed, last = problem
            if failed == choice or last.reason != "unsupported_model":
                log.info("The provider %s answers again", choice.provider)
                del self._problems[choice.provider]
        return completion

    async def _call(self, choice: ModelChoice, request: Request, emit: Emit) -> Completion:
        try:
            provider = request.provider if isinstance(request, Diverted) else self._provider(choice.provider)
            return await provider.complete(choice.model, request, emit)
        except ConfigError as error:  # from a model that `start` had no reason to check
            reason = "unsupported_model" if choice.provider == EMBEDDED else "invalid_api_key"
            raise ModelError(reason, str(error)) from error

    def _note_failure(self, choice: ModelChoice, error: ModelError) -> None:
        if error.reason in _REQUEST_FAULTS:
            return
        known = self._problems.get(choice.provider)
        if not known or known[1].reason != error.reason:  # an outage is one line, however many are waiting
            log.warning("%s", error.message)
        self._problems[choice.provider] = (choice, error)

    def _provider(self, name: str) -> Provider:
        if name == EMBEDDED:
            return self._embedded
        if name not in self._providers:
            self._providers[name] = open_provider(self._catalog.service(name))
        return self._providers[name]

    @cached_property
    def _embedded(self) -> "EmbeddedProvider":
        from bot.llm.embedded import EmbeddedProvider

        self._providers[EMBEDDED] = embedded = EmbeddedProvider(self._clock, self._config)
        return embedded


def _server_delay(error: ModelError) -> float:
    return min(error.retry_after or 0, _LONGEST_SERVER_DELAY)


def _outage_pause(error: ModelError, attempts: int) -> float:
    """Spread out, so that the waiting conversations do not all come back in the same instant."""
    return max(backoff(attempts, _LONGEST_PAUSE) * random.uniform(0.7, 1), _server_delay(error))
