"""A front end's handle on one conversation."""

import uuid
from collections.abc import AsyncIterator
from typing import Literal

from bot.core.chat import Conversation, Incoming, Role, Sender
from bot.core.command import parse_command
from bot.core.errors import Refused
from bot.core.host import Context
from bot.core.storage import Db
from bot.core.stream import Answer, Posted, StreamEvent, TurnDone, TurnStarted
from bot.core.words import Language
from bot.runtime.host import Runtime
from bot.store import conversations, erasure, turns


class Chat:
    """Made by `Bot.conversation`. From then on it keeps the conversation's events for `events` to read."""

    def __init__(self, runtime: Runtime, address: str, name: str, role: Role) -> None:
        self.address, self._runtime = address, runtime
        self._sender = Sender(address=address, name=name, vouched=role)
        self._adapter = runtime.local_adapter(address.partition(":")[0])
        self._listener = self._adapter.attach(address)
        self._id: int | None = None

    @property
    def state(self) -> Literal["idle", "running", "awaiting_approval"]:
        if self._id is None or not self._runtime.loops.running(self._id):
            return "idle"
        return "awaiting_approval" if self._runtime.approvals.waiting_in(self._id) else "running"

    async def send(self, text: str) -> str:
        """Store a message or a /command, to be handled in its turn, and return its id."""
        if not text.strip():
            raise Refused("The message is empty. Write something to send.")
        await self._conversation()
        message_id, now = uuid.uuid4().hex, self._runtime.clock.now_ms()
        message = Incoming(
            id=message_id, address=self.address, sender=self._sender, text=text, time=now, message_id=message_id
        )
        await self._adapter.gateway.accept([message])
        return message_id

    async def events(self) -> AsyncIterator[StreamEvent]:
        """Each event once, until the bot stops. Leaving the loop and starting another loses none."""
        if self._id is None:
            await self._conversation()
        while event := await self._listener.unread.get():
            yield event
        self._listener.unread.put_nowait(None)

    async def ask(self, text: str) -> str:
        """Send `text` and return its answer, or raise `Refused` with why there is none.

        It takes no events away from `events`, where any request for approval appears.
        """
        watcher, ours = self._adapter.attach(self.address), False
        message_id = await self.send(text)
        while event := await watcher.unread.get():
            match event:
                case TurnStarted():
                    ours = message_id in event.message_ids
                case Posted() if event.message.reply_to == message_id:
                    return event.message.text
                case Answer() if ours:
                    return event.text
                case TurnDone() if ours:
                    raise Refused(event.error or "The turn was stopped.")
                case Posted() if not ours and not parse_command(text):  # it may be the reply to a /stop or a /new
                    is_open = await self._runtime.store.read(_awaits_answer, self._id or 0, message_id)
                    if not is_open and watcher.unread.empty():
                        raise Refused("The message was withdrawn before its turn.")
        raise Refused("The bot stopped first. The message is kept, and will be answered when it next starts.")

    async def cancel(self) -> bool:
        """Stop the running turn, and say whether there was one."""
        return await self._runtime.stop((await self._conversation()).id)

    async def approve(self, approval_id: str | None = None) -> None:
        """Agree to a waiting call. The program does so as an owner, whatever this chat's role."""
        await self._runtime.decide(await self._as_owner(), approval_id, agreed=True)

    async def reject(self, approval_id: str | None = None) -> None:
        await self._runtime.decide(await self._as_owner(), approval_id, agreed=False)

    async def language(self) -> Language:
        return (await self._conversation()).settings.language

    async def _as_owner(self) -> Context:
        conversation = await self._conversation()
        return Context(self._runtime, conversation, self._sender, Role.OWNER, self._runtime.config.zone)

    async def _conversation(self) -> Conversation:
        store = self._runtime.store
        if self._id is not None:
            return await store.read(conversations.get, self._id)
        conversation = await store.write(
            conversations.ensure, self.address, None, self._runtime.config.language or "en"
        )
        self._id = conversation.id
        await self._adapter.gateway.reachable(self.address)
        self._runtime.delivery.workers.wake(conversation.id)
        return conversation


def _awaits_answer(db: Db, conversation_id: int, message_id: str) -> bool:
    turn = turns.get(db, conversation_id)
    inputs = [*(turn.inputs if turn else ()), *(news for _, news in erasure.waiting(db, conversation_id))]
    return any(news.message_id == message_id and news.answer == "send" for news in inputs)
