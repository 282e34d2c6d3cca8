"""Front ends in this process, such as the terminal and the HTTP API: their adapter, and their handle on a chat."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from itertools import count
from typing import ClassVar, Protocol
from weakref import WeakSet, WeakValueDictionary

from cachetools import FIFOCache

from bot.core.adapter import Adapter, Gateway, Unreachable
from bot.core.chat import Attachment, Conversation, Incoming, Input, Outgoing, Role, Sender
from bot.core.config import AdapterConfig
from bot.core.errors import ConfigError, Refused
from bot.core.host import Context, Host
from bot.core.model import Json
from bot.core.storage import Tx
from bot.core.words import Language
from bot.kit.secrets import redact
from bot.kit.stream import Answer, ApprovalRequest, Posted, Remark, State, StreamEvent, TurnDone, TurnStarted
from bot.kit.text import parse_command
from bot.store import conversations, inbox, outbox, turns

MAX_UNREAD = 100_000
MAX_TURNS_REMEMBERED = 10_000


class Listener:
    """One front end's unread events, ending in None. It stops listening when the front end lets go of it."""

    def __init__(self, audience: WeakSet["Listener"], since: int) -> None:
        self.audience, self.since = audience, since
        self.unread: asyncio.Queue[StreamEvent | None] = asyncio.Queue()
        self.first_turn: int | None = None
        """It has seen this turn, and every later one, from the start."""
        self.last_turn: int | None = None
        audience.add(self)

    def offer(self, event: StreamEvent) -> None:
        if self.unread.qsize() >= MAX_UNREAD:
            self.unread.get_nowait()
        self.unread.put_nowait(event)

    def leave(self) -> list[StreamEvent]:
        """Stop listening now, and take out what is unread."""
        self.audience.discard(self)
        unread = [self.unread.get_nowait() for _ in range(self.unread.qsize())]
        self.unread.put_nowait(None)
        return [event for event in unread if event]


class Timeline(Protocol):
    """Keeps all that a front end's chats show, for readers who come and go."""

    def observe(self, conversation: Conversation, event: StreamEvent) -> None: ...

    def is_watched(self, conversation: Conversation) -> bool:
        """Whether somebody is reading it just now, so that a message counts as delivered."""

    async def fetch(self, attachment: Attachment) -> bytes: ...


class LocalAdapter(Adapter[Outgoing]):
    wants_timeline: ClassVar[bool] = False
    """Whether commands, their replies, pings and files are to be kept for its chats."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(AdapterConfig(rate_limit=False), gateway)
        self._audiences: WeakValueDictionary[str, WeakSet[Listener]] = WeakValueDictionary()
        self._moments = count(1)
        self._heard: FIFOCache[int, int] = FIFOCache(MAX_TURNS_REMEMBERED)
        """Recent turns that somebody heard to the end, each with the moment of that end."""
        self.polled: set[str] = set()
        """Prefixes of chats whose readers poll the history. There, a message that nobody hears is dropped."""
        self.timeline: Timeline | None = None

    def attach(self, address: str) -> Listener:
        return Listener(self._audiences.setdefault(address, WeakSet()), next(self._moments))

    def hang_up(self, address: str) -> None:
        """End every stream of this conversation, and drop what they have not read."""
        for listener in list(self._audiences.get(address, ())):
            listener.leave()

    async def listen(self) -> None:
        """Front ends hand over their messages themselves."""

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message]

    async def send(self, conversation: Conversation, part: Outgoing) -> None:
        listeners, heard = list(self._audiences.get(conversation.address, ())), self._heard.get(part.turn or 0)
        is_watched = self.timeline and self.timeline.is_watched(conversation)
        if not (listeners or heard or is_watched or conversation.chat.startswith(tuple(self.polled))):
            raise Unreachable("nobody has this conversation open")
        for listener in listeners:
            saw_it = part.turn and listener.first_turn and part.turn >= listener.first_turn
            if not (saw_it or (heard and listener.since > heard)):
                listener.offer(Posted(part))

    async def fetch(self, attachment: Attachment) -> bytes:
        return await (self.timeline.fetch(attachment) if self.timeline else super().fetch(attachment))

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        if self.timeline:
            self.timeline.observe(conversation, event)
        for listener in self._audiences.get(conversation.address, ()):
            if isinstance(event, TurnStarted):
                listener.first_turn, listener.last_turn = listener.first_turn or event.turn, event.turn
            elif isinstance(event, TurnDone) and listener.last_turn:
                self._heard[listener.last_turn] = next(self._moments)
            if listener.first_turn:
                listener.offer(event)

    async def close(self) -> None:
        for audience in self._audiences.values():
            for listener in audience:
                listener.unread.put_nowait(None)


class Chat:
    """A handle on one private conversation, for a program or a front end.

    Made by `Bot.conversation`, or on any `Host`. From then on it keeps the events for `events` to read.
    """

    def __init__(self, host: Host, address: str, name: str, role: Role) -> None:
        if not isinstance(adapter := host.adapter(prefix := address.partition(":")[0]), LocalAdapter):
            raise ConfigError(
                f"Addresses that start with {prefix}: belong to that adapter. Use another prefix, like app:"
            )
        self.address, self._host, self._adapter = address, host, adapter
        self._sender, self._role = Sender(address=address, name=name, vouched=role), role
        self._listener = adapter.attach(address)
        self._id: int | None = None
        self._last_sent = ""

    @property
    def state(self) -> State:
        return "idle" if self._id is None else state_of(self._host, self._id)

    async def send(self, text: str) -> str:
        """Store a message or a /command, to be handled in its turn, and return its id."""
        if not text.strip():
            raise Refused("The message is empty. Write something to send.")
        if self._id is None:
            await self._conversation()
        message_id, now = uuid.uuid4().hex, self._host.clock.now_ms()
        message = Incoming(
            id=message_id, address=self.address, sender=self._sender, text=text, time=now, message_id=message_id
        )
        await self._adapter.gateway.accept([message])
        self._last_sent = message_id
        return message_id

    async def events(self) -> AsyncIterator[StreamEvent]:
        """Yield each event once, until the bot stops. Leaving the loop and starting another loses none."""
        if self._id is None:
            await self._conversation()
        while event := await self._listener.unread.get():
            yield event
        self._listener.unread.put_nowait(None)

    async def exchange(self, text: str) -> AsyncIterator[StreamEvent]:
        """Send `text`. Gives, in place of `events`, its turn and whatever is posted meanwhile, up to one `TurnDone`."""
        return self._follow(self._listener, await self.send(text), text)

    async def submit(self, text: str, metadata: Json) -> AsyncIterator[StreamEvent]:
        """Like `exchange`, for a feature. The text is never read as a command, and its input carries `metadata`."""
        conversation, message_id = await self._conversation(), uuid.uuid4().hex
        item = Input(
            text=redact(text),
            time=self._host.clock.now_ms(),
            sender=self._sender,
            role=self._role,
            message_id=message_id,
            metadata=metadata,
        )
        await self._host.wake(conversation.id, item)
        self._last_sent = message_id
        return self._follow(self._listener, message_id, "")

    async def ask(self, text: str) -> str:
        """Send `text` and return its answer, or raise `Refused` with why there is none.

        It takes no events away from `events`, where any request for approval appears.
        """
        watcher, answer = self._adapter.attach(self.address), ""
        message_id, remarks = await self.send(text), []
        async for event in self._follow(watcher, message_id, text):
            match event:
                case Posted(message) if message.failed and message.reply_to == message_id:
                    raise Refused(message.text)
                case Remark():
                    remarks.append(event.text)
                case Answer(text=said) | Posted(message=Outgoing(text=said)):
                    answer = said
                case TurnDone() if event.error or event.cancelled:
                    raise Refused(event.error or "The turn was stopped.")
        return "\n\n".join(filter(None, [*remarks, answer]))

    async def close(self, unshown: Sequence[StreamEvent] = ()) -> None:
        """Stop listening. Messages that are unread, or were read but are `unshown`, wait for the next listener."""
        listener = self._listener
        messages = [message for event in (*unshown, *listener.leave()) if (message := _as_message(event))]
        others_have_them = any(other.since < listener.since for other in listener.audience)
        if messages and self._id is not None and not others_have_them:
            await self._host.store.write(_put_back, self._id, messages)

    async def cancel(self) -> bool:
        """Stop the running turn, and say whether there was one."""
        return await self._host.controller.stop((await self._conversation()).id)

    async def withdraw(self) -> None:
        """Leave the last message that this `Chat` sent unanswered, if its turn has not begun."""
        await self._host.store.write(inbox.withdraw_message, (await self._conversation()).id, self._last_sent)

    async def approve(self, approval_id: str | None = None) -> None:
        """Agree to a waiting call. The program does so as an owner, whatever this chat's role."""
        await self._host.controller.decide(await self._as_owner(), approval_id, agreed=True)

    async def reject(self, approval_id: str | None = None) -> None:
        await self._host.controller.decide(await self._as_owner(), approval_id, agreed=False)

    async def language(self) -> Language:
        return (await self._conversation()).settings.language

    async def _follow(self, listener: Listener, message_id: str, text: str) -> AsyncIterator[StreamEvent]:
        ours = False
        while event := await listener.unread.get():
            if isinstance(event, TurnStarted):
                if ours and message_id in event.message_ids:  # another message has joined its turn
                    continue
                ours = message_id in event.message_ids
            if ours or isinstance(event, Posted | ApprovalRequest):
                yield event
            elif message := _as_message(event):  # another turn's outcome, which counts as delivered here
                yield Posted(message)
            match event:
                case TurnDone() if ours:
                    return
                case Posted() if not ours and event.message.reply_to == message_id:
                    yield TurnDone()
                    return
                case Posted() if not ours and not parse_command(text):  # it may be the reply to a /stop or a /new
                    is_open = await self._host.store.read(_awaits_answer, self._id or 0, message_id)
                    if not is_open and listener.unread.empty():
                        yield TurnDone("The message was withdrawn before its turn.", cancelled=True)
                        return
        yield TurnDone("The bot stopped first. The message is kept, and will be answered when it next starts.")

    async def _as_owner(self) -> Context:
        conversation = await self._conversation()
        return Context(self._host, conversation, self._sender, Role.OWNER, self._host.config.zone)

    async def _conversation(self) -> Conversation:
        if self._id is not None:
            return await self._host.store.read(conversations.get, self._id)
        conversation = await self._host.store.write(_open, self.address, self._host.config.language or "en")
        self._id = conversation.id
        await self._adapter.gateway.reachable(self.address)
        return conversation


def state_of(host: Host, conversation_id: int) -> State:
    if not host.controller.running(conversation_id):
        return "idle"
    return "awaiting_approval" if host.controller.awaits_approval(conversation_id) else "running"


def _as_message(event: StreamEvent) -> Outgoing | None:
    match event:
        case Posted():
            return event.message.model_copy(update={"turn": None})
        case Answer() | Remark() if event.text:
            return Outgoing(text=event.text, markdown=True)
        case TurnDone(error=str(why)):
            return Outgoing(text=f"⚠️ {why}")
    return None


def _open(tx: Tx, address: str, language: Language) -> Conversation:
    conversation = conversations.ensure(tx, address, None, language)
    tx.announce(outbox.PENDING, conversation.id)
    return conversation


def _put_back(tx: Tx, conversation_id: int, messages: Sequence[Outgoing]) -> None:
    for message in messages:
        outbox.add(tx, conversation_id, message.model_copy(update={"requeued": True}))


def _awaits_answer(tx: Tx, conversation_id: int, message_id: str) -> bool:
    turn = turns.get(tx, conversation_id)
    inputs = [*(turn.inputs if turn else ()), *(item for _, item in inbox.waiting(tx, conversation_id).items())]
    return any(item.message_id == message_id and item.answer == "send" for item in inputs)
