"""Finds adapters, and is the bot as each of them sees it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any

from pydantic import JsonValue

from bot.core.adapter import Adapter
from bot.core.chat import Incoming, Membership, Outgoing
from bot.core.command import Command
from bot.core.config import AdapterConfig, Config
from bot.core.errors import ConfigError
from bot.core.host import Host
from bot.core.storage import Tx
from bot.core.words import Language
from bot.kit.secrets import redact_diagnostic
from bot.kit.settings import validate
from bot.runtime.intake import Intake
from bot.runtime.loop import Loops
from bot.runtime.parked import linked_chat, release_parked
from bot.store import conversations, events, groups, outbox, state
from bot.store.access import Access

log = logging.getLogger(__name__)


AdapterClasses = Mapping[str, type[Adapter[Any]]]


def load_adapter(
    config: Config, name: str, classes: AdapterClasses | None = None
) -> tuple[type[Adapter[Any]], AdapterConfig]:
    """The class that `adapters.<name>` asks for, and that section as the class reads it."""
    given, installed = config.adapters[name], entry_points(group="cardloop.adapters")
    adapter_class = (classes or {}).get(kind := given.type or name)
    if not adapter_class and kind not in installed.names:
        raise ConfigError(
            f"adapters.{name}: there is no adapter of type {kind!r}. "
            f"Set its type to one of {', '.join(sorted(installed.names))}, or install the package that provides it."
        )
    adapter_class = adapter_class or installed[kind].load()
    section = given.model_dump(exclude_unset=True)
    at = ("adapters", name)
    return adapter_class, validate(adapter_class.Config, section, config.folder, source="The configuration", at=at)


class AdapterGateway:
    """Implements `Gateway`."""

    def __init__(self, name: str, host: Host, intake: Intake, loops: Loops, limited: bool) -> None:
        self.name, self.clock, self.state = name, host.clock, host.state(f"adapter:{name}")
        self.commands: Sequence[Command] = host.commands
        self.config = host.config
        self.problem: str | None = None
        self.host, self._intake, self._loops, self._limited = host, intake, loops, limited

    async def whole_state(self) -> dict[str, JsonValue]:
        return await self.host.store.read(state.of_owner, state.WHOLE_BOT, f"adapter:{self.name}")

    async def accept(self, messages: Sequence[Incoming], state: Mapping[str, JsonValue] | None = None) -> None:
        for message in messages:
            self._loops.expect(message.address)
        if messages or state:
            await self.host.store.write(self._intake.accept, self.name, messages, state or {}, self._limited)

    async def admits(self, message: Incoming) -> bool:
        return await self.host.store.read(self._intake.admits, message)

    async def joined(self, membership: Membership) -> None:
        await self.host.store.write(self._intake.joined, self.name, membership)

    async def moved(self, old_address: str, new_address: str) -> None:
        await self.host.store.persist(groups.move, old_address, new_address)

    async def reachable(self, address: str) -> None:
        def release(tx: Tx) -> None:
            for conversation in filter(None, [conversations.find(tx, address), *groups.topics(tx, address)]):
                release_parked(tx, conversation, self.host.config.zone)

        await self.host.store.persist(release)

    async def forwards(self, address: str) -> bool:
        return await self.host.store.read(linked_chat, address, self.config.adapters) is not None

    async def quoted(self, address: str, message_id: str, turn: int | None = None) -> str | None:
        def find(tx: Tx) -> str | None:
            conversation = conversations.find(tx, address)
            return events.quoted_text(tx, conversation.id, message_id, turn) if conversation else None

        return await self.host.store.read(find)

    async def tell_owners(self, text: Callable[[Language], str], *, but: str) -> None:
        def tell(tx: Tx) -> None:
            owners = set(Access(self.config.access).owners(tx))
            if but in owners and (linked := linked_chat(tx, but, self.config.adapters)):
                owners.add(linked.address)
            for owner in owners - {but}:
                chat = conversations.ensure(tx, owner)
                outbox.add(tx, chat.id, Outgoing(text=text(chat.settings.language)))

        await self.host.store.persist(tell)

    def report(self, problem: str | None) -> None:
        problem = problem and redact_diagnostic(problem)
        if problem != self.problem:
            log.log(logging.WARNING if problem else logging.INFO, "%s: %s", self.name, problem or "working again")
        self.problem = problem
