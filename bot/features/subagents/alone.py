"""A conversation that is held with a sub-agent itself, and not with the entry agent."""

from dataclasses import replace

from bot import AgentConfig, Context, Event, EventType, Message, Tx
from bot.features.subagents import calling
from bot.features.subagents.config import SubAgentConfig
from bot.store import events, state

_OWNER, _KEY = "subagents", "rounds"


async def begin(ctx: Context) -> Context:
    """Store the input, which opens a turn."""

    def write(tx: Tx) -> int:
        key, news = events.next_key(tx), ctx.inputs[0]
        event = Event(EventType.INPUT, news.time, news.text, key, key, sender=ctx.sender.address)
        events.append(tx, ctx.conversation.id, event)
        events.add_sources(tx, key, _keys(tx, ctx.conversation.id))  # the rounds that the agent will be shown
        return key

    return replace(ctx, turn=await ctx.host.store.write(write))


async def answer(ctx: Context, agent: AgentConfig) -> str:
    """The agent sees its last `resume_context_rounds` rounds. They are kept as keys, so erasure reaches them."""
    store, here = ctx.host.store, ctx.conversation.id
    text = await calling.run(ctx, agent, ctx.inputs[0].text, await store.read(_history, here))

    def write(tx: Tx) -> None:
        event = Event(EventType.OUTPUT, tx.clock.now_ms(), text, turn=ctx.turn, sender=ctx.sender.address)
        keys = [*_keys(tx, here), ctx.turn, events.append(tx, here, event).key]
        state.put(
            tx, here, _OWNER, _KEY, [*keys[max(len(keys) - 2 * SubAgentConfig.of(agent).resume_context_rounds, 0) :]]
        )

    await store.persist(write)
    return text


def _keys(tx: Tx, conversation_id: int) -> list[int]:
    stored = tx.state(_OWNER, conversation_id).get(_KEY)
    return [key for key in stored if isinstance(key, int)] if isinstance(stored, list) else []


def _history(tx: Tx, conversation_id: int) -> list[Message]:
    found = tx.history(conversation_id).get(_keys(tx, conversation_id))
    return [
        Message("user" if event.type is EventType.INPUT else "assistant", event.content)
        for _, event in sorted(found.items())
    ]
