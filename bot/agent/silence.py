"""When a turn may end without a word, and the marker with which the model says so."""

import re

from bot.core.host import Context

MARKER = "NO_REPLY"
WHOLE = re.compile(r"(?i)[\W_]*NO\\?_REPLY[\W_]*")
WITHIN = re.compile(r"[ \t]*(?<![\w/=-])[*\[(]*NO\\?_REPLY[*\])]*(?![\w@-]|\.\w)[.。]?")
_QUESTION = re.compile("[?？]")


def is_allowed(ctx: Context) -> bool:
    """Whether nobody asked the bot anything: no person wrote, or a group's member only replied to the bot's message."""
    if ctx.child or not ctx.inputs:
        return False
    if ctx.is_unattended:
        return True
    return bool(ctx.conversation.group) and all(
        item.quotes_bot and not (item.aside or _QUESTION.search(item.text)) for item in ctx.inputs
    )


def offer(ctx: Context) -> str:
    """What tells the model of the marker, in a turn that may use it."""
    if not is_allowed(ctx) or ctx.inputs[0].answer != "send":
        return ""
    return ctx.host.prompts.get("silence.md" if ctx.is_unattended else "silence-group.md")
