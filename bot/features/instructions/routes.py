"""The console's form for a chat's instructions, and for those of every chat."""

from fastapi import APIRouter
from pydantic import Field

from bot import Context, Json, Origin, Refused, Tx, Words
from bot.features.instructions import store
from bot.features.instructions.changing import MAX_CHARACTERS, TOO_LONG, as_text
from bot.features.instructions.store import EVERYWHERE, Instruction
from bot.kit.boards import Names
from bot.kit.secrets import redact
from bot.kit.text import well_formed
from bot.kit.web import CONSOLE, HERE, INTERNAL, Body, Here

router = APIRouter(prefix=f"{CONSOLE}{HERE}/instructions", tags=INTERNAL)

CHANGED = Words(
    "The instructions have changed since you opened them, so nothing was saved. Copy your text, and reload the page.",
    "打开之后指示已被修改，因此没有保存。请复制你写的内容，然后刷新页面。",
)


class Edit(Body):
    text: str
    was: str = Field(description="The text that the form began with")
    everywhere: bool = False


@router.get("")
async def instructions(ctx: Here) -> Json:
    def read(tx: Tx) -> Json:
        return {
            "here": as_text(store.held_by(tx, store.holder_of(tx, ctx.conversation))),
            "everywhere": as_text(store.held_by(tx, EVERYWHERE)),
            "group": Names(tx).group(ctx.conversation),
            "limit": MAX_CHARACTERS,
        }

    return await ctx.host.store.read(read)


@router.post("")
async def edit_instructions(ctx: Here, edit: Edit) -> Json:
    if len(edit.text) > 2 * MAX_CHARACTERS:
        raise Refused(ctx.say(TOO_LONG, limit=MAX_CHARACTERS))
    return {"text": await ctx.host.store.write(_replace, ctx, edit)}


def _replace(tx: Tx, ctx: Context, edit: Edit) -> str:
    group = ctx.conversation.group
    holder = EVERYWHERE if edit.everywhere else tx.open_conversation(group, group).id if group else ctx.conversation.id
    earlier, text = store.held_by(tx, holder), redact(well_formed(edit.text)).strip()
    if as_text(earlier) not in (edit.was, text):
        raise Refused(ctx.say(CHANGED))
    parts = _parts(text, earlier, ctx.origin)
    if sum(len(part) for part, _ in parts) > MAX_CHARACTERS:
        raise Refused(ctx.say(TOO_LONG, limit=MAX_CHARACTERS))
    store.remove(tx, earlier)
    for part, origin in parts:
        store.add(tx, holder, part, origin)
    return as_text(store.held_by(tx, holder))


def _parts(text: str, earlier: list[Instruction], editor: Origin) -> list[tuple[str, Origin]]:
    """Divide an edited text. An instruction that is still in it keeps its origin, so that /forget can find it."""
    for each in earlier:
        if (at := text.find(each.text)) < 0:
            continue
        start = text.rfind("\n", 0, at) + 1
        end = (text + "\n").index("\n", at + len(each.text))
        others = [other for other in earlier if other is not each]
        before, after = text[: max(start - 1, 0)], text[end + 1 :]
        return [*_parts(before, others, editor), (text[start:end], each.origin), *_parts(after, others, editor)]
    return [(text, editor)] if text.strip() else []
