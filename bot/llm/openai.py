"""Chooses, for each request, between OpenAI's chat completions and its Responses API."""

import logging
import re
from urllib.parse import urlsplit

from bot.core.model import Completion, ModelError, Request
from bot.kit.stream import Emit, StreamEvent
from bot.llm import openai_models
from bot.llm.catalog import Service
from bot.llm.chat_completions import ChatCompletionsProvider
from bot.llm.errors import Rejection, is_stale_reasoning
from bot.llm.responses import ResponsesProvider

log = logging.getLogger(__name__)

_POINTS_TO_RESPONSES = re.compile(r"v1/responses|responses api")
_NO_SUCH_ROUTE = re.compile(r"not.implemented|(unsupported|unknown|invalid) (url|path|endpoint|route|api)\b")


class OpenAIProvider:
    """Uses chat completions, which every server has, unless the configuration or the model asks for Responses."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._chat, self._responses = ChatCompletionsProvider(service), ResponsesProvider(service)
        is_pasted = urlsplit(service.endpoint).path.rstrip("/").endswith("/responses")
        self._api = "responses" if service.api == "auto" and is_pasted else service.api
        self._has_responses: dict[str, bool] = {}  # by model, since a relay serves each from another source
        self._needs_responses: set[str] = set()
        """The models for which chat completions have said to use Responses."""

    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        if self._api == "responses":
            return await self._responses.complete(model, request, emit)
        is_open = self._api == "auto" and self._has_responses.get(model, True)
        is_needed = model in self._needs_responses or (
            self._service.preset.serves_gpt and openai_models.needs_responses(model, request)
        )
        if is_open and is_needed:
            return await self._responses_if_served(model, request, emit)
        try:
            return await self._chat.complete(model, request, emit)
        except Rejection as error:
            if not _points_to_responses(error):
                raise
            if not is_open:
                raise self._cannot_serve(model) from error
        self._needs_responses.add(model)
        return await self._responses_if_served(model, request, emit)

    async def close(self) -> None:
        await self._chat.close()
        await self._responses.close()

    async def _responses_if_served(self, model: str, request: Request, emit: Emit) -> Completion:
        """Ask through Responses, and through chat completions if a relay turns out to lack that API."""

        def watched(event: StreamEvent) -> None:
            self._has_responses[model] = True
            emit(event)

        try:
            completion = await self._responses.complete(model, request, watched)
        except ModelError as error:
            is_served = self._has_responses.get(model) or self._service.host == "api.openai.com"
            if is_served or not _may_lack_route(error):
                raise
            return await self._chat_instead(model, request, emit, error)
        self._has_responses[model] = True
        return completion

    async def _chat_instead(self, model: str, request: Request, emit: Emit, first: ModelError) -> Completion:
        # A bare 5xx may be a passing outage, which must not cost the model its reasoning until a restart.
        is_lasting = not first.recoverable or (isinstance(first, Rejection) and _NO_SUCH_ROUTE.search(first.detail))
        try:
            completion = await self._chat.complete(model, request, emit)
        except Rejection as error:
            if not _points_to_responses(error):
                raise
            is_about_request = first.reason in ("http_400", "http_422", "http_403")
            raise (self._cannot_serve(model) if is_lasting and not is_about_request else first) from error
        if is_lasting and model not in self._has_responses:
            self._has_responses[model] = False
            log.warning(
                "%s has no Responses API for %s, so chat completions serve it, and it may not reason when it has tools",
                self._service.name,
                model,
            )
        return completion

    def _cannot_serve(self, model: str) -> ModelError:
        name = self._service.name
        if self._api == "chat":
            cause, remedy = f"providers.{name}.api is chat", "Set it to auto, or choose another model."
        else:
            cause, remedy = f"the provider {name} does not serve it", "Choose another model, or a relay that does."
        return ModelError("unsupported_model", f"The model {model!r} needs the Responses API, but {cause}. {remedy}")


def _points_to_responses(error: Rejection) -> bool:
    return not error.recoverable and bool(_POINTS_TO_RESPONSES.search(error.detail))


def _may_lack_route(error: ModelError) -> bool:
    """Relays say in every way that they lack a route, so this rules out only what surely means something else."""
    if isinstance(error, Rejection) and is_stale_reasoning(error):
        return False
    return error.reason.startswith("http_") or error.reason in ("server_error", "unsupported_model")
