"""Puts the model calls that the vision plugin makes before the bot's meters, one by one.

The plugin has a socket for each call that it may have under way. It sends a line of JSON that describes the call, waits
for an empty line or the reason for a refusal, and after the call sends a line that says what it used.
"""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, suppress

from bot import Attempt, Completion, Context, Image, Message, Meter, ModelChoice, Outgoing, Refused, Request, Usage

AT_ONCE = 4
SPENT = "The budget for model calls is spent. Tell the person; /usage shows it."


def is_spent(ctx: Context) -> bool:
    return any(meter.is_spent(ctx) for meter in ctx.host.features.of_kind(Meter))


@asynccontextmanager
async def metered(ctx: Context, model: ModelChoice) -> AsyncIterator[list[int]]:
    """Yield the descriptors to pass to the plugin, and answer on them until the block ends."""
    tasks, descriptors = [], []
    try:
        with ExitStack() as theirs:
            for _ in range(AT_ONCE):
                ours, other = socket.socketpair()
                descriptors.append(theirs.enter_context(other).fileno())
                tasks.append(asyncio.create_task(_serve(ctx, model, ours)))
            yield descriptors
    finally:
        await asyncio.gather(*tasks)  # each ends once it has counted what the plugin last sent


async def _serve(ctx: Context, model: ModelChoice, channel: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=channel, limit=1 << 20)
    with closing(writer), suppress(ConnectionError):
        while (line := await reader.readline()).endswith(b"\n"):
            asked = json.loads(line)
            request = Request("", [Message("user", asked["prompt"], images=(Image("image/png"),) * asked["pictures"])])
            try:
                await _call(ctx, Attempt(model, request), reader, writer)
            except Refused as refusal:
                writer.write(f"{SPENT}\n".encode())
                if not refusal.quiet:  # the meter says it only once
                    await ctx.send(Outgoing(text=str(refusal)))


async def _call(ctx: Context, attempt: Attempt, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    meters = ctx.host.features.of_kind(Meter)
    async with AsyncExitStack() as admitted:
        for meter in meters:
            await admitted.enter_async_context(meter.admit(ctx, attempt.request))
        if reader.at_eof():  # the plugin was ended while it waited
            return
        writer.write(b"\n")
        is_billed = True  # also if the plugin is ended before it can say
        try:
            if (line := await reader.readline()).endswith(b"\n"):
                used = json.loads(line)
                is_billed = used["billed"]
                usage = Usage(*used["tokens"]) if used["tokens"] else None
                attempt = Attempt(attempt.model, attempt.request, Completion(attempt.model, used["text"], usage=usage))
        finally:
            for meter in meters if is_billed else ():
                meter.count(ctx, attempt)
