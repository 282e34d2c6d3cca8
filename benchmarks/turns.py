"""An ordinary turn through `cardloop run`: latency, throughput, prompt size and what a provider would bill."""

import asyncio
import os
import random
from os.path import commonprefix

from benchmarks.stage import CARDLOOP, FIRST_GUEST, OWNER, WITH_BYTECODE, milliseconds, percentile, scratch, served
from bot.testing import Seen, tokens

WORDS = "we should plan the trip to a quiet town by train and then talk about work food rain books music or old friends"
MESSAGE_CHARACTERS = 400
WINDOW_TOKENS = 32_000
CACHED_REQUESTS = 8
CACHED_PRICE = 0.1


async def overhead_tokens(bot, user):
    """The system prompt and the tool schemas, at four ASCII characters to a token."""
    await bot.ask(user)
    seen = bot.model.last
    return tokens(Seen(seen.body | {"messages": seen.messages[:1]}).prompt)


async def show_help():
    command = await asyncio.create_subprocess_exec(
        CARDLOOP, "--help", env=os.environ | WITH_BYTECODE, stdout=asyncio.subprocess.DEVNULL
    )
    assert await command.wait() == 0


def shared_characters(one, other):
    return len(commonprefix([one, other]))  # noqa: RUF071 (these are not paths)


def billed_characters(prompts):
    """A beginning that one of the last few requests shares is cached, and so costs less."""
    cached = sum(
        max(shared_characters(prompt, earlier) for earlier in ["", *prompts[max(at - CACHED_REQUESTS, 0) : at]])
        for at, prompt in enumerate(prompts)
    )
    return sum(map(len, prompts)) - (1 - CACHED_PRICE) * cached


async def measure(sized):
    turns, users, long_turns = sized(100), sized(200), sized(300)
    yield "cardloop --help, ms", percentile([await milliseconds(show_help()) for _ in range(5)], 0.5)
    with scratch() as folder:
        async with served(folder) as bot:
            yield "memory at rest, MB", bot.memory_mb
            yield "a guest's system prompt and tools, tokens", await overhead_tokens(bot, FIRST_GUEST)
            yield "an owner's system prompt and tools, tokens", await overhead_tokens(bot, OWNER)

            waits = [await bot.ask(FIRST_GUEST - 1) for _ in range(turns)]
            yield "latency p50, ms", percentile(waits, 0.5)
            yield "latency p95, ms", percentile(waits, 0.95)

            cpu = bot.cpu_seconds
            waits, rate = await bot.crowd(users, turns=5)
            yield f"turns a second, {users} users", rate
            yield "CPU a turn, ms", (bot.cpu_seconds - cpu) * 1000 / len(waits)
            yield "memory after load, MB", bot.memory_mb

    with scratch() as folder:
        async with served(folder) as bot:  # afresh, so that no one else's background calls are counted
            yield "first reply, s", bot.first_reply_seconds  # the start before has compiled the bytecode
            bot.model.window, bot.model.requests, dice = WINDOW_TOKENS, [], random.Random(1)
            texts = (" ".join(dice.choices(WORDS.split(), k=200))[:MESSAGE_CHARACTERS] for _ in range(long_turns))
            waits = [await bot.ask(FIRST_GUEST, text) for text in texts]
            await asyncio.sleep(6)  # the profile updates that these turns are owed
            prompts = [seen.prompt for seen in bot.model.requests]
            yield "long chat: model calls a turn", len(prompts) / long_turns
            yield "long chat: prompt characters a turn", sum(map(len, prompts)) // long_turns
            yield "long chat: billed characters a turn", round(billed_characters(prompts) / long_turns)
            yield "long chat: p50 of the first 30 turns, ms", percentile(waits[:30], 0.5)
            yield "long chat: p50 of the last 30 turns, ms", percentile(waits[-30:], 0.5)
