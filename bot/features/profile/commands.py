"""/memory, which lists, removes and exports entries."""

import io
import zipfile
from collections.abc import Sequence

from bot import Context, File, Outgoing, Refused, Tx, Words, command
from bot.features.profile import markdown, store
from bot.features.profile.entries import MAX_ENTRIES, author_in, name_for, remove_for_good
from bot.features.profile.section import fitting, line
from bot.features.profile.store import Memory

LIST_TOKENS = 2500

ABOUT_YOU = Words("What I remember about you:", "我记得的关于你的事：")
ABOUT_GROUP = Words("What I remember from this group:", "我记得的本群的事：")
EMPTY = Words("I have no memories here yet.", "这里还没有任何记忆。")
MORE = Words("…and {count} more, which an export has too.", "……另有 {count} 条，导出后可以看到。")
FULL = Words("The memory is full, so I can add nothing until some are removed.", "记忆已满，删除一些之后才能继续添加。")
USAGE = Words(
    "/memory forget NAME removes one, /memory forget all removes all of yours, and /memory export sends them as files.",
    "/memory forget 名称 删除一条，/memory forget all 删除你的全部记忆，/memory export 导出为文件。",
)
NO_SUCH = Words("No memory has that name. /memory lists them.", "没有这个名称的记忆。/memory 可以查看列表。")
NOT_YOURS = Words(
    "That is someone else's. Only they or this group's admins can remove it.",
    "这条不是你的，只有本人或本群管理员可以删除。",
)
REMOVED = Words(
    "Memories removed: {count}. What was said stays in the history; /forget erases that.",
    "已删除 {count} 条记忆。原话仍在聊天记录中，可以用 /forget 删除。",
)
EXPORTED = Words("Memories, as Markdown files ({count} in all).", "记忆的 Markdown 文件（共 {count} 条）。")


@command(
    "memory", Words("See and remove what I remember about you", "查看或删除我对你的记忆"), usage="[forget NAME|export]"
)
async def memory(ctx: Context, arguments: str) -> str | Outgoing:
    memories = await ctx.host.store.read(store.visible, ctx.conversation)
    own = [entry for entry in memories if entry.author == author_in(ctx.conversation, ctx.sender.address)]
    match arguments.casefold().split():
        case [] | ["list"]:
            return _listing(ctx, memories)
        case ["export"]:
            return _export(ctx, memories if await ctx.host.is_admin(ctx) else own)
        case ["forget" | "remove" | "delete" | "删除", "all"]:
            await ctx.host.store.write(_remove_all, ctx)
            return ctx.say(REMOVED, count=len(own))
        case ["forget" | "remove" | "delete" | "删除", *words] if words:
            if not (named := [entry for entry in memories if entry.name == name_for(" ".join(words))]):
                raise Refused(ctx.say(NO_SUCH))
            if named[0] not in own and not await ctx.host.is_admin(ctx):
                raise Refused(ctx.say(NOT_YOURS))
            await ctx.host.store.write(remove_for_good, ctx.conversation, named)
            return ctx.say(REMOVED, count=1)
    raise Refused(ctx.say(USAGE))


def _remove_all(tx: Tx, ctx: Context) -> None:
    """Remove the sender's entries, and bar what they have said that is not yet extracted."""
    conversation, author = ctx.conversation, author_in(ctx.conversation, ctx.sender.address)
    own = [entry.name for entry in store.visible(tx, conversation) if entry.author == author]
    store.remove(tx, conversation, own)
    store.bar_sources(tx, conversation, author, tx.history(conversation.id).next_key())


def _listing(ctx: Context, memories: Sequence[Memory]) -> str:
    if not memories:
        return ctx.say(EMPTY)
    shown = fitting(memories, LIST_TOKENS)
    lines = [ctx.say(ABOUT_GROUP if ctx.conversation.group else ABOUT_YOU), *map(line, shown)]
    if len(shown) < len(memories):
        lines.append(ctx.say(MORE, count=len(memories) - len(shown)))
    if len(memories) >= MAX_ENTRIES:
        lines.append(ctx.say(FULL))
    return "\n".join([*lines, "", ctx.say(USAGE)])


def _export(ctx: Context, memories: Sequence[Memory]) -> str | Outgoing:
    if not memories:
        return ctx.say(EMPTY)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in markdown.files(memories).items():
            archive.writestr(name, text)
    file = File(name=f"cardloop-export-memory-{ctx.now():%Y-%m-%d}.zip", data=data.getvalue())
    return Outgoing(text=ctx.say(EXPORTED, count=len(memories)), file=file, export=True)
