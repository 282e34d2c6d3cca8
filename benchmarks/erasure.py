"""How long it takes to forget one message in a long chat."""

import time

from benchmarks.stage import Language, milliseconds, percentile, scenario, scenario_turn
from bot.builtin.erasure import erasing, tracing
from bot.builtin.search import Search
from bot.core.events import Event, EventType, InputDetails, ResultDetails, StepDetails
from bot.core.model import ToolCall
from bot.kit.text import format_key
from bot.store import conversations, events

SAMPLES = 20
EVENTS_SHOWN = 200
"""How many events follow a message before it leaves the context."""


def fill(db, conversation_id, count, language):
    """Turns of a question and an answer. Every tenth recalls ten earlier messages, and every tenth quotes one."""
    said, dice, written = [], language.dice, 0
    start = db.clock.now_ms() - count * 60_000

    def add(kind, text, turn, **fields):
        nonlocal written
        written += 1
        when = start + written * 60_000
        return events.append(db, conversation_id, Event(kind, when, text, when, turn or when, **fields))

    while written < count:
        quote = dice.choice(said).content if len(said) % 10 == 5 else None
        text = language.sentence(dice.randint(4, 30))
        asked = add(EventType.INPUT, text, None, sender="test:2", details=InputDetails(quote=quote))
        if said and len(said) % 10 == 0:
            found = dice.choices(said, k=10)
            add(EventType.STEP, "", asked.key, details=StepDetails(calls=(ToolCall("1", "recall", "{}"),)))
            details = ResultDetails(call_id="1", sources=tuple(event.key for event in found))
            add(
                EventType.RESULT,
                "\n".join(each.content for each in found),
                asked.key,
                speaker="recall",
                details=details,
            )
        add(EventType.OUTPUT, language.sentence(dice.randint(4, 30)), asked.key)
        said.append(asked)
    query = "INSERT OR IGNORE INTO departures SELECT key, key + ? FROM events WHERE conversation_id = ?"
    db.execute(query, (EVENTS_SHOWN * 60_000, conversation_id))
    return said


def forget(db, features, conversation, message):
    """Milliseconds to find what goes and to erase it, with how many events were rewritten."""
    began = time.perf_counter()
    traced = tracing.trace(db, features, conversation, [message])
    tally = erasing.forget(db, features, traced.erasures)
    return (time.perf_counter() - began) * 1000, tally.copies


async def measure(sized):
    for count in 1000, sized(100_000):
        async with scenario() as bot:
            store, language = bot.host.store, Language()
            chat = await store.write(conversations.ensure, bot.ana.address)
            said = await store.write(fill, chat.id, max(count, 10 * SAMPLES), language)
            await bot.host.feature(Search).indexer.catch_up(chat.id)
            last, *others = language.dice.sample(said, SAMPLES + 1)
            results = [await store.write(forget, bot.host.features, chat, message) for message in others]
            yield f"{count} events: tracing and erasing, p50, ms", percentile([ms for ms, _ in results], 0.5)
            yield f"{count} events: tracing and erasing, slowest, ms", max(ms for ms, _ in results)
            yield f"{count} events: other events rewritten, p50", percentile([copies for _, copies in results], 0.5)
            await bot.host.feature(Search).indexer.catch_up(chat.id)
            await store.empty_log()
            yield f"{count} events: database, MB", store.path.stat().st_size / 1e6
            whole = await milliseconds(scenario_turn(bot.ana, f"/forget {format_key(last.key)}"))
            yield f"{count} events: all of /forget, with rewriting the index and the file, ms", whole
