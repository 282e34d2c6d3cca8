"""Memory, descriptors and the write-ahead log over 100,000 turns, with every default feature at work."""

import asyncio
import itertools
import time
from collections import deque

from benchmarks.stage import FIRST_GUEST, Language, plain_answer, scratch, served
from bot.testing import call

TURNS_A_VISIT = 10
READINGS = 10
# Sooner than by default, so that weeks' worth of compactions, profile updates and meditations fall within the run.
HURRIED = {
    "agents": {"main": {"max_tokens": 6000, "meditation": {"interval": "5s", "min_gap": "10s"}}},
    "profile": {"quiet": "5s"},
}
ERRANDS = {
    "LOOK-IT-UP": call("recall", query="trip"),
    "REMIND-ME": call("remind", text="Tea", in_seconds=2),
    "WRITE-IT-DOWN": call("write_file", path="notes.txt", content="Tea"),
}


def answer(seen):
    if seen.tools and seen.messages[-1]["role"] == "user":
        for errand, reply in ERRANDS.items():
            if f"\n{errand}" in seen.last:
                return reply
    return plain_answer(seen)


def stored(bot):
    queries = {
        "events": "SELECT count(*) FROM events",
        "events waiting for the index": "SELECT count(*) FROM search_queue",
        "turns waiting for a profile update": "SELECT count(*) FROM profile_queue",
        "compacted conversations": "SELECT count(*) FROM archives",
        "conversations that meditated": "SELECT count(previous) FROM meditations",
        "reminders fired": "SELECT count(fired) FROM reminders",
        "model calls": "SELECT sum(calls) FROM usage",
    }
    return {name: bot.count(query) for name, query in queries.items()}


async def measure(sized):
    stretch, people, at_once = sized(100_000 // READINGS // TURNS_A_VISIT) * TURNS_A_VISIT, sized(500), sized(50)
    language, away = Language(), deque(range(FIRST_GUEST, FIRST_GUEST + people))
    errands = itertools.cycle([*ERRANDS, *[""] * 47])

    async def visit_in_turn(bot, visits):
        for _ in visits:
            user = away.popleft()
            for _ in range(TURNS_A_VISIT):
                await bot.ask(user, f"{language.sentence(language.dice.randint(4, 30))}\n{next(errands)}".strip())
            away.append(user)

    with scratch() as folder:
        async with served(folder, **HURRIED) as bot:
            bot.model.default = answer
            for done in range(stretch, stretch * READINGS + 1, stretch):
                visits, began, cpu = iter(range(stretch // TURNS_A_VISIT)), time.perf_counter(), bot.cpu_seconds
                await asyncio.gather(*(visit_in_turn(bot, visits) for _ in range(at_once)))
                yield f"after {done} turns: memory, MB", bot.memory_mb
                yield f"after {done} turns: descriptors", bot.descriptors
                yield f"after {done} turns: WAL, MB", bot.database.with_suffix(".db-wal").stat().st_size / 1e6
                yield f"after {done} turns: CPU a turn, ms", (bot.cpu_seconds - cpu) * 1000 / stretch
                yield f"after {done} turns: turns a second", stretch / (time.perf_counter() - began)
            for figure in stored(bot).items():
                yield figure
            yield "database, MB", bot.database.stat().st_size / 1e6
            yield "warnings and errors logged", len(bot.complaints)
