"""Exact recall of anything ever said: by key, by turn, by search, and unprompted."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING

from bot import (
    Config,
    Context,
    Erasure,
    Event,
    EventType,
    Host,
    Note,
    Outgoing,
    Refused,
    Tx,
    Words,
    command,
    tool,
)
from bot.builtin.backups import Backups, Restorable
from bot.builtin.search import Scope, Search, ShapesSearch
from bot.features.recall import meaning, sources, unprompted
from bot.features.recall.embedders import RecallConfig
from bot.features.recall.query import MAX_QUERY
from bot.features.recall.results import TOOL_NAME, Findings, focus
from bot.features.recall.searcher import Searcher
from bot.features.recall.sources import Passage, Passages, RecallSource, passage_line
from bot.features.recall.tools import RecallTool
from bot.kit.history import card_line, original

if TYPE_CHECKING:
    from fastapi import APIRouter

__all__ = ["Findings", "Passage", "Passages", "Recall", "RecallSource"]

LISTED, LISTED_PASSAGES = 8, 3
DESCRIPTION = Words("Search everything said in this chat", "搜索本对话中说过的所有内容")
USAGE = Words(
    "Say what to look for, in at most {most} characters: /recall ferry tickets",
    "请写上要找的内容（最多 {most} 字），例如：/recall 船票",
)
NOTHING = Words("Nothing found. Try other words.", "没有找到。请换个说法试试。")
KEYWORDS_ONLY = Words("⚠️ Recall goes by keywords alone. {why}", "⚠️ 回忆目前只按关键词搜索。{why}")


class Recall(Restorable, ShapesSearch):
    """The `recall` tool, /recall, and the note that reminds the model of what an input is about."""

    config_sections = (RecallConfig,)
    migrations = meaning.MIGRATIONS
    requires = (Backups, Search)
    state_without_words = True
    copying_tools = (TOOL_NAME,)

    def __init__(self, config: Config) -> None:
        self._tool = RecallTool()
        super().__init__(
            "recall",
            tools=[tool(self._tool.recall, read_only=True, advanced=("event_types", "limit", "turn_key", "max_steps"))],
            commands=[command("recall", DESCRIPTION, usage="QUERY")(self._command)],
        )

    async def start(self, host: Host) -> None:
        self.searcher = self._tool.searcher = Searcher(host.store, host.feature(Search).indexer, host.config)

    async def serve(self, host: Host) -> None:
        await self.searcher.keep_embedding(host.clock)

    async def turn_note(self, ctx: Context) -> str | Note:
        return await unprompted.note(ctx)

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        meaning.erase(tx, erasure)

    async def status(self, ctx: Context) -> Sequence[str]:
        return [ctx.say(KEYWORDS_ONLY, why=problem)] if (problem := self.searcher.problem) else []

    def routes(self) -> "APIRouter":
        from bot.features.recall.routes import router

        return router

    async def _command(self, ctx: Context, query: str) -> Outgoing:
        if not 0 < len(query) <= MAX_QUERY:
            raise Refused(ctx.say(USAGE, most=MAX_QUERY))
        scope = Scope(ctx.conversation.id, ctx.agent.readable_namespaces, (EventType.INPUT, EventType.OUTPUT))
        found = await self.searcher.search(scope, query, ctx.now(), LISTED)
        passages = await sources.search(ctx, scope, [query], LISTED_PASSAGES)
        hits = sources.beside(passages.found, found.events, LISTED)
        lines = [
            hit_line(hit, found.terms, ctx.zone) if isinstance(hit, Event) else passage_line(hit, ctx.zone)
            for hit in hits
        ]
        text = "\n".join([*(lines or [ctx.say(NOTHING)]), *map(ctx.say, passages.remarks)])
        return Outgoing(text=text, sources=tuple(dict.fromkeys(sources.message_of(hit).key for hit in hits)))


def hit_line(event: Event, terms: Sequence[str], zone: tzinfo) -> str:
    """A card for people: it shows the words that matched, and does not call the bot "you"."""
    text = " ".join(original(event).split())
    if (at := focus(text, terms)) > 50:
        text = "…" + text[at - 20 :]
    source = event.source  # a reminder or a task's report, which its creator did not write
    speaker = f"<{source}>" if source else event.speaker or ("" if event.type is EventType.INPUT else "🤖")
    shown = Event(EventType.INPUT, event.time, text, event.key, speaker=speaker)
    return card_line(shown, zone)
