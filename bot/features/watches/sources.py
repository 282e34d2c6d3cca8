"""Runs a watch's command or reads its page, with the rights that its creator has just now."""

import asyncio
import json
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from bot import Context, Level, ToolError
from bot.features.tasks import Tasks
from bot.features.watches import changes, extract
from bot.features.watches.changes import Reading
from bot.features.watches.store import Watch
from bot.features.web_tools import WebTools
from bot.kit import processes
from bot.kit.secrets import redact
from bot.kit.text import clip, well_formed

MAX_SECONDS = 60
MAX_EXTRACTED_BYTES = 32 << 20
_MARKUP = ("html", "xml", "rss", "atom")


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a check found."""

    reading: Reading
    change: str
    """Empty if there is none."""
    outside: bool = True


def level(ctx: Context, command: str, network: bool) -> Level:
    """The Gate level of running the command or, without one, of reading a page. Raises `ToolError` if it is denied."""
    name = "exec" if command else "web_fetch"
    if name in ctx.host.tools(ctx):
        quiet = ctx.host.feature(Tasks).quiet
        found = quiet.level(ctx, command, network=network) if command else ctx.gate_level(name, "always", is_fixed=True)
        if found != "deny":
            return found
    raise ToolError(f"This kind of watch needs {name}, which is not allowed here. Only an owner can change that.")


async def check(ctx: Context, watch: Watch, old: Reading | None) -> Outcome:
    """Take a reading and compare it with the last. Raises `ToolError`, saying why, if there is none to be had."""
    levels = get_args(Level)
    if levels.index(level(ctx, watch.command, watch.network)) > levels.index(watch.level):
        raise ToolError("It would now need an approval that it did not need when it was set. Set it again.")
    if watch.command:
        return await _run(ctx, watch, old)
    try:
        async with asyncio.timeout(MAX_SECONDS):
            return await _read(ctx, watch.url, old)
    except TimeoutError:
        raise ToolError(f"The page was not read within {MAX_SECONDS} seconds.") from None


async def _run(ctx: Context, watch: Watch, old: Reading | None) -> Outcome:
    quiet = ctx.host.feature(Tasks).quiet
    on_host = watch.on_host and quiet.needs_host()
    done = await quiet.run(
        ctx, f"exec </dev/null\n{watch.command}", MAX_SECONDS, on_host=on_host, network=watch.network
    )
    output = await asyncio.to_thread(redact, done.output)
    if done.status != "completed":
        why = f"{done.error or f'It ended with exit code {done.exit_code}.'}\n{output.strip()[-300:]}"
        raise ToolError(why.strip(), outside=done.outside, sources=done.sources)
    reading = await asyncio.to_thread(changes.of_output, output, done.sources)
    return Outcome(reading, await asyncio.to_thread(changes.difference, old, reading), done.outside)


async def _read(ctx: Context, url: str, old: Reading | None) -> Outcome:
    web = ctx.host.feature(WebTools)
    page, now = await web.download(ctx, url), ctx.host.clock.now_ms()
    if page.media_type.endswith(_MARKUP) or page.body[:200].lstrip().startswith((b"<?xml", b"<rss", b"<feed")):
        command = [sys.executable, "-P", extract.__file__, page.media_type, page.charset or "", page.url]
        done = await processes.run(command, seconds=None, stdin=page.body, output=processes.Output(MAX_EXTRACTED_BYTES))
        if done.failure:
            raise ToolError(f"The page, of type {clip(page.media_type, 80)}, cannot be read.", outside=True)
        found = await asyncio.to_thread(json.loads, done.stdout)
    else:
        found = {"text": await asyncio.to_thread(_spread_out, await web.text_of(ctx, page))}
    if "entries" in found:
        reading, change = await asyncio.to_thread(changes.of_feed, found["entries"], old)
        return Outcome(reading, redact(well_formed(change)))
    if old and old.kind == "feed":  # most likely an error page, after which every entry must not be new again
        raise ToolError("The address no longer gives a feed.")
    if not found["text"].strip():
        raise ToolError("The page has no readable text. It may need JavaScript or a login.")
    reading = await asyncio.to_thread(lambda: changes.of_page(redact(well_formed(found["text"])), now))
    return Outcome(reading, await asyncio.to_thread(changes.difference, old, reading))


def _spread_out(text: str) -> str:
    """JSON with a value to a line and its keys in order, so that a change stands out. Other text is left as it is."""
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(text), indent=0, sort_keys=True, ensure_ascii=False)
    return text
