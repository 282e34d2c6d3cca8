"""The digest and the condensed line. A model writes them in the background; the next compaction shows them."""

import asyncio
import logging

from bot import NOBODY, CardloopError, Context, Event, EventType, Host, Message, Request, Tx
from bot.context import archive as rolling
from bot.core.events import Archive
from bot.kit.text import clip, stamp
from bot.kit.tokens import head
from bot.store import archives, events

log = logging.getLogger(__name__)

MAX_DIGEST_LENGTH = 1500
MAX_EXCERPT_LENGTH = 800
MAX_AT_ONCE = 4


class Summaries:
    """Has the summary model write for a few conversations at a time."""

    def __init__(self, host: Host) -> None:
        self._host, self._slots = host, asyncio.Semaphore(MAX_AT_ONCE)
        compress = host.config.entry_agent.compress
        self._model = host.models.resolve(compress.summary_model, compress.summary_provider)

    async def update(self, conversation_id: int) -> None:
        """Bring a conversation's summaries up to date. One that fails is tried again after the next compaction."""
        # The embedded model summarises badly, and answers would wait behind it.
        if self._model.is_embedded or not (ctx := await self._host.context(conversation_id, NOBODY)):
            return
        async with self._slots:
            before, originals = await self._host.store.read(_sources, conversation_id)
            changes: dict[str, object] = {}
            if originals and (digest := await self._ask(ctx, "digest.md", _digest_source(ctx, before, originals))):
                changes |= {"digest": clip(digest, MAX_DIGEST_LENGTH), "undigested": ()}
            if before.uncondensed:
                line = (await self._ask(ctx, "condense.md", rolling.cards_to_condense(before))).removeprefix("- ")
                if rolling.is_faithful(line, before):
                    changes |= {"condensed": line, "uncondensed": ()}
            if changes:
                await self._host.store.write(_save, conversation_id, before, changes)

    async def _ask(self, ctx: Context, prompt: str, source: str) -> str:
        request = Request(
            self._host.prompts.get(prompt),
            [Message("user", head(source, ctx.budget * 2 // 3))],
            effort="off",
            max_output_tokens=ctx.agent.compress.summary_max_tokens,
        )
        try:
            return " ".join((await self._host.complete(ctx, request, self._model)).text.split())
        except CardloopError as error:
            why = getattr(error, "reason", "refused")
            log.warning("No summary was made for %s (%s). Its cards are unaffected.", ctx.conversation.address, why)
            return ""


def _sources(tx: Tx, conversation_id: int) -> tuple[Archive, list[Event]]:
    archive = archives.get(tx, conversation_id)
    return archive, [event for _, event in sorted(events.get(tx, conversation_id, archive.undigested).items())]


def _digest_source(ctx: Context, archive: Archive, originals: list[Event]) -> str:
    lines = [f"Digest so far: {archive.digest or '(none)'}", "", "Excerpts:"]
    for event in originals:
        who = "assistant" if event.type is EventType.OUTPUT else event.speaker or event.source or "user"
        excerpt = " ".join(event.content[:MAX_EXCERPT_LENGTH].split())
        lines.append(f"{stamp(event.time, ctx.zone)[:10]} {who}: {excerpt}")
    return "\n".join(lines)


def _save(tx: Tx, conversation_id: int, before: Archive, changes: dict[str, object]) -> None:
    """Store the summaries, unless the archive has changed: what was summarised may since have been erased."""
    if archives.get(tx, conversation_id) == before:
        archives.put(tx, conversation_id, before.model_copy(update=changes), archives.block(tx, conversation_id))
