"""Every configured model behind one call, which retries, falls back and waits out an outage."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from traceback import clear_frames
from typing import TYPE_CHECKING

from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.errors import ConfigError
from bot.core.model import EMBEDDED, Completion, ModelChoice, ModelError, Request, ToolSpec
from bot.kit.stream import Emit, Retrying, discard
from bot.llm.catalog import Catalog, Service
from bot.llm.context_windows import ContextWindows
from bot.llm.failover import Failover, Health, OnOutage
from bot.llm.fair_queue import FairQueue
from bot.llm.images import ImageSupport, image_bytes
from bot.llm.presets import Preset
from bot.llm.provider import Caller, Provider, metered, open_provider

if TYPE_CHECKING:
    from bot.llm.embedded import EmbeddedProvider

MAX_IMAGE_BYTES = 24_000_000
"""In all the calls under way. Sending an image takes several times its size in memory."""
_ANYONE = Caller()


@dataclass(frozen=True, slots=True, kw_only=True)
class Diverted(Request):
    """A request for an OpenAI-compatible server outside the configuration. It never falls back to one inside it.

    The model's earlier answers are sent back to it exactly as it wrote them.
    """

    provider_name: str
    service: Callable[[], Awaitable[Service]]
    """Says where the server is. It is asked before every attempt."""


class Models:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._catalog = Catalog(config)
        self.default = self._catalog.default
        self.listed = self._catalog.listed
        """What a conversation may choose, by the name to type."""
        self._providers: dict[str, Provider] = {}
        self._windows = ContextWindows(config, self._catalog, clock)
        self._images = ImageSupport(config)
        self.text_only = self._images.text_only
        self.health = Health(clock)
        # For each provider, so that one that hangs cannot hold up the calls to another.
        self._slots: defaultdict[str, FairQueue] = defaultdict(lambda: FairQueue(config.max_concurrent_calls))
        self._image_bytes: defaultdict[str, FairQueue] = defaultdict(lambda: FairQueue(MAX_IMAGE_BYTES))

    def resolve(self, model: str | None, provider: str | None) -> ModelChoice:
        """The model that these names mean. What is None is inherited from the default."""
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
        return self.health.problems()

    async def complete(
        self,
        choice: ModelChoice,
        request: Request,
        emit: Emit = discard,
        on_outage: OnOutage | None = None,
        caller: Caller = _ANYONE,
    ) -> Completion:
        """Get an answer from the model or a fallback.

        With `on_outage`, an outage is waited out, and that is awaited before each pause. Without, it is raised.
        """

        async def attempt(candidate: ModelChoice) -> Completion:
            try:
                return await self._attempt(candidate, request, emit, caller, as_fallback=candidate != choice)
            except ModelError as error:
                if error.reason == "unsupported_model" and candidate == choice and has_default:
                    raise _NoSuchModel from None
                raise

        if isinstance(request, Diverted):
            choice, fallbacks, has_default = ModelChoice(request.provider_name, choice.model), [], False
        else:
            fallbacks, has_default = [*self._catalog.fallbacks], choice != self.default
        with suppress(_NoSuchModel):
            return await Failover([choice, *fallbacks], self.health, self._clock, emit, on_outage).run(attempt)
        emit(Retrying("unsupported_model", 1, 0))
        return await self.complete(self.default, request, emit, on_outage, caller)

    async def complete_once(self, choice: ModelChoice, request: Request, caller: Caller = _ANYONE) -> Completion:
        """Make a single attempt, with no retry and no fallback."""
        if isinstance(request, Diverted):
            choice = ModelChoice(request.provider_name, choice.model)
        return await self._attempt(choice, request, discard, caller, as_fallback=False)

    async def _attempt(
        self, choice: ModelChoice, request: Request, emit: Emit, caller: Caller, as_fallback: bool
    ) -> Completion:
        """Wait for a slot, and hold it for this one attempt: never during a pause, or while a tool runs."""
        earlier_hang = self.health.hangs.get(choice)
        async with (
            self._image_bytes[choice.provider].hold(caller.conversation, caller.attended, image_bytes(request)),
            self._slots[choice.provider].hold(caller.conversation, caller.attended),
            caller.admit(request),
        ):
            if (hang := self.health.hangs.get(choice)) and hang is not earlier_hang:
                raise hang.error()  # this call has sat through that time-out in the queue
            started = self._clock.now_ms()
            try:
                completion = await self._images.complete(choice, request, emit, partial(self._call, choice, caller))
            except ModelError as error:
                _release_request(error)
                error.model = choice
                self.health.note_failure(choice, error, self._clock.now_ms() - started)
                raise
        self.health.note_answer(choice, as_fallback)
        return completion

    async def _call(self, choice: ModelChoice, caller: Caller, request: Request, emit: Emit) -> Completion:
        try:
            if not isinstance(request, Diverted):
                return await metered(self._provider(choice.provider), choice, request, emit, caller)
            from bot.llm.chat_completions import ChatCompletionsProvider

            provider = ChatCompletionsProvider(replace(await request.service(), preset=Preset(replays_verbatim=True)))
            try:
                return await metered(provider, choice, request, emit, caller)
            finally:
                await provider.close()
        except ConfigError as error:  # from a model that `start` had no reason to check
            reason = "unsupported_model" if choice.provider == EMBEDDED else "invalid_api_key"
            raise ModelError(reason, str(error)) from error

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


class _NoSuchModel(Exception):
    """A conversation's own choice of model does not exist, so the default takes its place."""


def _release_request(error: ModelError) -> None:
    """Cut the error loose from the frames that hold the encoded request, since it is kept through an outage."""
    link: BaseException | None = error
    while link:
        clear_frames(link.__traceback__)
        link = link.__cause__ or link.__context__
    error.__traceback__ = error.__cause__ = error.__context__ = None
