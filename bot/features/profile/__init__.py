"""What the bot remembers about each person, and about each group."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from bot import Config, Context, Conversation, Erasure, ExportFile, Feature, Host, Tool, Tx, Words
from bot.builtin.backups import Backups, Restorable
from bot.builtin.link import FollowsLinks, Linking
from bot.features.profile import commands, entries, linking, markdown, store, tools
from bot.features.profile.extraction import Extraction
from bot.features.profile.section import Sections
from bot.kit.settings import Duration, Section

if TYPE_CHECKING:
    from fastapi import APIRouter

ERASED = Words("Notes in my memory that came from it: {count}.", "一并删除的、由它得出的记忆：{count} 条。")
SHORTENED = Words(
    "Notes in my memory that keep only what other messages said: {count}.", "只保留了其他消息内容的记忆：{count} 条。"
)


class ProfileConfig(Section, at="profile"):
    enabled: bool = True
    extract: bool = True
    quiet: Duration = 60


class Profile(FollowsLinks, Restorable):
    """Keeps profiles and shows them to the model. Switched off, it still lets people see and erase their entries."""

    config_sections = (ProfileConfig,)
    migrations = store.MIGRATIONS
    requires = (Backups, Linking)
    tables_without_words = ("profile_removals", "profile_queue")
    rows_of_conversation = {"profile_entries": "owner IN ('#' || :id, :person)"}

    def __init__(self, config: Config) -> None:
        super().__init__("profile", tools=[tools.memory], commands=[commands.memory])
        self._config = ProfileConfig.of(config)

    async def start(self, host: Host) -> None:
        self._sections = Sections(host)
        self._extraction = Extraction(host, self._config.quiet, self._config.enabled and self._config.extract)

    async def serve(self, host: Host) -> None:
        if self._extraction.enabled:
            await self._extraction.serve()

    async def stop(self, host: Host) -> None:
        await self._extraction.unread.flush()

    def offer(self, ctx: Context) -> Sequence[Tool]:
        return self.tools if self._config.enabled else ()

    async def prompt(self, ctx: Context) -> str:
        return await self._sections.of(ctx) if self._config.enabled else ""

    async def after_turn(self, ctx: Context) -> None:
        if self._extraction.enabled and ctx.turn and ctx.inputs[0].source == "user":
            unread = store.Unread(ctx.conversation.id, ctx.sender.address, ctx.turn, ctx.host.clock.now_ms())
            self._extraction.unread.add(unread)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        author = entries.author_in(ctx.conversation, ctx.sender.address)
        memories = await ctx.host.store.read(store.visible, ctx.conversation)
        memories = [memory for memory in memories if whole or memory.author == author]
        return [ExportFile(name, text) for name, text in markdown.files(memories).items()] if memories else []

    def linking(self, tx: Tx, first: Conversation, second: Conversation) -> AbstractContextManager[None]:
        return linking.join(tx, first, second)

    def parting(self, tx: Tx, first: Conversation, second: Conversation) -> AbstractContextManager[None]:
        return linking.part(tx, first, second)

    def after_restore(self, tx: Tx, replaced: Tx, features: Sequence[Feature]) -> None:
        linking.repeat_removals(tx, replaced)

    def drawn_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return [entries.divide(tx, conversation, entry, keys)[1] for entry in _citing(tx, conversation, keys)]

    def erase_rows(self, tx: Tx, erasure: Erasure) -> str | None:
        conversation = erasure.conversation
        if erasure.everything:
            store.clear(tx, conversation)
        elif not erasure.expired:
            counts: Counter[Words] = Counter()
            for entry in _citing(tx, conversation, erasure.keys):
                rest, lost = entries.divide(tx, conversation, entry, erasure.keys)
                if rest:
                    entries.reword(tx, conversation, rest, erasure.cut)
                else:
                    store.remove(tx, conversation, [entry.name])
                counts[SHORTENED if rest else ERASED] += bool(lost)
            entries.cut_from(tx, conversation, erasure.cut)
            return "\n".join(words(conversation.settings.language, count=count) for words, count in (+counts).items())
        return None

    def routes(self) -> "APIRouter":
        from bot.features.profile.routes import router

        return router


def _citing(tx: Tx, conversation: Conversation, keys: Collection[int]) -> list[store.Memory]:
    return [entry for entry in store.visible(tx, conversation) if any(key in keys for key in entry.sources)]
