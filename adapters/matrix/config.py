"""The adapter's settings, and how its chats are named."""

import re
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from bot import AdapterConfig
from bot.kit.secrets import require_secret
from bot.kit.settings import Url, Variable

_USER = r"@[^:\s]+:[^/\s]+"
_CHAT = re.compile(rf"({_USER}|![^/\s]+)(?:/(\$\S+))?")


def _user_id(value: str) -> str:
    if not re.fullmatch(_USER, value := value.strip()):
        raise ValueError('write the whole Matrix ID, in quotes: "@bot:example.org"')
    return value


class MatrixConfig(AdapterConfig):
    homeserver: Url = Field(description="its address for apps, such as https://matrix.example.org")
    user: Annotated[str, AfterValidator(_user_id)] = Field(description="the bot's Matrix ID, such as @bot:example.org")
    password_env: Variable = "MATRIX_PASSWORD"
    token_env: Variable | None = None
    proxy: Url | None = None

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.token_env and "password_env" in self.model_fields_set:
            raise ValueError("give password_env or token_env, but not both")
        return self

    def secret(self) -> str:
        """The access token if one is configured, and otherwise the password."""
        what = "an access token" if self.token_env else "the password"
        return require_secret(self.token_env or self.password_env, f"{what} of {self.user}")


class Place(NamedTuple):
    """A private chat, named by its person, or a room; or a thread in either."""

    chat: str
    thread: str | None = None

    @classmethod
    def parse(cls, chat: str) -> Self | None:
        match = _CHAT.fullmatch(chat)
        return cls(match[1], match[2]) if match else None

    @property
    def is_private(self) -> bool:
        return self.chat.startswith("@")

    def address(self, adapter: str) -> str:
        return f"{adapter}:{self.chat}/{self.thread}" if self.thread else f"{adapter}:{self.chat}"

    def group(self, adapter: str) -> str | None:
        return None if self.is_private else f"{adapter}:{self.chat}"
