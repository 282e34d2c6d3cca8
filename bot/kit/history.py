"""Reads a history: page by page, and each event as text, whole or as a one-line card with its key."""

from collections.abc import AsyncIterator, Collection, Iterable
from datetime import datetime, tzinfo

from bot.core.events import Event, EventType
from bot.core.host import Context
from bot.core.storage import Store, Tx
from bot.kit.text import first_line, format_key, parse_key


def card_heading(event: Event, zone: tzinfo) -> str:
    """The part of a card before the event's words: its time, its key and who spoke."""
    star = "★ " if event.starred else ""
    time = datetime.fromtimestamp(event.time / 1000, zone)
    who = "you" if event.type is EventType.OUTPUT else event.source or first_line(event.speaker, 20)
    return f"- {star}{time:%Y-%m-%d %H:%M} [{format_key(event.key)}] {who}{': ' if who else ''}"


def card_line(event: Event, zone: tzinfo, tool_steps: int = 0) -> str:
    """The event's index card."""
    text = first_line(event.content) or " ".join(f"({file.kind})" for file in event.attachments)
    steps = f" ({tool_steps} tool step{'s' * (tool_steps > 1)})" if tool_steps else ""
    return f"{card_heading(event, zone)}{text}{steps}"


def original(event: Event, without_tools: Collection[str] = ()) -> str:
    """The event's whole text: its content, then a line for each call that it made and each file that came with it."""
    calls = [f"{call.name}({call.arguments})" for call in event.calls if call.name not in without_tools]
    files = [f"[{file.kind}{': ' if file.name else ''}{file.name}]" for file in event.attachments]
    return "\n".join(filter(None, [event.content, *calls, *files]))


async def readable(ctx: Context, keys: Iterable[str]) -> dict[int, Event]:
    """The events with these keys, as a model writes them, that are in this conversation and that its agent may read."""
    wanted = list(filter(None, map(parse_key, keys)))
    stored = await ctx.host.store.read(lambda tx: tx.history(ctx.conversation.id).get(wanted))
    return {key: event for key, event in stored.items() if event.namespace in ctx.agent.readable_namespaces}


async def pages(store: Store, conversation_id: int) -> AsyncIterator[list[Event]]:
    """Every event, oldest first. Each page is a read of its own, since a long one would keep erased text in the log."""
    page: list[Event] = []
    while page := await store.read(_next_page, conversation_id, page[-1] if page else None):
        yield page


def _next_page(tx: Tx, conversation_id: int, after: Event | None) -> list[Event]:
    return tx.history(conversation_id).page(after)
