"""Overheard talk and edits join the history without a turn, and may take only so much of the context."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate
from zoneinfo import ZoneInfo

from bot.context import render
from bot.core.chat import Conversation
from bot.core.events import Event
from bot.core.storage import Tx
from bot.kit.text import format_key
from bot.kit.tokens import estimate
from bot.store import events, groups, projection

MAX_SHOWN = 100
BUDGET_SHARE = 4


def take_in(tx: Tx, conversation: Conversation, asides: Iterable[Event], zone: ZoneInfo, budget: int) -> None:
    conversation_id, room = conversation.id, budget // BUDGET_SHARE
    for event in asides:
        if _is_kept(tx, conversation, event):
            shown = marked(tx, conversation_id, events.append(tx, conversation_id, event))
            entry = render.input_entry(shown, zone, in_group=conversation.group is not None)
            projection.put(tx, conversation_id, render.shortened(entry, room // 2))
    _trim(tx, conversation_id, room)


def marked(tx: Tx, conversation_id: int, event: Event) -> Event:
    """A stored input as the model is shown it: an aside has a mark that says what it is."""
    if not (mark := str(event.aside or "")):
        return event
    if event.aside == "edit":
        before = [each for each in groups.versions(tx, conversation_id, event) if each.key < event.key] or [event]
        mark = f"{'overheard; ' if before[0].aside else ''}edit of evt_{format_key(before[0].key)}"
        if event.turn and before[-1].content == event.content:
            mark = "asked again"
    return replace(event, content=f"[{mark}] {event.content}")


def _is_kept(tx: Tx, conversation: Conversation, event: Event) -> bool:
    if event.aside == "overheard":
        # Asked again, because it may have come on the heels of the command that turned listening off.
        return bool(conversation.group and groups.standing(tx, conversation.group).listening)
    earlier = groups.versions(tx, conversation.id, event)  # none for a command, or for what has been erased
    return bool(earlier) and earlier[-1].content != event.content


def _trim(tx: Tx, conversation_id: int, room: int) -> None:
    """Take the oldest overheard talk out of the context, until the rest fits. No request has held it yet."""
    unseen = groups.asides_since_last_turn(tx, conversation_id)
    fitting = sum(size <= room for size in accumulate(estimate(text) for _, text in unseen[:MAX_SHOWN]))
    projection.remove(tx, conversation_id, [key for key, _ in unseen[fitting:]])
