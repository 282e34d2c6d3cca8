"""Standing instructions, for one chat or for all, which are part of the system prompt."""

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from cachetools import LRUCache

from bot import Config, Context, Conversation, Erasure, ExportFile, Host, Role, Tx, Words
from bot.builtin.backups import Backups, Restorable
from bot.features.instructions import store
from bot.features.instructions.changing import as_text, instructions, set_instructions
from bot.features.instructions.store import EVERYWHERE

if TYPE_CHECKING:
    from fastapi import APIRouter

MAX_CACHED = 2000
_SOUNDS_LASTING = re.compile(
    r"\b(?:from now on|always|never|in future|instructions?|persona|call yourself|your name is)\b"
    r"|(?:^|[.!] )(?:you are|you're) (?:now\b|(?-i:[A-Z]))|以后|今后|从现在|总是|永远|一律|你叫|你的名字|指示|人设",
    re.IGNORECASE,
)
ERASED = Words(
    "Standing instructions that it had set, now removed: {count}.", "一并删除的、由它设置的固定指示：{count} 条。"
)


class Instructions(Restorable):
    migrations = store.MIGRATIONS
    requires = (Backups,)
    rows_of_conversation = {"instructions": "conversation_id = :id OR given_in = :id"}

    def __init__(self, config: Config) -> None:
        super().__init__("instructions", tools=[set_instructions], commands=[instructions])
        self._sections: LRUCache[int, str] = LRUCache(MAX_CACHED)

    async def start(self, host: Host) -> None:
        host.store.subscribe(store.CHANGED, self._forget_sections)

    async def needed_tools(self, ctx: Context) -> Collection[str]:
        return [set_instructions.name] if any(_SOUNDS_LASTING.search(item.text[:2000]) for item in ctx.inputs) else []

    async def prompt(self, ctx: Context) -> str:
        sections = self._sections  # a read that a change overtakes fills the old cache, and so does no harm
        if (section := sections.get(ctx.conversation.id)) is None:
            section = sections[ctx.conversation.id] = await ctx.host.store.read(_section, ctx)
        return section

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        def read(tx: Tx) -> dict[str, list[store.Instruction]]:
            shared = store.held_by(tx, EVERYWHERE) if ctx.role is Role.OWNER else []
            return {
                "this-chat.txt": store.held_by(tx, store.holder_of(tx, ctx.conversation)),
                "every-chat.txt": [each for each in shared if each.origin.conversation == ctx.conversation.id],
            }

        texts = {
            name: as_text([each for each in found if whole or each.origin.person == ctx.sender.address])
            for name, found in (await ctx.host.store.read(read)).items()
        }
        return [ExportFile(name, text) for name, text in texts.items() if text]

    def drawn_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return [each.text for each in store.written_by_model(tx, conversation.id) if each.origin.turn in keys]

    def erase_rows(self, tx: Tx, erasure: Erasure) -> str | None:
        """Remove what the model made of the erased words. What was typed after the command goes only with its chat."""
        if erasure.expired:
            return None
        written = store.written_by_model(tx, erasure.conversation.id)
        store.remove(tx, gone := [each for each in written if erasure.takes(each.origin)])
        if erasure.everything:
            store.remove(tx, store.held_by(tx, erasure.conversation.id))
            return None
        for each in written:
            if (rest := erasure.cut(each.text, each.origin.turn)) != each.text:
                store.reword(tx, each, rest)
        return ERASED(erasure.conversation.settings.language, count=len(gone)) if gone else None

    def routes(self) -> "APIRouter":
        from bot.features.instructions.routes import router

        return router

    def _forget_sections(self, _: int) -> None:
        self._sections = LRUCache(MAX_CACHED)


def _section(tx: Tx, ctx: Context) -> str:
    holders = {"instructions-everywhere.md": EVERYWHERE, "instructions-here.md": store.holder_of(tx, ctx.conversation)}
    texts = {prompt: as_text(store.held_by(tx, holder)) for prompt, holder in holders.items()}
    return "\n\n".join(ctx.host.prompts.get(prompt, text=text) for prompt, text in texts.items() if text)
