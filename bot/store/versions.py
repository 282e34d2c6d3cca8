"""Requests that come again: the last message edited, or repeated by /retry.

Both are stored as a further version of the message, so /forget takes them all together. A retry's text is unchanged.
"""

from dataclasses import dataclass, replace

from bot.core.chat import Input
from bot.core.events import Event, EventType, InputDetails, ResultDetails
from bot.core.model import Message, ToolCall
from bot.core.storage import Tx
from bot.kit.text import parse_command
from bot.store import events, groups, projection

WITHDRAWN = "(This answer was set aside by /retry.)"


def of(tx: Tx, conversation_id: int, item: Input) -> list[Event]:
    """The stored versions of the input's message, oldest first."""
    return groups.versions(tx, conversation_id, as_event(item))


def as_event(item: Input) -> Event:
    """As much of the input as it takes to look up its message's versions."""
    return Event(EventType.INPUT, item.time, item.text, sender=item.sender.address, source_id=item.message_id)


def last_request(tx: Tx, conversation_id: int, person: str) -> Event | None:
    """The person's latest message to the bot, if it is still in the context."""
    query = """SELECT max(p.key) FROM projection p CROSS JOIN events e ON e.key = p.key
               WHERE p.conversation_id = ? AND p.type = 'external_input' AND e.sender = ? AND e.source_id IS NOT NULL
               AND json_extract(e.details, '$.source') IS NULL
               AND (e.turn IS NOT NULL OR json_extract(e.details, '$.aside') IS NULL)"""
    key = tx.execute(query, (conversation_id, person)).fetchone()[0]
    return events.get(tx, conversation_id, [key]).get(key) if key else None


def edit_as_request(tx: Tx, conversation_id: int, item: Input, turn: int | None = None) -> Input | None:
    """A waiting edit as a request, if it changes its sender's last message or, given a turn, one of that turn's."""
    if item.aside != "edit" or item.answer != "none" or parse_command(item.text):
        return None
    if not (stored := of(tx, conversation_id, item)) or stored[-1].content == item.text:
        return None
    if turn:
        return item.model_copy(update={"answer": "send"}) if any(each.turn == turn for each in stored) else None
    last = last_request(tx, conversation_id, item.sender.address)
    return as_request(item, stored[0]) if last in stored else None


def as_request(item: Input, first: Event) -> Input:
    """A new version of a message, to be answered, with the files and the quote that its first version had."""
    assert isinstance(first.details, InputDetails)
    kept = {name: getattr(first.details, name) for name in ("attachments", "quote", "quotes_bot", "outside", "sources")}
    return item.model_copy(update={"answer": "send", "aside": "edit", "metadata": first.details.metadata, **kept})


def withdraw_answer(tx: Tx, conversation_id: int, item: Input) -> None:
    """For a retry, hide the earlier answer from the model. Its entry stays, or recall would bring it back."""
    stored = of(tx, conversation_id, item)
    if not stored or stored[-1].content != item.text:
        return
    answered_in = {each.turn for each in stored if each.turn}
    for entry in projection.load(tx, conversation_id):
        if entry.type is EventType.OUTPUT and entry.turn in answered_in:
            projection.put(tx, conversation_id, replace(entry, message=Message("assistant", WITHDRAWN)))


@dataclass(frozen=True, slots=True)
class Earlier:
    """What was done for the earlier versions of a turn's messages."""

    calls: list[tuple[ToolCall, Event]]
    """Each with its result. Sub-agents' calls are among them."""
    is_retry: bool


def earlier(tx: Tx, conversation_id: int, turn: int | None, inputs: tuple[Input, ...]) -> Earlier:
    messages = [of(tx, conversation_id, item) for item in inputs if item.aside]
    calls = []
    for past in {each.turn for stored in messages for each in stored if each.turn and each.turn != turn}:
        made: dict[tuple[str, str], ToolCall] = {}
        for event in events.of_turn(tx, conversation_id, past):
            made |= {(event.namespace, call.id): call for call in event.calls}
            if isinstance(event.details, ResultDetails) and (
                call := made.get((event.namespace, event.details.call_id))
            ):
                calls.append((call, event))
    return Earlier(calls, any(len(stored) > 1 and stored[-1].content == stored[-2].content for stored in messages))
