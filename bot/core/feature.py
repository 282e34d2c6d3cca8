"""The extension point: what a feature can add to the bot, and when each of its methods runs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Literal, Protocol, cast

from bot.core.chat import Conversation
from bot.core.command import Command
from bot.core.config import Config
from bot.core.events import Event
from bot.core.host import Context, F, Host
from bot.core.model import Attempt, Completion, Json, ModelChoice, ModelError, Request
from bot.core.provenance import Note, Origin
from bot.core.storage import Job, Migration, Tx
from bot.core.tool import Tool
from bot.kit.settings import Section

if TYPE_CHECKING:
    from fastapi import APIRouter


@dataclass(frozen=True, slots=True)
class ToolUse:
    """One call of a tool, as a hook sees it."""

    name: str
    arguments: Json
    output: str = ""


@dataclass(frozen=True, slots=True)
class Hook:
    """Runs around tool calls. A `pre_tool_use` hook blocks the call by returning the reason; the others observe."""

    when: Literal["pre_tool_use", "post_tool_use", "post_tool_use_failure"]
    run: Callable[[Context, ToolUse], Awaitable[str | None]]
    tools: str = "*"
    """A regular expression for the tool's whole name. Empty or `*` matches all."""

    def matches(self, name: str) -> bool:
        return self.tools in ("", "*") or re.fullmatch(self.tools, name) is not None


@dataclass(frozen=True, slots=True)
class ModelCall:
    """One finished model call, with its completion or its error."""

    model: ModelChoice
    request: Request
    milliseconds: int
    completion: Completion | None = None
    error: ModelError | None = None


class ErasedWords(Protocol):
    """Recognises the words of an erased message. Each method returns the text unchanged if it holds none."""

    def cut(self, text: str, written: int | None) -> str: ...

    def cut_copy(self, text: str, sources: Sequence[int]) -> str: ...

    def cut_quote(self, quote: str) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Erasure:
    """What one conversation is about to lose. Whatever was derived from it goes too, and nothing else."""

    conversation: Conversation
    events: Sequence[Event] = ()
    everything: bool = False
    """The whole conversation goes, and `events` is left empty."""
    expired: bool = False
    """They aged out, and nobody asked for them to be forgotten: cards and lessons drawn from them may stay."""
    rewritten: Sequence[tuple[Event, Event]] = ()
    """Events that stay but have words cut out, each as it was and as it will be."""
    keys: frozenset[int] = frozenset()
    """Of all the events that go: `events`, any in other conversations, and any that had already expired."""
    turns: frozenset[int] = frozenset()
    """The turns that go, with the work that they started."""
    emptied: int | None = None
    """Another conversation, all of which goes."""
    words: ErasedWords | None = None
    """None unless a person has asked for a message to be forgotten."""
    named: int | None = None
    """The key that the person gave, if it is of this conversation."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", self.keys | {event.key for event in self.events})

    def takes(self, origin: Origin | None) -> bool:
        """Whether something with this origin goes."""
        return self.everything or bool(origin and (origin.turn in self.turns or origin.conversation == self.emptied))

    def cut(self, text: str, written: int | None = None) -> str:
        """The model's text without the erased words. `written` is the turn that wrote it, if that is known."""
        return self.words.cut(text, written) if self.words else text

    def cut_copy(self, text: str, sources: Sequence[int]) -> str:
        """A text that was made from those events, without what it has from any that go."""
        return self.words.cut_copy(text, sources) if self.words else text


@dataclass(frozen=True, slots=True)
class ExportFile:
    """A file in the archive that /export sends. It goes in a folder named after its feature."""

    name: str
    content: str | bytes | Callable[[], BinaryIO]
    """For a large file, a function that opens it. That is called later, on a thread."""


@dataclass(frozen=True, slots=True)
class Revocation:
    """A person or a group that has just been shut out."""

    addresses: frozenset[str]

    def covers(self, conversation: Conversation, person: str) -> bool:
        """Whether work that the person at this address has in that conversation must end."""
        return person in self.addresses or conversation.group in self.addresses


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of `cardloop doctor`."""

    subject: str
    verdict: Literal["ok", "note", "warn", "FAIL"]
    text: str


class Feature:
    """Something that the bot can do.

    Pass tools, commands and hooks to the constructor; subclass for the rest. Every method is optional.
    """

    config_sections: ClassVar[Sequence[type[Section]]] = ()
    """Its parts of the configuration. They are checked at the start, and appear in `cardloop schema`."""
    migrations: ClassVar[Sequence[Migration]] = ()
    """The steps that build its tables, oldest first. Each runs once. Only ever add to the end."""
    requires: ClassVar[Sequence[type["Feature"]]] = ()
    """The features that it uses through `host.feature`. They start before it and stop after it."""

    def __init__(
        self, name: str, *, tools: Sequence[Tool] = (), commands: Sequence[Command] = (), hooks: Sequence[Hook] = ()
    ) -> None:
        self.name, self.tools, self.commands, self.hooks = name, tools, commands, hooks

    async def start(self, host: Host) -> None:
        """Runs before any turn or command does. Raising `ConfigError` stops the bot with that message."""

    async def serve(self, host: Host) -> None:
        """A background service: cancelled when the bot stops, and started again if it raises."""

    async def stop(self, host: Host) -> None:
        """Runs at a clean stop, after the last turn and while messages can still be sent."""

    def offer(self, ctx: Context) -> Sequence[Tool]:
        """The tools for this turn, before its role and its agent's list narrow them."""
        return self.tools

    async def needed_tools(self, ctx: Context) -> Collection[str]:
        """The names of on-demand tools that the model has a use for just now. It is asked before every step."""
        return ()

    async def prompt(self, ctx: Context) -> str:
        """A section of the system prompt. Keep it the same from turn to turn, or providers' caches miss."""
        return ""

    async def child_prompt(self, ctx: Context) -> str:
        """A section of the system prompt of a sub-agent, which is `ctx.agent`. It is not shown `prompt`."""
        return ""

    async def note(self, ctx: Context) -> str | Note:
        """What is true just now. It is attached to the turn's input and stays there, unchanged."""
        return ""

    async def turn_note(self, ctx: Context) -> str | Note:
        """What the model should have before it for this turn alone. Its sources are stored, and its text is not."""
        return ""

    async def sources_of(self, ctx: Context, use: ToolUse) -> Sequence[int]:
        """The keys of events whose words any tool's result holds by way of something that this feature keeps."""
        return ()

    async def before_model(self, ctx: Context, request: Request) -> Request | None:
        """Runs before every model call, in a turn or not. Return a request to send instead, or raise `Refused`."""
        return None

    async def after_model(self, ctx: Context, call: ModelCall) -> None:
        """Runs after every model call that was not cancelled."""

    async def after_turn(self, ctx: Context) -> None:
        """Runs once a turn has ended, however it ended."""

    def run_job(self, tx: Tx, job: Job) -> None:
        """Do a job that it has scheduled. The job is removed in this same transaction, so it happens exactly once.

        If this raises, nothing of it is kept, and the job is tried again later.
        """

    async def erase_files(self, host: Host, erasure: Erasure) -> str | None:
        """Remove what is kept outside the database. Runs first, so after a crash it may run again.

        It may return a line for /forget's reply that says what went, and so may `erase_rows`.
        """
        return None

    def erase_rows(self, tx: Tx, erasure: Erasure) -> str | None:
        """Remove what is kept in the database, in the transaction that then deletes the events."""
        return None

    def drawn_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        """The texts that it has drawn from these events and keeps showing the model. Copies of them are erased too."""
        return ()

    def kept_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        """The same for texts that the model sees only now and then, such as a reminder's in a listing."""
        return ()

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """Give /export what `/forget all` would erase. Unless `whole`, give only what is the sender's own."""
        return ()

    async def revoke(self, ctx: Context, revoked: Revocation) -> Sequence[str]:
        """End the work that `revoked` covers, in every conversation, and return lines that say what ended."""
        return ()

    async def status(self, ctx: Context) -> Sequence[str]:
        """Lines for /status."""
        return ()

    def counts(self, tx: Tx) -> Mapping[str, int]:
        """How much unfinished work it has in the whole bot, by name, for /health and the console."""
        return {}

    def check(self, config: Config) -> Iterable[Finding]:
        """Look at its set-up for `cardloop doctor`, without changing anything. The feature has not been started."""
        return ()

    def tool_names(self, config: Config) -> Iterable[str]:
        """For `doctor`, the tools that it may offer. A prefix and `*` stands for those known only once it runs."""
        return [tool.name for tool in self.tools]

    def routes(self) -> "APIRouter | None":
        """Its HTTP routes, which the web adapter serves behind its token. Import FastAPI only in here."""
        return None


class Meter(Feature, ABC):
    """The kind of feature that sees every attempt at a model call, retries and fallbacks included."""

    @abstractmethod
    def is_spent(self, ctx: Context) -> bool:
        """Whether a call would be refused just now, so that paying for anything to prepare it would be wasted."""

    @abstractmethod
    def admit(self, ctx: Context, request: Request) -> AbstractAsyncContextManager[None]:
        """Entered just before each attempt, and left once it is counted. Raising `Refused` ends the whole call."""

    @abstractmethod
    def count(self, ctx: Context, attempt: Attempt) -> None:
        """Runs after each attempt that a provider may bill. It cannot wait, because the call may be cancelled."""


class Responder(Feature, ABC):
    """The kind of feature that answers some turns itself, in place of the entry agent.

    The turn is stored, resumed and ended like any other. Only this feature's `after_turn` hears of it, and of no other.
    """

    @abstractmethod
    def takes_turn(self, ctx: Context) -> bool: ...

    @abstractmethod
    async def answer(self, ctx: Context) -> str:
        """The turn's answer. Raising `CardloopError` ends the turn with that message."""


class Features(tuple[Feature, ...]):
    """The loaded features, in order. What it picks out is remembered, because every turn asks."""

    def __init__(self, _: Iterable[Feature]) -> None:
        self._picked: dict[object, Any] = {}

    def defining(self, method: str) -> Sequence[Feature]:
        """Those that have their own version of this method of `Feature`."""
        if method not in self._picked:
            inherited = getattr(Feature, method)
            self._picked[method] = tuple(
                f for f in self if getattr(getattr(f, method), "__func__", None) is not inherited
            )
        return cast(Sequence[Feature], self._picked[method])

    def of_kind(self, kind: Callable[..., F]) -> Sequence[F]:
        """Those that are instances of this class."""
        if kind not in self._picked:
            self._picked[kind] = tuple(feature for feature in self if isinstance(feature, cast(type, kind)))
        return cast(Sequence[F], self._picked[kind])


def in_start_order(features: Sequence[Feature]) -> list[Feature]:
    """The features in their own order, except that each comes after those that it requires."""
    ordered: list[Feature] = []
    seen: set[int] = set()

    def add(feature: Feature) -> None:
        if id(feature) not in seen:
            seen.add(id(feature))
            for other in features:
                if isinstance(other, tuple(feature.requires)):
                    add(other)
            ordered.append(feature)

    for feature in features:
        add(feature)
    return ordered
