"""What every route is handed, and the kinds of value that routes share."""

from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from adapters.web.errors import ApiError
from bot.core.chat import Conversation, Role, Sender
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.storage import Db
from bot.runtime.chat import Chat
from bot.runtime.intake import MAX_MESSAGE_CHARACTERS
from bot.runtime.local import LocalAdapter
from bot.store import conversations, people

Wanted = TypeVar("Wanted", bound=Feature)


def not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank. Give some text")
    return text


MAIN = "main"
SessionId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.:@-]*$", max_length=120)]
Content = Annotated[str, Field(min_length=1, max_length=MAX_MESSAGE_CHARACTERS), AfterValidator(not_blank)]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class InSession(Body):
    session: SessionId = MAIN


class Api:
    def __init__(self, adapter: LocalAdapter) -> None:
        self.adapter, self.host = adapter, adapter.gateway.host
        self.active = False
        """False once the bot has begun to stop."""

    def require_active(self) -> None:
        if not self.active:
            raise ApiError(503, "loop_not_active", "The bot is stopping. Send this again when it is back.")

    def address(self, session: str) -> str:
        return f"{self.adapter.gateway.name}:{session}"

    def chat(self, session: str, role: Role = Role.OWNER) -> Chat:
        """The session's messages count as delivered while it is open, so show them, and `close` it."""
        self.require_active()
        return Chat(self.host, self.address(session), "", role)

    def ensure(self, db: Db, address: str) -> Conversation:
        return conversations.ensure(db, address, None, self.host.config.language or "en")

    async def context(self, session: str) -> Context:
        """An owner's, for reading or changing a session without listening to it."""
        host, address = self.host, self.address(session)
        found = await host.store.read(conversations.find, address) or await host.store.write(self.ensure, address)
        zone = await host.store.read(people.zone, address, host.config.zone)
        return Context(host, found, Sender(address=address, vouched=Role.OWNER), Role.OWNER, zone)

    def feature(self, kind: type[Wanted]) -> Wanted:
        return next(feature for feature in self.host.features if isinstance(feature, kind))


async def _api(request: Request) -> Api:
    api: Api = request.app.state.api
    return api


TheApi = Annotated[Api, Depends(_api)]
