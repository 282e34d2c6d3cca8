"""What surrounds compaction: /compact, the summaries made after one, and erasure from the cards."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bot import Command, Config, Context, Entry, Erasure, ExportFile, Feature, Host, Role, Tx, Words
from bot.agent.journal import compact_stored
from bot.builtin.compaction.summaries import Summaries
from bot.context import archive as rolling
from bot.context.compaction import Policy
from bot.core.events import Archive, Card
from bot.kit.text import first_line, format_key
from bot.kit.tokens import entry_tokens, estimate
from bot.runtime.workers import Workers
from bot.store import archives, events, projection, turns

if TYPE_CHECKING:
    from fastapi import APIRouter

_SENTENCE = re.compile(r".+?(?:[.!?;](?:\s+|$)|[。！？；]|$)")

DESCRIPTION = Words("Fold older messages into cards now", "立即把较早的消息折叠成卡片")
DONE = Words(
    "The history went from about {before:,} to {after:,} tokens. Every word can still be recalled.",
    "历史记录已从约 {before:,} token 压缩到 {after:,}。原话都仍然可以找回。",
)
NOTHING = Words("There is nothing to compact yet.", "目前没有需要压缩的内容。")
AFTER_TURN = Words("I will compact as soon as this turn ends.", "这一轮结束后我就压缩。")


class Compaction(Feature):
    """Compacts on request, and has summaries written after a fold. The turn does ordinary compaction itself."""

    def __init__(self, config: Config) -> None:
        super().__init__("compaction", commands=[Command("compact", DESCRIPTION, self._compact, role=Role.ADMIN)])
        self._agent = config.entry_agent
        self._requested: set[int] = set()
        self._folded: set[int] = set()

    async def start(self, host: Host) -> None:
        def on_fold(conversation_id: int) -> None:
            if host.controller.running(conversation_id):
                self._folded.add(conversation_id)  # a local model has one slot, and the answer comes first
            else:
                self._summaries.wake(conversation_id)

        self._summaries = Workers(Summaries(host).update, host.clock)
        self._summaries.open()
        host.store.subscribe(archives.FOLDED, on_fold)

    async def stop(self, host: Host) -> None:
        await self._summaries.close()

    async def after_turn(self, ctx: Context) -> None:
        if (conversation_id := ctx.conversation.id) in self._requested:
            self._requested.remove(conversation_id)
            await ctx.host.store.write(_compact_between_turns, ctx)
        if conversation_id in self._folded:
            self._folded.remove(conversation_id)
            self._summaries.wake(conversation_id)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        block = await ctx.host.store.read(archives.block, ctx.conversation.id) if whole else ""
        return [ExportFile("cards.txt", block)] if block else []

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        conversation_id = erasure.conversation.id
        if erasure.everything:
            archives.clear(tx, conversation_id)
        elif not erasure.expired and (archive := archives.get(tx, conversation_id)).events:
            archive = _without_words(tx, archive, erasure) if erasure.words else rolling.without(archive, erasure.keys)
            limits = Policy.of(self._agent, self._agent.usual_tokens, 0).block
            archives.put(tx, conversation_id, archive, rolling.render(archive, limits))

    def routes(self) -> "APIRouter":
        from bot.builtin.compaction.routes import router

        return router

    async def _compact(self, ctx: Context, _: str) -> str:
        self._requested.add(ctx.conversation.id)
        if not (sizes := await ctx.host.store.write(_compact_between_turns, ctx)):
            return ctx.say(AFTER_TURN)
        self._requested.discard(ctx.conversation.id)
        before, after = sizes
        return ctx.say(DONE, before=before, after=after) if after != before else ctx.say(NOTHING)


def _compact_between_turns(tx: Tx, ctx: Context) -> tuple[int, int] | None:
    """Compact the history, and return its size before and after. Returns None while a turn is its writer."""
    conversation_id = ctx.conversation.id
    if turns.get(tx, conversation_id):
        return None
    before = _tokens(archives.block(tx, conversation_id), projection.load(tx, conversation_id))
    compacted = compact_stored(tx, ctx, replace(Policy.of(ctx.agent, ctx.budget, 0), target=0))
    return before, _tokens(compacted.block, compacted.entries)


def _tokens(cards: str, entries: Sequence[Entry]) -> int:
    return estimate(cards) + sum(map(entry_tokens, entries))


def _without_words(tx: Tx, archive: Archive, erasure: Erasure) -> Archive:
    """The archive without the cards of what is erased, and without the summaries' sentences that repeat it."""
    rewritten = {after.key: first_line(after.content) for _, after in erasure.rewritten}
    cards = [*archive.cards, *archive.uncondensed]
    of_its_turns = {card.key for card in cards if card.turn in erasure.turns}
    # Those that are stored and not erased are the other messages of a burst. The rest have expired.
    gone = erasure.keys | (of_its_turns - events.get(tx, erasure.conversation.id, of_its_turns).keys())

    def reworded(card: Card) -> Card:
        words = rewritten.get(card.key) or erasure.cut(card.words, card.key)
        line = card.line[: card.words_at] + words + card.line[card.words_at + len(card.words) :]
        return card.model_copy(update={"line": line, "words": words})

    def unaffected(summary: str) -> str:
        sentences = [each for each in _SENTENCE.findall(summary) if erasure.cut(each) == each]
        return "".join(each for each in sentences if not any(format_key(key) in each for key in gone)).strip()

    rest = rolling.without(archive, gone)
    changes = {
        "cards": tuple(map(reworded, rest.cards)),
        "uncondensed": tuple(map(reworded, rest.uncondensed)),
        # A summary that is being written from these is then not kept.
        "undigested": tuple(key for key in rest.undigested if key not in rewritten),
        "digest": unaffected(archive.digest),
        "condensed": unaffected(archive.condensed),
    }
    return rest.model_copy(update=changes)
