"""RL sessions, and the trainer's server that stands in for their model."""

from dataclasses import dataclass, fields

from bot import Context, Diverted, Request, Service, Tx

NAME = "trajectories"
PREFIX = "rl:"
TRAINER = "trainer"
OUTPUT_TOKENS = 4096  # asked for no limit, AReaL may stop at 512


def session_id(address: str) -> str | None:
    """The trainer's name for the conversation, if it is an RL session: `web:rl:episode1`."""
    chat = address.partition(":")[2]
    return chat.removeprefix(PREFIX) if chat.startswith(PREFIX) else None


def swap(tx: Tx, conversation_id: int, url: str | None, key: str | None) -> None:
    """Store the trainer's URL, for every RL session, and its key, for this one and only at that URL."""
    if url:
        tx.state(NAME).set("url", url)
    if key:
        tx.state(NAME, conversation_id).set("key", [_url(tx), key])


async def divert(ctx: Context, request: Request) -> Request | None:
    """The request, sent to the trainer's server. None until a trainer has named its server."""
    if not (url := await ctx.host.store.read(_url)):
        return None
    same = {field.name: getattr(request, field.name) for field in fields(Request)}
    same["max_output_tokens"] = request.max_output_tokens or OUTPUT_TOKENS
    return Diverted(**same, service=Trainer(ctx, url), provider_name=TRAINER)


@dataclass(slots=True)
class Trainer:
    """Finds the trainer's server afresh for each attempt, so that a retry follows a swap."""

    ctx: Context
    url: str

    async def __call__(self) -> Service:
        host = self.ctx.host
        self.url, key = await host.store.read(self._route)
        timeout = host.config.request_timeout_seconds
        return Service(TRAINER, self.url, key, timeout=timeout, endpoint_field="llm_base_url", key_field="llm_api_key")

    def _route(self, tx: Tx) -> tuple[str, str | None]:
        url = _url(tx)
        match tx.state(NAME, self.ctx.conversation.id).get("key"):
            case [issuer, str(key)] if issuer == url:
                return url, key
        return url, None


def _url(tx: Tx) -> str:
    return str(tx.state(NAME).get("url") or "")
