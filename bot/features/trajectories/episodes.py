"""RL sessions, and the trainer's server that stands in for their model."""

from dataclasses import dataclass, fields

from bot.core.host import Context
from bot.core.model import Completion, Request
from bot.core.storage import Db
from bot.core.stream import Emit
from bot.llm.models import Diverted
from bot.llm.presets import Preset
from bot.llm.service import Service
from bot.store import state

NAME = "trajectories"
PREFIX = "rl:"
TRAINER = "trainer"
OUTPUT_TOKENS = 4096  # asked for no limit, AReaL may stop at 512
_DIALECT = Preset(replays_verbatim=True)  # AReaL joins a call to the one before only if it extends that one exactly


def session_id(address: str) -> str | None:
    """The trainer's name for the conversation, if it is an RL session: `web:rl:episode1`."""
    chat = address.partition(":")[2]
    return chat.removeprefix(PREFIX) if chat.startswith(PREFIX) else None


def swap(db: Db, conversation_id: int, url: str | None, key: str | None) -> None:
    """The URL serves every RL session. The key serves this one, and only at the URL that it came for."""
    if url:
        state.put(db, state.WHOLE_BOT, NAME, "url", url)
    if key:
        state.put(db, conversation_id, NAME, "key", [_url(db), key])


async def divert(ctx: Context, request: Request) -> Request | None:
    """None until a trainer has named its server."""
    if not (url := await ctx.host.store.read(_url)):
        return None
    same = {field.name: getattr(request, field.name) for field in fields(Request)}
    same["max_output_tokens"] = request.max_output_tokens or OUTPUT_TOKENS
    return Diverted(**same, provider=Trainer(ctx, url), provider_name=TRAINER)


@dataclass(slots=True)
class Trainer:
    """The provider for one call. Each attempt looks the server up afresh, so a retry follows a swap."""

    ctx: Context
    url: str

    async def complete(self, model: str, request: Request, emit: Emit) -> Completion:
        from bot.llm.openai import OpenAIProvider

        host = self.ctx.host
        self.url, key = await host.store.read(self._route)
        timeout = host.config.request_timeout_seconds
        service = Service(
            TRAINER,
            self.url,
            key,
            preset=_DIALECT,
            timeout=timeout,
            endpoint_field="llm_base_url",
            key_field="llm_api_key",
        )
        provider = OpenAIProvider(service)
        try:
            return await provider.complete(model, request, emit)
        finally:
            await provider.close()

    async def close(self) -> None:
        """No connection outlives its attempt."""

    def _route(self, db: Db) -> tuple[str, str | None]:
        url = _url(db)
        match state.get(db, self.ctx.conversation.id, NAME, "key"):
            case [issuer, str(key)] if issuer == url:
                return url, key
        return url, None


def _url(db: Db) -> str:
    return str(state.get(db, state.WHOLE_BOT, NAME, "url") or "")
