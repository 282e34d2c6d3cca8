"""Adds a program's messages to a conversation without asking for a turn."""

from typing import Literal

from adapters.web.api import Body, Content
from bot.context import render
from bot.core.chat import Conversation, Input, Role, Sender
from bot.core.config import Config
from bot.core.details import InputDetails, OutputDetails
from bot.core.events import Event, EventType
from bot.core.secrets import redact
from bot.core.storage import Db
from bot.store import events, inbox, people, projection, turns


class Given(Body):
    role: Literal["user", "assistant", "system"]
    content: Content

    def as_input(self, db: Db, conversation: Conversation) -> Input:
        owner = Sender(address=conversation.address, vouched=Role.OWNER)
        text, now = redact(self.content), db.clock.now_ms()
        return Input(text=text, time=now, source=self.role, sender=owner, role=Role.OWNER)


def add(db: Db, config: Config, conversation: Conversation, given: Given) -> None:
    """While the loop has work it is the only writer, so the message queues as an input labelled with its role."""
    here, news = conversation.id, given.as_input(db, conversation)
    if turns.get(db, here) or inbox.count_waiting(db, here):
        inbox.add(db, here, news.model_copy(update={"answer": "none"}))
        return
    is_answer = given.role == "assistant"
    event = Event(
        EventType.OUTPUT if is_answer else EventType.INPUT,
        news.time,
        news.text,
        namespace=config.entry_agent.memory.path,
        sender=conversation.address,
        details=OutputDetails() if is_answer else InputDetails(source="system" if given.role == "system" else None),
    )
    event, zone = events.append(db, here, event), people.zone(db, conversation.address, config.zone)
    projection.put(db, here, render.assistant_entry(event) if is_answer else render.input_entry(event, zone, False))
