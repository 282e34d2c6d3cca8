"""/instructions, and the model's tool for the same."""

import re
from typing import Annotated

from bot import Context, Json, Level, Refused, Result, Role, StoredPrompt, ToolError, Tx, Words, command, tool
from bot.features.instructions import store
from bot.features.instructions.store import EVERYWHERE
from bot.kit.secrets import redact
from bot.kit.text import clip, well_formed

MAX_CHARACTERS = 4000

NONE = Words(
    "There are no instructions here. To give some, write: /instructions Always answer in German",
    "这里还没有固定指示。可以这样设置：/instructions 总是用德语回答",
)
NONE_EVERYWHERE = Words("There are no instructions for every chat.", "还没有适用于所有会话的指示。")
HERE = Words("Instructions for this chat:\n{text}", "本会话的指示：\n{text}")
IN_EVERY_CHAT = Words("Instructions for every chat:\n{text}", "适用于所有会话的指示：\n{text}")
OWNERS_TOO = Words("The owner's instructions for every chat hold here too.", "主人为所有会话设置的指示在这里同样有效。")
SET_HERE = Words("From now on, in this chat: {text}", "从现在起，在本会话中：{text}")
SET_EVERYWHERE = Words("From now on, in every chat: {text}", "从现在起，在所有会话中：{text}")
CLEARED_HERE = Words("This chat's instructions are cleared.", "本会话的指示已清除。")
CLEARED_EVERYWHERE = Words("The instructions for every chat are cleared.", "适用于所有会话的指示已清除。")
EARLIER = Words("They were:\n{text}", "原来的指示是：\n{text}")
OWNERS_ONLY = Words(
    "Only an owner can see or change the instructions for every chat.", "只有主人可以查看或修改适用于所有会话的指示。"
)
TOO_LONG = Words(
    "Instructions may have {limit:,} characters in all, so nothing was changed. Shorten them, or make them a skill.",
    "指示总共最多 {limit:,} 个字符，因此没有修改。请缩短，或改写成技能。",
)
_EVERYWHERE = re.compile(r"(?:everywhere\b|全局|所有会话)[\s:：,，]*", re.IGNORECASE)
_CLEAR = re.compile(r"(?:clear|清除|清空)[.。!！]?", re.IGNORECASE)


@command("instructions", Words("Give standing instructions", "设置固定指示"), usage="[everywhere] [TEXT|clear]")
async def instructions(ctx: Context, text: str) -> str:
    if everywhere := _EVERYWHERE.match(text):
        text = text[everywhere.end() :]
    if text or everywhere:
        await _require_right(ctx, bool(everywhere))
    if not text:
        return await ctx.host.store.read(_describe, ctx, bool(everywhere))
    text = "" if _CLEAR.fullmatch(text) else text
    earlier = await ctx.host.store.write(_change, ctx, text, bool(everywhere), replace=True)
    lines = [_confirmation(ctx, text, bool(everywhere))]
    if earlier and earlier != text and not (everywhere and ctx.conversation.group):
        lines.append(ctx.say(EARLIER, text=earlier))  # so that a slip loses nothing
    return "\n\n".join(lines)


def _level(ctx: Context, arguments: Json) -> Level:
    """In a group other people's words are in the context, and must not become the rules unseen."""
    may_not = ctx.role is not Role.OWNER and arguments["everywhere"]  # it will be refused, so nobody need be asked
    return "always" if may_not else "confirm" if ctx.conversation.group or arguments["everywhere"] else "always"


@tool(level=_level, resumable=True, on_demand=True, sends=lambda _, arguments: StoredPrompt(arguments["text"]))
async def set_instructions(
    ctx: Context,
    text: Annotated[str, "The instruction, in their words"],
    everywhere: Annotated[bool, "Only if they ask for it in all chats"] = False,
    replace: Annotated[bool, "Drop the earlier instructions. With an empty text, none is left"] = False,
) -> Result:
    """Keep a standing instruction on who you are or how you must always answer, such as your name or language."""
    if ctx.child or not ctx.inputs or ctx.is_unattended:
        raise ToolError("Instructions can be changed only in answer to a person's message.")
    if not (text := redact(well_formed(text)).strip()) and not replace:
        raise ToolError("text is empty. Give the instruction, or replace=true to clear them all.")
    try:
        await _require_right(ctx, everywhere)
        await ctx.host.store.write(_change, ctx, text, everywhere, replace)
    except Refused as refusal:
        raise ToolError(f"The instructions were not changed. {refusal}") from None
    confirmation = _confirmation(ctx, text, everywhere)
    return Result(confirmation, confirmation)


async def _require_right(ctx: Context, everywhere: bool) -> None:
    if everywhere and ctx.role is not Role.OWNER:
        raise Refused(ctx.say(OWNERS_ONLY))
    await ctx.require_admin()


def _change(tx: Tx, ctx: Context, text: str, everywhere: bool, replace: bool) -> str:
    """Add an instruction, or put it in the place of the others. Returns those that it replaced."""
    group = ctx.conversation.group
    holder = EVERYWHERE if everywhere else tx.open_conversation(group, group).id if group else ctx.conversation.id
    earlier = store.held_by(tx, holder)
    kept = [] if replace else [each.text for each in earlier]
    if text in kept:  # also when the call is run again after a crash
        return ""
    if sum(map(len, [*kept, text])) > MAX_CHARACTERS:
        raise Refused(ctx.say(TOO_LONG, limit=MAX_CHARACTERS))
    if replace:
        store.remove(tx, earlier)
    if text:
        store.add(tx, holder, text, ctx.origin)
    return as_text(earlier) if replace else ""


def _describe(tx: Tx, ctx: Context, everywhere: bool) -> str:
    shared = as_text(store.held_by(tx, EVERYWHERE))
    if everywhere:
        return ctx.say(IN_EVERY_CHAT, text=shared) if shared else ctx.say(NONE_EVERYWHERE)
    own = as_text(store.held_by(tx, store.holder_of(tx, ctx.conversation)))
    lines = [ctx.say(HERE, text=own) if own else ctx.say(NONE)]
    if shared:
        is_owners_own = ctx.role is Role.OWNER and not ctx.conversation.group
        lines.append(ctx.say(IN_EVERY_CHAT, text=shared) if is_owners_own else ctx.say(OWNERS_TOO))
    return "\n\n".join(lines)


def _confirmation(ctx: Context, text: str, everywhere: bool) -> str:
    if not text:
        return ctx.say(CLEARED_EVERYWHERE if everywhere else CLEARED_HERE)
    return ctx.say(SET_EVERYWHERE if everywhere else SET_HERE, text=clip(text, 300))


def as_text(instructions: list[store.Instruction]) -> str:
    return "\n".join(each.text for each in instructions)
