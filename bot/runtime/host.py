"""The running bot's parts, joined, and the face that they show to features."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from bot.agent.child import run_child
from bot.agent.gate import has_outside_content
from bot.agent.model_call import call_model
from bot.agent.registry import Registry
from bot.agent.turn import Agent
from bot.core.adapter import Adapter
from bot.core.chat import Attachment, Conversation, Input, Outgoing, Role, Sender
from bot.core.clock import Clock
from bot.core.config import AgentConfig, Config
from bot.core.errors import CardloopError, ConfigError
from bot.core.feature import Feature, Features
from bot.core.host import Context, F, Isolation, Pause, State
from bot.core.model import Completion, Message, ModelChoice, Request
from bot.core.storage import Tx
from bot.core.tool import Tool
from bot.kit.stream import Emit, StreamEvent
from bot.llm import Models
from bot.runtime.approvals import Approvals
from bot.runtime.commands import Commands, index_commands
from bot.runtime.delivery import Delivery
from bot.runtime.gateway import AdapterClasses, AdapterGateway, load_adapter
from bot.runtime.intake import Intake
from bot.runtime.local import LocalAdapter
from bot.runtime.loop import Loops
from bot.runtime.scheduler import Scheduler
from bot.store import conversations, inbox, outbox, people
from bot.store.access import Access
from bot.store.database import Database
from bot.store.state import WHOLE_BOT, ScopedState

log = logging.getLogger(__name__)

MEMBER_CHECK_SECONDS = 5


class Runtime:
    """Implements `Host` and `Controller`."""

    def __init__(self, config: Config, clock: Clock, store: Database, models: Models, features: Sequence[Feature]):
        self.config, self.clock, self.store, self.models = config, clock, store, models
        self.features = features = Features(features)
        self.controller = self
        self.prompts = config.prompts()
        for name in config.entry_agent.system_prompt.files:
            self.prompts.get(name)  # a missing file should stop the start, not the first turn
        self.commands = [command for feature in features for command in feature.commands]
        self.registry = Registry(features)
        self.disabled_tools = self.registry.disabled
        self.adapters: dict[str, Adapter[Any]] = {}
        self._gateways: list[AdapterGateway] = []

        index = index_commands(self.commands)
        self.access = Access(config.access)
        self.approvals = Approvals(self.access, store)
        self._intake = Intake(config, self.access, index, self.approvals)
        self._agent = Agent(models, self.registry, self.approvals)
        self.delivery = Delivery(store, clock, self.adapters)
        self.loops = Loops(self, self._agent, self.access, self.delivery, self._stream_of)
        self.dispatch = Commands(self, self.access, index)
        self.scheduler = Scheduler(store, clock, features)

    def feature(self, kind: type[F]) -> F:
        if not (found := self.features.of_kind(kind)):
            raise ConfigError(f"The feature {kind.__name__} is not loaded. Name it in `requires`.")
        return found[0]

    def add_adapter(self, name: str, classes: AdapterClasses | None = None) -> None:
        adapter_class, section = load_adapter(self.config, name, classes)
        self._gateways.append(gateway := AdapterGateway(name, self, self._intake, self.loops, section.rate_limit))
        self.adapters[name] = adapter_class(section, gateway)

    def adapter(self, name: str) -> Adapter[Any] | None:
        if name not in self.adapters and name not in self.config.adapters:
            self.adapters[name] = LocalAdapter(AdapterGateway(name, self, self._intake, self.loops, limited=False))
        return self.adapters.get(name)

    def _stream_of(self, conversation: Conversation) -> Emit:
        def emit(event: StreamEvent) -> None:
            try:
                if adapter := self.adapters.get(conversation.adapter):
                    adapter.observe(conversation, event)
            except Exception:
                log.exception("The adapter %s failed to show a turn's progress.", conversation.adapter)

        return emit

    async def send(self, conversation_id: int, message: Outgoing) -> None:
        await self.store.write(outbox.add, conversation_id, message)

    async def wake(self, conversation_id: int, item: Input) -> None:
        await self.store.write(inbox.add, conversation_id, item)

    async def context(self, conversation_id: int, sender: Sender) -> Context | None:
        def build(tx: Tx) -> Context | None:
            conversation = conversations.get(tx, conversation_id)
            if (role := self.access.role(tx, sender, conversation.group)) is None:
                return None
            zone = people.zone_in(tx, conversation, sender.address, self.config.zone)
            return Context(self, conversation, sender, role, zone)

        return await self.store.read(build)

    async def complete(self, ctx: Context, request: Request, model: ModelChoice | None = None) -> Completion:
        return await call_model(self.models, ctx, model or self.models.default, request)

    async def run_agent(
        self,
        ctx: Context,
        agent: AgentConfig,
        request: str,
        system: str,
        history: Sequence[Message] = (),
        *,
        isolation: Isolation | None = None,
    ) -> str:
        return await run_child(self._agent, replace(ctx, isolation=isolation), agent, request, system, history)

    async def has_outside_content(self, ctx: Context) -> bool:
        return await has_outside_content(ctx)

    def tools(self, ctx: Context) -> Mapping[str, Tool]:
        return self.registry.offered(ctx)

    async def delivery_warning(self, ctx: Context, at: int) -> str | None:
        adapter = self.adapters.get(ctx.conversation.adapter)
        return await adapter.delivery_warning(ctx.conversation, at) if adapter else None

    def state(self, owner: str, conversation_id: int | None = None) -> State:
        return ScopedState(self.store, conversation_id or WHOLE_BOT, owner)

    async def fetch(self, conversation: Conversation, attachment: Attachment) -> bytes:
        if not (adapter := self.adapters.get(conversation.adapter)):
            raise CardloopError(f"This process is not connected to {conversation.adapter}. Send the file again.")
        return await adapter.fetch(attachment)

    async def is_admin(self, ctx: Context) -> bool:
        if not ctx.sender.address:  # a turn that no person is behind, such as a ping's
            return False
        if ctx.role >= Role.ADMIN or not ctx.conversation.group:
            return True
        adapter = self.adapters.get(ctx.conversation.adapter)
        return adapter is not None and await adapter.is_admin(ctx.conversation, ctx.sender)

    async def is_member(self, group: str, person: str) -> bool:
        name = group.partition(":")[0]
        if not (adapter := self.adapters.get(name)) or not person.startswith(f"{name}:"):
            return False
        try:
            return await asyncio.wait_for(adapter.is_member(group, person), MEMBER_CHECK_SECONDS)
        except Exception as error:  # only its type is logged: an adapter's own error may quote a secret
            log.warning("Cannot tell who is in %s (%s).", group, type(error).__name__)
            return False

    def problems(self) -> list[str]:
        platforms = [f"{gateway.name}: {gateway.problem}" for gateway in self._gateways if gateway.problem]
        sends = sorted({why for _, why in self.delivery.stalled.values()})
        return [*filter(None, [self.store.problem]), *self.models.problems(), *platforms, *sends]

    def running(self, conversation_id: int) -> Context | None:
        return self.loops.running(conversation_id)

    def awaits_approval(self, conversation_id: int) -> bool:
        return self.approvals.waiting_in(conversation_id)

    def exclusive(self, conversation_id: int) -> AbstractAsyncContextManager[bool]:
        return self.loops.exclusive(conversation_id)

    def paused(self, conversation_id: int) -> AbstractAsyncContextManager[Pause]:
        return self.loops.paused(conversation_id)

    async def stop(self, conversation_id: int) -> bool:
        async with self.exclusive(conversation_id) as stopped:
            return stopped

    async def decide(self, ctx: Context, approval_id: str | None, agreed: bool, always: bool = False) -> str:
        return await self.approvals.decide(ctx, approval_id, agreed, always)
