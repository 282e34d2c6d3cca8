"""What the bot remembers about each person, and about each group."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence

from bot.core.chat import Conversation
from bot.core.config import Config
from bot.core.feature import Erasure, ExportFile, Feature
from bot.core.host import Context, Host
from bot.core.storage import Db
from bot.core.tool import Tool
from bot.core.words import Words
from bot.features.profile import commands, entries, markdown, tools
from bot.features.profile.entries import author_in
from bot.features.profile.extraction import Extraction
from bot.features.profile.section import Sections
from bot.store import profiles

ERASED = Words("Notes in my memory that came from it: {count}.", "一并删除的、由它得出的记忆：{count} 条。")
SHORTENED = Words(
    "Notes in my memory that keep only what other messages said: {count}.", "只保留了其他消息内容的记忆：{count} 条。"
)


class Profile(Feature):
    """When it is switched off, what it holds can still be seen and erased."""

    def __init__(self, config: Config) -> None:
        super().__init__("profile", tools=[tools.memory], commands=[commands.memory])
        self._enabled = config.profile.enabled

    async def start(self, host: Host) -> None:
        self._sections, self._extraction = Sections(host), Extraction(host)

    async def serve(self, host: Host) -> None:
        if self._extraction.enabled:
            async with asyncio.TaskGroup() as services:
                services.create_task(self._extraction.unread.keep_flushing())
                services.create_task(self._extraction.keep_reading())

    async def stop(self, host: Host) -> None:
        await self._extraction.unread.flush()

    def offer(self, ctx: Context) -> Sequence[Tool]:
        return self.tools if self._enabled else ()

    async def prompt(self, ctx: Context) -> str:
        return await self._sections.of(ctx) if self._enabled else ""

    async def after_turn(self, ctx: Context) -> None:
        if self._extraction.enabled and ctx.turn and ctx.inputs[0].source == "user":
            unread = profiles.Unread(ctx.conversation.id, ctx.sender.address, ctx.turn, ctx.host.clock.now_ms())
            self._extraction.unread.add(unread)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        author = author_in(ctx.conversation, ctx.sender.address)
        memories = await ctx.host.store.read(profiles.visible, ctx.conversation)
        memories = [memory for memory in memories if whole or memory.author == author]
        return [ExportFile(name, text) for name, text in markdown.files(memories).items()] if memories else []

    def drawn_from(self, db: Db, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return [entries.divide(db, conversation, entry, keys)[1] for entry in _citing(db, conversation, keys)]

    def erase_rows(self, db: Db, erasure: Erasure) -> str | None:
        conversation = erasure.conversation
        if erasure.everything:
            profiles.clear(db, conversation)
        elif not erasure.expired:
            counts: Counter[Words] = Counter()
            for entry in _citing(db, conversation, erasure.keys):
                rest, lost = entries.divide(db, conversation, entry, erasure.keys)
                if rest:
                    entries.reword(db, conversation, rest, erasure.cut)
                else:
                    profiles.remove(db, conversation, [entry.name])
                counts[SHORTENED if rest else ERASED] += bool(lost)
            entries.cut_from(db, conversation, erasure.cut)
            return "\n".join(words(conversation.settings.language, count=count) for words, count in (+counts).items())
        return None


def _citing(db: Db, conversation: Conversation, keys: Collection[int]) -> list[profiles.Memory]:
    return [entry for entry in profiles.visible(db, conversation) if any(key in keys for key in entry.sources)]


def create(config: Config) -> Feature:
    return Profile(config)
