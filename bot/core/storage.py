"""The store as a feature sees it: transactions, and what one can read and write.

A feature's SQL may use its own tables and read `events`. The kernel's other tables are reached through these methods.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from sqlite3 import Cursor
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar
from zoneinfo import ZoneInfo

from pydantic import JsonValue

from bot.core.chat import Conversation, Input, Outgoing, Role, Sender
from bot.core.clock import Clock
from bot.core.events import Entry, Event
from bot.core.provenance import Origin

P = ParamSpec("P")
T = TypeVar("T")
Parameters = Sequence[Any] | Mapping[str, Any]


class Topic(StrEnum):
    """What the kernel announces to `Store.subscribe`."""

    UNBLOCKED = "unblocked"
    """A chat that had blocked the bot is back."""
    FILE = "file"
    """A message that came with a file has joined the history. Photos and voice notes do not count."""
    CLOCK_SET_BACK = "clock_set_back"
    """The system clock went back while a job was waiting. The conversation id is 0."""


@dataclass(frozen=True, slots=True)
class Person:
    """Someone who talks to the bot, in one chat or in two linked ones."""

    id: str
    """The same for both of their linked chats."""
    addresses: tuple[str, ...]
    zone: ZoneInfo
    has_chosen_zone: bool


@dataclass(frozen=True, slots=True)
class Job:
    """Work that a feature has scheduled. At `due` it is handed to that feature's `run_job`."""

    feature: str
    conversation_id: int
    id: str
    """In one feature and conversation, scheduling an id again replaces the job. Put nobody's words in it."""
    due: int
    """In milliseconds."""
    sender: Sender
    role: Role
    turn: int | None = None
    """The turn that asked for it. Forgetting that turn removes the job."""
    text: str = ""
    """Whatever the feature needs in order to run it. It is exported, and erased words are cut out of it."""

    @property
    def origin(self) -> Origin:
        return Origin(conversation=self.conversation_id, turn=self.turn, person=self.sender.address)


@dataclass(frozen=True, slots=True)
class Unsent:
    """A message in the outbox, without its file's bytes."""

    id: int
    status: Literal["pending", "parked", "failed"]
    message: Outgoing
    file_name: str | None
    file_size: int


@dataclass(frozen=True, slots=True)
class Pending:
    """An input or a command that has not been dealt with yet."""

    conversation_id: int
    source: str
    in_turn: bool
    """Its turn has begun."""


class Values(Protocol):
    """The same small dictionary as `ctx.state`, inside a transaction."""

    def get(self, key: str) -> JsonValue: ...

    def set(self, key: str, value: JsonValue) -> None:
        """Store the value. None removes the key."""


class History(Protocol):
    """One conversation's events. No key can reach another conversation's."""

    def get(self, keys: Iterable[int]) -> dict[int, Event]: ...

    def page(self, after: Event | None = None) -> list[Event]:
        """The next few hundred events, oldest first. Read a long history one page to a transaction."""

    def of_turn(self, turn: int) -> list[Event]:
        """The events of a turn, oldest first."""

    def leading_to(self, last: Event, limit: int) -> list[Event]:
        """The events of `last`'s turn up to it, oldest first. Past `limit`, the oldest are left out."""

    def with_files(self) -> list[Event]:
        """The messages that came with a file."""

    def context(self) -> list[Entry]:
        """What the model is shown now, oldest first."""

    def open_turn(self) -> int | None:
        """The turn that has begun and not ended."""

    def next_key(self) -> int:
        """A key that is above every stored event's."""

    def add(self, event: Event, shown_as: str | None = None) -> Entry:
        """Add an input or an answer to the history and the context, during your own turn or while there is none."""

    def hide(self, keys: Iterable[int]) -> None:
        """Take these events out of the context. They stay stored."""

    def add_sources(self, key: int, sources: Sequence[int]) -> None:
        """Record that the event, or the turn that it began, was given those events' words."""

    def sources_of_turn(self, turn: int) -> list[int]:
        """The keys of the events, in this conversation or another, whose words the turn's events and notes held."""

    def note_links(self, name: str, fingerprints: Sequence[str] | None) -> None:
        """Let the model follow the addresses in something that a person gave, such as a file. None ends that."""


class Queues(Protocol):
    """One conversation's inbox and outbox."""

    def waiting(self) -> dict[int, Input]:
        """The inputs and commands in the inbox, by id."""

    def drop(self, input_ids: Iterable[int]) -> None:
        """Remove inputs from the inbox."""

    def unsent(self) -> list[Unsent]: ...

    def withdraw(self, message_id: int, *, only_parked: bool = False) -> None:
        """Remove a message from the outbox, by the id that `Tx.send` returned."""

    def is_blocked(self) -> bool:
        """Whether the person has blocked the bot, or the group has removed it."""


class Tx(Protocol):
    """One atomic unit of work: all that it does is committed, or none of it.

    It runs on the store's thread, so it must be quick and must not touch the event loop.
    """

    @property
    def clock(self) -> Clock: ...

    def execute(self, sql: str, parameters: Parameters = (), /) -> Cursor:
        """Run one SQL statement. One that would begin or end a transaction is refused."""

    def executemany(self, sql: str, rows: Iterable[Parameters], /) -> Cursor: ...

    def send(self, conversation_id: int, message: Outgoing) -> int:
        """Put a message in the outbox, and return its id there. Give it an `origin`, so that erasure finds it."""

    def wake(self, conversation_id: int, item: Input) -> None:
        """Put an input in the inbox. It starts a turn or, with `answer="none"`, only joins the history."""

    def schedule(self, job: Job) -> None:
        """Store a job, to be run once at its time."""

    def unschedule(self, feature: str, conversation_id: int, job_id: str) -> None: ...

    def jobs(self, feature: str, conversation_id: int | None = None) -> list[Job]:
        """The feature's waiting jobs, soonest first: in one conversation or, with None, in all."""

    def announce(self, topic: str, conversation_id: int) -> None:
        """Tell the topic's subscribers, once this unit is committed, that the conversation has work for them."""

    def state(self, owner: str, conversation_id: int | None = None) -> Values:
        """The values of `owner` in one conversation or, with None, for the whole bot."""

    def history(self, conversation_id: int) -> History: ...

    def queues(self, conversation_id: int) -> Queues: ...

    def pending(self) -> list[Pending]:
        """The unfinished work of every conversation."""

    def conversation(self, conversation_id: int) -> Conversation: ...

    def conversations(self) -> list[Conversation]: ...

    def platform_name(self, conversation_id: int) -> str:
        """What the platform calls the group or the topic. Empty if it has not said."""

    def find_conversation(self, address: str) -> Conversation | None: ...

    def open_conversation(self, address: str, group: str | None = None) -> Conversation:
        """The conversation at the address, which is created if there is none."""

    def change_settings(self, conversation_id: int, /, **changes: str | None) -> None:
        """Change fields of the conversation's `Settings`."""

    def aliases(self, address: str) -> set[str]:
        """The address, and every other that has led to the same conversation."""

    def person(self, address: str) -> Person: ...

    def role(self, sender: Sender, conversation: Conversation) -> Role | None:
        """The sender's role there just now. None if they may not use the bot there."""

    def owners(self) -> list[str]:
        """The addresses of the bot's owners."""

    def let_in(self, address: str, *, as_owner: bool = False) -> None:
        """Give a person access, as an owner's /allow does. An owner stays one."""


Migration = str | Callable[[Tx], None]
"""One step in a feature's tables: SQL statements, or a function for what SQL cannot do."""


class Store(Protocol):
    """Runs units of work. Each is a plain function whose first parameter is a `Tx`."""

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on one snapshot of what is committed."""

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` atomically and return once it is on disk. Cancelling the caller does not withdraw it."""

    async def persist(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `write`, but waits out a full disk or a locked file. For recording what has already happened."""

    def subscribe(self, topic: str, listener: Callable[[int], None]) -> None:
        """Have `listener` called with a conversation's id whenever a committed unit has announced the topic."""
