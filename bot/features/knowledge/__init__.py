"""Makes the documents that come to a chat searchable there, in passages that are cited by name and page."""

from collections.abc import Collection, Sequence
from itertools import groupby

from bot import Config, Context, Conversation, Erasure, Event, EventType, ExportFile, Host, Note, Topic, Tx, Words
from bot.builtin.backups import Backups, Restorable
from bot.builtin.search import Scope, Search
from bot.features.knowledge import files, ranking, store, unasked
from bot.features.knowledge.reader import Reader
from bot.features.recall import Passage, Passages, Recall, RecallSource
from bot.features.workspace import WorkspaceConfig, Workspaces
from bot.kit.background import every
from bot.kit.text import format_key

__all__ = ["Knowledge"]

SEARCH_WAITS_SECONDS, NOTE_WAITS_SECONDS = 20, 5
RETRY_SECONDS = 60
READ_ON = 8
PROBLEMS_LISTED = 3
STILL_READING = Words(
    "A document is still being read, and was not searched. Try again in a minute.",
    "有文档还在读取中，未能搜索。请过一分钟再试。",
)
SOME_UNREAD = Words(
    "Some documents here could not be read in full. /status says why.", "这里有些文档未能完整读取，原因见 /status。"
)
SEARCHABLE = Words("Documents that I can search here: {count}.", "这里可以搜索的文档：{count} 份。")
NOT_SEARCHED = Words("⚠️ Not searched in full: {problem}", "⚠️ 未能完整搜索：{problem}")


class Knowledge(Restorable, RecallSource):
    """Reads the files that come with messages, and gives their passages to recall and, unasked, to a question."""

    migrations = store.MIGRATIONS
    requires = (Backups, Search, Recall, Workspaces)
    state_without_words = True

    def __init__(self, config: Config) -> None:
        super().__init__(store.NAME)
        self._keeps_files = WorkspaceConfig.of(config.entry_agent).enabled

    async def start(self, host: Host) -> None:
        behind = await host.store.read(store.chats_with_unread) if self._keeps_files else set()
        self._reader = Reader(host, await host.store.read(store.chats_with_documents), behind)
        if self._keeps_files:
            host.store.subscribe(Topic.FILE, self._reader.wake)

    async def serve(self, host: Host) -> None:
        await self._reader.wake_all()
        await every(host.clock, RETRY_SECONDS, self._reader.wake_all)

    async def stop(self, host: Host) -> None:
        await self._reader.close()

    async def turn_note(self, ctx: Context) -> str | Note:
        if not self._may_have_documents(ctx):
            return ""
        question = unasked.Question.of(ctx)
        await self._reader.catch_up(ctx, NOTE_WAITS_SECONDS if question and question.asks else 0)
        if not question or not (passages := await ctx.host.store.read(question.answers, ctx)):
            return ""
        text, shown = unasked.note_text(ctx, passages)
        await self._give_out(ctx, shown)
        keys = tuple(dict.fromkeys(passage.message.key for passage in shown))
        return Note(text, keys, outside=not await ctx.host.store.read(unasked.were_handed_over, ctx, shown))

    async def search(self, ctx: Context, scope: Scope, queries: Sequence[str], limit: int) -> Passages:
        if EventType.INPUT not in scope.types or not self._may_have_documents(ctx):
            return Passages()
        remarks = [] if await self._reader.catch_up(ctx, SEARCH_WAITS_SECONDS) else [STILL_READING]
        found = await ctx.host.store.read(ranking.fused, scope, queries, limit)
        if not any(passage.is_strong for passage in found):
            outcomes = await ctx.host.store.read(store.outcomes, ctx.conversation.id)
            remarks += [SOME_UNREAD] * any(outcome.problem for outcome in outcomes.values())
        await self._give_out(ctx, found)
        return Passages(found, remarks)

    async def passages_from(self, ctx: Context, message: Event, number: int) -> Sequence[Passage]:
        await self._reader.catch_up(ctx, SEARCH_WAITS_SECONDS)
        found = await ctx.host.store.read(_in_a_row, ctx.conversation.id, message, number)
        await self._give_out(ctx, found)
        return found

    def kept_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return store.shown(tx, conversation.id, keys)

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        if erasure.everything:
            store.remove_all(tx, erasure.conversation.id)
        elif keys := [event.key for event in erasure.events if event.attachments]:
            store.remove(tx, erasure.conversation.id, keys)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """Give the passages of the files that the workspace, which exports its own, does not have."""
        host, chat, exported = ctx.host, ctx.conversation, []
        outcomes = await host.store.read(store.outcomes, chat.id)
        messages = await host.store.read(lambda tx: tx.history(chat.id).get(outcomes))
        for key, message in messages.items():
            if not outcomes[key].passages or not (whole or message.sender == ctx.sender.address):
                continue
            if not all([await files.is_saved(host, chat, message, file) for file in message.attachments]):
                cuts = await host.store.read(store.cuts, chat.id, key, 1, outcomes[key].passages)
                places = groupby(cuts, key=lambda cut: f"[{cut.name}, {cut.place}]")
                text = "\n\n".join("\n".join([place, *(cut.text for cut in each)]) for place, each in places)
                exported.append(ExportFile(f"{format_key(key)}.txt", text))
        return exported

    async def status(self, ctx: Context) -> Sequence[str]:
        outcomes = (await ctx.host.store.read(store.outcomes, ctx.conversation.id)).values()
        count, problems = sum(bool(each.passages) for each in outcomes), [each.problem for each in outcomes]
        lines = [ctx.say(NOT_SEARCHED, problem=problem) for problem in problems if problem][-PROBLEMS_LISTED:]
        return [ctx.say(SEARCHABLE, count=count), *lines] if count else lines

    def _may_have_documents(self, ctx: Context) -> bool:
        """Answered from memory, so that a chat without documents pays nothing."""
        return ctx.conversation.id in self._reader.with_documents or ctx.conversation.id in self._reader.behind

    async def _give_out(self, ctx: Context, passages: Sequence[Passage]) -> None:
        """Record that copies of these passages may exist from now on."""
        shown = [(passage.message.key, passage.number) for passage in passages]
        if not shown:
            return
        if await ctx.host.store.read(store.not_yet_shown, ctx.conversation.id, shown):
            await ctx.host.store.write(store.mark_shown, ctx.conversation.id, shown)


def _in_a_row(tx: Tx, conversation_id: int, message: Event, first: int) -> list[Passage]:
    last = store.outcomes(tx, conversation_id).get(message.key, store.Outcome()).passages
    cuts = store.cuts(tx, conversation_id, message.key, first, READ_ON) if first <= last else []
    return [Passage(message, number, *cut, is_last=number == last) for number, cut in enumerate(cuts, first)]
