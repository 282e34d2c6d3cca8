"""A page's text, a part at a time."""

import asyncio
import sys

from bot import Context, Result, ToolError
from bot.features.web_tools import extract
from bot.features.web_tools.config import WebToolsConfig
from bot.features.web_tools.download import MAX_BYTES, Page, download
from bot.kit.links import found_in
from bot.kit.text import clip, well_formed

MAX_SECONDS = 30
_HTML = ("text/html", "application/xhtml+xml")


async def fetch(ctx: Context, url: str, offset: int) -> Result:
    try:
        async with asyncio.timeout(MAX_SECONDS):
            page = await download(url, WebToolsConfig.of(ctx.host.config))
            text = await _text_of(page)
    except TimeoutError:
        raise ToolError(f"The page was not read within {MAX_SECONDS} seconds. Try another source.") from None
    if not text.strip():
        raise ToolError("The page has no readable text. It may need JavaScript or a login. Try another source.")
    if offset >= len(text):
        raise ToolError(f"The page has only {len(text)} characters. Give a smaller offset.")
    heading = ctx.host.prompts.get("web-page.md", url=clip(page.url, 150))
    end = offset + max(ctx.max_result - len(heading) - 80, 1)  # the rest is for the footer
    if end < len(text):
        footer = f"\n[{len(text)} characters in all; go on with offset {end}]"
    else:
        footer = f"\n[Only the page's first {MAX_BYTES >> 20} MB were read]" if page.cut else ""
    addresses = (url, page.url, *await asyncio.to_thread(found_in, text[offset:end]))
    return Result(f"{heading}\n{text[offset:end]}{footer}", outside=True, addresses=addresses)


async def _text_of(page: Page) -> str:
    if page.media_type in _HTML:
        return await _readable(page)
    if not (page.media_type.startswith("text/") or page.media_type.endswith(("json", "xml", "yaml", "javascript"))):
        raise ToolError(
            f"That is a file of type {clip(page.media_type, 80)}. Only HTML and text can be read.", outside=True
        )
    try:
        return well_formed(page.body.decode(page.charset or "utf-8-sig", "replace"))
    except (LookupError, ValueError):
        raise ToolError("The page is in an unknown character set. Try another source.") from None


async def _readable(page: Page) -> str:
    command = [sys.executable, "-P", extract.__file__, page.url, page.charset or ""]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL)
    try:
        text, _ = await process.communicate(page.body)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise ToolError("The page's HTML or character set cannot be read. Try another source.")
    return text.decode()
