"""Chat commands. They need no model, so they work while the provider is down."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.core.chat import Outgoing, Role
from bot.core.host import Context
from bot.core.words import Words

Handler = Callable[[Context, str], Awaitable[str | Outgoing]]


ROLE_NAMES = {
    Role.GUEST: Words("guest", "访客"),
    Role.MEMBER: Words("member", "成员"),
    Role.ADMIN: Words("admin", "管理员"),
    Role.OWNER: Words("owner", "主人"),
}


@dataclass(frozen=True, slots=True)
class Command:
    """A chat command. Make one with `@command`."""

    name: str
    description: Words
    run: Handler
    """Gets the text after the name and returns the reply. After a crash it may run again, with the same `ctx.id`."""
    usage: str = ""
    role: Role = Role.GUEST
    aliases: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", self.name):
            raise ValueError(f"{self.name!r} cannot name a command: use 1 to 32 lower-case letters, digits or _.")


def command(
    name: str, description: str | Words, *, usage: str = "", role: Role = Role.GUEST, aliases: tuple[str, ...] = ()
) -> Callable[[Handler], Command]:
    """Make a chat command of an async function that takes the context and the text after the name."""
    words = Words(description, description) if isinstance(description, str) else description
    return lambda run: Command(name, words, run, usage, role, aliases)
