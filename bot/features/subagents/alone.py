"""A conversation that is held with a sub-agent itself, and not with the entry agent."""

from dataclasses import replace

from bot.core.config_agent import AgentConfig
from bot.core.events import Event, EventType
from bot.core.host import Context
from bot.core.model import Message
from bot.core.storage import Db
from bot.features.subagents import calling
from bot.store import events, state

_OWNER, _KEY = "subagents", "rounds"


async def begin(ctx: Context) -> Context:
    """Store the input, which opens a turn."""

    def write(db: Db) -> int:
        key, news = events.next_key(db), ctx.inputs[0]
        event = Event(EventType.INPUT, news.time, news.text, key, key, sender=ctx.sender.address)
        events.append(db, ctx.conversation.id, event)
        events.add_sources(db, key, _keys(db, ctx.conversation.id))  # the rounds that the agent will be shown
        return key

    return replace(ctx, turn=await ctx.host.store.write(write))


async def answer(ctx: Context, agent: AgentConfig) -> str:
    """The agent sees its last `resume_context_rounds` rounds. They are kept as keys, so erasure reaches them."""
    store, here = ctx.host.store, ctx.conversation.id
    text = await calling.run(ctx, agent, ctx.inputs[0].text, await store.read(_history, here))

    def write(db: Db) -> None:
        event = Event(EventType.OUTPUT, db.clock.now_ms(), text, turn=ctx.turn, sender=ctx.sender.address)
        keys = [*_keys(db, here), ctx.turn, events.append(db, here, event).key]
        state.put(db, here, _OWNER, _KEY, [*keys[max(len(keys) - 2 * agent.resume_context_rounds, 0) :]])

    await store.persist(write)
    return text


def _keys(db: Db, conversation_id: int) -> list[int]:
    stored = state.get(db, conversation_id, _OWNER, _KEY)
    return [key for key in stored if isinstance(key, int)] if isinstance(stored, list) else []


def _history(db: Db, conversation_id: int) -> list[Message]:
    found = events.get(db, conversation_id, _keys(db, conversation_id))
    return [
        Message("user" if event.type is EventType.INPUT else "assistant", event.content)
        for _, event in sorted(found.items())
    ]
