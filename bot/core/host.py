"""What features are handed: the running bot, and the circumstances of one turn or command."""

import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from zoneinfo import ZoneInfo

from pydantic import JsonValue

from bot.core.chat import Attachment, Conversation, Input, Outgoing, Role, Sender
from bot.core.clock import Clock
from bot.core.config import MAX_TOKENS, AgentConfig, Config, GateRule, Level
from bot.core.errors import Refused
from bot.core.events import Entry, Spent
from bot.core.model import Completion, Message, ModelChoice, Request
from bot.core.prompts import Prompts
from bot.core.provenance import Origin
from bot.core.storage import Job, Store
from bot.core.words import Language, Words
from bot.kit.secrets import redact_diagnostic
from bot.kit.stream import Emit, ToolProgress, discard
from bot.kit.text import clip

if TYPE_CHECKING:
    from bot.core.adapter import Adapter
    from bot.core.command import Command
    from bot.core.feature import Feature, Features
    from bot.core.tool import Tool

F = TypeVar("F", bound="Feature")
MAX_RESULT_SHOWN = 16_000
ADMINS_ONLY = Words("Only this group's admins can do that.", "只有本群管理员可以这样做。")


class State(Protocol):
    """A small durable dictionary with one owner."""

    async def get(self, key: str) -> JsonValue: ...

    async def set(self, key: str, value: JsonValue) -> None:
        """Store the value. None removes the key."""


class Models(Protocol):
    """The models that the owner has configured."""

    @property
    def default(self) -> ModelChoice: ...
    @property
    def listed(self) -> Mapping[str, ModelChoice]: ...

    def resolve(self, model: str | None, provider: str | None) -> ModelChoice: ...

    def context_limit(self, choice: ModelChoice) -> int | None: ...

    @property
    def text_only(self) -> set[str]:
        """The names, in lower case, of the models that take no images. It may be added to."""


@dataclass(frozen=True, slots=True)
class Isolation:
    """The tools and Gate rules that a child agent has in place of the bot's."""

    tools: "Sequence[Tool]" = ()
    gate: Sequence[GateRule] = ()


@dataclass(frozen=True, slots=True)
class Pause:
    end_turn: Callable[[], Awaitable[bool]]
    """Stops the paused turn for good, and says whether there was one."""


class Controller(Protocol):
    """The handle on running turns. Nothing here waits in a conversation's queue."""

    def running(self, conversation_id: int) -> "Context | None":
        """The context of the turn that is under way."""

    def awaits_approval(self, conversation_id: int) -> bool: ...

    async def stop(self, conversation_id: int) -> bool:
        """Cancel the turn, and say whether there was one."""

    def exclusive(self, conversation_id: int) -> AbstractAsyncContextManager[bool]:
        """Stop the turn, and be the conversation's one writer meanwhile, in order to change its context."""

    def paused(self, conversation_id: int) -> AbstractAsyncContextManager[Pause]:
        """Be the conversation's one writer. Its turn then goes on from its last stored step, as after a restart."""

    async def decide(self, ctx: "Context", approval_id: str | None, agreed: bool, always: bool = False) -> str:
        """Settle an approval as `ctx.sender` and return the call that it named, or raise `Refused`.

        `always` also gives the call's `Permission`.
        """


class Host(Protocol):
    """The running bot, as a feature sees it."""

    @property
    def config(self) -> Config: ...
    @property
    def clock(self) -> Clock: ...
    @property
    def store(self) -> Store: ...
    @property
    def prompts(self) -> Prompts: ...
    @property
    def controller(self) -> Controller: ...
    @property
    def models(self) -> Models: ...
    @property
    def commands(self) -> "Sequence[Command]": ...
    @property
    def features(self) -> "Features": ...
    @property
    def disabled_tools(self) -> set[str]:
        """The names of tools that no turn is offered. It may be changed."""

    def feature(self, kind: type[F]) -> F:
        """The loaded feature of that class. Name the class in your own feature's `requires`."""

    def adapter(self, name: str) -> "Adapter[Any] | None":
        """The adapter of that name.

        None if it is configured but not served. Any other name gets an adapter for front ends in this process.
        """

    async def send(self, conversation_id: int, message: Outgoing) -> None:
        """Put a message in the outbox."""

    async def wake(self, conversation_id: int, item: Input) -> None:
        """Put an input in the inbox."""

    async def context(self, conversation_id: int, sender: Sender) -> "Context | None":
        """A context for background work on someone's behalf. None if they no longer have access."""

    async def complete(self, ctx: "Context", request: Request, model: ModelChoice | None = None) -> Completion:
        """One model call outside any turn. It is retried, but raises `ModelError` rather than wait out an outage."""

    async def run_agent(
        self,
        ctx: "Context",
        agent: AgentConfig,
        request: str,
        system: str,
        history: Sequence[Message] = (),
        *,
        isolation: Isolation | None = None,
    ) -> str:
        """One turn of `agent`, with a fresh context and the caller's role. Returns its answer, which is not sent.

        `history` is earlier requests and answers, in turn. Failures raise `CardloopError`; a crash ends it for good.
        """

    async def has_outside_content(self, ctx: "Context") -> bool:
        """Whether the model in this turn may have read a page, a feed or another server's answer."""

    def tools(self, ctx: "Context") -> "Mapping[str, Tool]":
        """What a turn in this context is offered."""

    async def delivery_warning(self, ctx: "Context", at: int) -> str | None:
        """What to tell the person if their platform may refuse a message sent at that time, in milliseconds."""

    def state(self, owner: str, conversation_id: int | None = None) -> State: ...

    async def fetch(self, conversation: Conversation, attachment: Attachment) -> bytes:
        """Download it from the conversation's platform, or raise `CardloopError` saying why not."""

    async def is_admin(self, ctx: "Context") -> bool:
        """Whether the sender is this chat's admin.

        Asks the platform, now. Everyone is the admin of their private chat, and owners of every chat.
        """

    async def is_member(self, group: str, person: str) -> bool:
        """Whether the group's platform says, now, that the person is in it. Both are addresses.

        No if the platform cannot say, fails or is slow. Owners are no exception.
        """

    def problems(self) -> list[str]:
        """What is wrong with the store, the providers and the platforms just now."""


@dataclass(frozen=True, slots=True)
class Context:
    """The circumstances of one turn, tool call or command.

    Given to tools, commands and hooks. The model never sees it and cannot change it.
    """

    host: Host
    conversation: Conversation
    sender: Sender
    role: Role
    zone: ZoneInfo
    """The sender's time zone."""
    inputs: tuple[Input, ...] = ()
    """The turn's batch, or the message that holds the command."""
    turn: int | None = None
    id: str = ""
    """Names this tool call or command. It is the same when the work is run again after a crash."""
    emit: Emit = discard
    child: AgentConfig | None = None
    """The agent that is running, if it is not the entry agent."""
    depth: int = 0
    isolation: Isolation | None = None
    """What the running agent has in place of the bot's tools and Gate rules, if it is isolated."""
    shown_to_children: list[Entry] = field(default_factory=list, compare=False)
    """What the agents that this call has run were shown of others' words. The call's result inherits its provenance."""
    spent: list[Spent] = field(default_factory=list, compare=False)
    """Model calls that are not in the log yet. A `Meter` adds them, and the agent's next step or answer stores them."""

    @property
    def language(self) -> Language:
        return self.conversation.settings.language

    @property
    def is_unattended(self) -> bool:
        """Whether it serves a turn that no person's message began, such as a scheduled prompt's."""
        return bool(self.inputs) and not any(item.source == "user" for item in self.inputs)

    @property
    def origin(self) -> Origin:
        """What to record with anything that is made here and outlasts the turn or command."""
        return Origin(conversation=self.conversation.id, turn=self.turn, person=self.sender.address)

    @property
    def agent(self) -> AgentConfig:
        return self.child or self.host.config.entry_agent

    @property
    def model(self) -> ModelChoice:
        models = self.host.models
        if self.child and (self.child.model or self.child.provider):
            return models.resolve(self.child.model, self.child.provider)
        return models.listed.get(self.conversation.settings.model or "", models.default)

    @property
    def budget(self) -> int:
        """The most tokens that an ordinary request may have."""
        return min(self.agent.usual_tokens, self.ceiling)

    @property
    def ceiling(self) -> int:
        """The most tokens that a request may have when its own turn has grown long."""
        if not (window := self.host.models.context_limit(self.model)):
            return self.agent.usual_tokens
        return min(self.agent.max_tokens or MAX_TOKENS, window - window // 8)  # the rest is room for the answer

    @property
    def max_result(self) -> int:
        """How many characters of a tool's result the model is shown. A tool that pages should stay within it."""
        return min(self.budget // 2, MAX_RESULT_SHOWN)

    def gate_level(self, tool: str, default: Level, *, is_fixed: bool = False) -> Level:
        """The level of a call under the first Gate rule that matches the tool's name.

        `default` is its level without rules, and `is_fixed` says that all the tool's calls have that default.
        """
        rules = self.isolation.gate if self.isolation else self.host.config.gate
        return next((rule.applied(tool, default, is_fixed) for rule in rules if rule.matches(tool)), default)

    def now(self) -> datetime:
        return self.host.clock.now().astimezone(self.zone)

    def say(self, words: Words, /, **fields: object) -> str:
        return words(self.language, **fields)

    def state(self, owner: str) -> State:
        """Durable values that belong to `owner`, usually a feature's name, in this conversation alone."""
        return self.host.state(owner, self.conversation.id)

    def progress(self, text: str) -> None:
        self.emit(ToolProgress(self.id, text))

    async def send(self, message: str | Outgoing) -> None:
        message = Outgoing(text=message) if isinstance(message, str) else message
        await self.host.send(self.conversation.id, message.model_copy(update={"origin": message.origin or self.origin}))

    async def wake(self, text: str, *, source: str, sources: Sequence[int] = (), outside: bool = False) -> None:
        """Have the agent take a turn on `text`, with no more rights than the sender has."""
        item = Input(
            text=text,
            time=self.host.clock.now_ms(),
            source=source,
            sender=self.sender,
            role=self.role,
            origin=self.origin,
            sources=tuple(sources),
            outside=outside,
        )
        await self.host.wake(self.conversation.id, item)

    def job(self, when: datetime, feature: str, text: str = "", *, id: str | None = None) -> Job:
        """A job on the sender's behalf, for `Tx.schedule`. A time without a zone is in theirs.

        By default the job has this call's id, so a call that is run again after a crash schedules it only once.
        """
        if not any(each.name == feature for each in self.host.features.defining("run_job")):
            raise ValueError(f"No feature named {feature!r} has a `run_job`, so this job would never run.")
        due = round((when if when.tzinfo else when.replace(tzinfo=self.zone)).timestamp() * 1000)
        job_id = id or self.id or uuid.uuid4().hex
        return Job(feature, self.conversation.id, job_id, due, self.sender, self.role, self.turn, text)

    async def schedule(self, when: datetime, feature: str, text: str = "", *, id: str | None = None) -> None:
        """Have that feature's `run_job` called at `when`, even after a restart. The parameters are those of `job`."""
        job = self.job(when, feature, text, id=id)
        await self.host.store.write(lambda tx: tx.schedule(job))

    def problem_lines(self, headline: Words, problems: Mapping[str, str]) -> list[str]:
        """Lines for /status about named things that do not work. Only an owner, in private, sees the reasons."""
        if self.role is Role.OWNER and not self.conversation.group:
            reasons = {name: clip(" ".join(redact_diagnostic(why).split()), 500) for name, why in problems.items()}
            return [f"{self.say(headline, name=name)} {why}" for name, why in reasons.items()]
        return [self.say(headline, name=name) for name in problems if self.role >= Role.MEMBER]

    async def require_admin(self) -> None:
        if not await self.host.is_admin(self):
            raise Refused(self.say(ADMINS_ONLY))
