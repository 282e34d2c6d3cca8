"""Finds the parts of a context that a provider fails on, and takes them out of it. The events stay stored."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bot.agent.model_call import call_model
from bot.context import archive as rolling
from bot.context import chains, render
from bot.context.compaction import Policy
from bot.core.errors import Refused
from bot.core.events import Archive, Entry
from bot.core.host import Context
from bot.core.model import Message, ModelError, Request
from bot.core.storage import Tx
from bot.kit.stream import discard
from bot.kit.text import format_key
from bot.llm import Models
from bot.store import archives, projection

LEFT_OUT = "(Left out, because it could not be processed.)"
RESULT_LEFT_OUT = "(The tool ran, but the model's provider refused its result. Do not fetch it again. Say so instead.)"


@dataclass(frozen=True, slots=True)
class Part:
    """The least that can be withheld: a message, its note, a card, the summaries, or a line of the system prompt."""

    kind: Literal["message", "note", "card", "summaries", "line"]
    key: int = 0


def parts_of(entries: Iterable[Entry]) -> list[Part]:
    parts = []
    for entry in entries:
        parts += [Part("message", entry.key), Part("note", entry.key)] if entry.note else [Part("message", entry.key)]
    return parts


def without_message(entry: Entry) -> Entry:
    """The entry with none of its words. A call and its result still pair up, as providers demand."""
    message = entry.message
    if message.role == "tool":
        return replace(entry, message=replace(message, text=RESULT_LEFT_OUT))
    if message.role == "assistant":
        calls = tuple(replace(call, arguments="{}") for call in message.calls)
        return replace(entry, message=Message("assistant", "" if calls else LEFT_OUT, calls))
    if entry.chain:
        return replace(entry, message=Message("user", LEFT_OUT), chain=replace(entry.chain, remarks=(), calls=()))
    # The heading goes too, since it holds a name, which anyone chooses.
    return replace(entry, message=Message("user", LEFT_OUT), heading=f"[evt_{format_key(entry.key)}|left out]")


def withhold(tx: Tx, ctx: Context, parts: Collection[Part]) -> None:
    conversation_id = ctx.conversation.id
    entries = projection.load(tx, conversation_id)
    projection.change(tx, conversation_id, entries, _without(entries, parts))
    if archived := [part for part in parts if part.kind in ("card", "summaries")]:
        archive = rolling.without(archives.get(tx, conversation_id), {part.key for part in archived})
        archives.put(tx, conversation_id, archive, rolling.render(archive, Policy.of(ctx.agent, ctx.budget, 0).block))


def _without(entries: Sequence[Entry], parts: Collection[Part]) -> Iterable[Entry]:
    for entry in entries:
        kept = without_message(entry) if Part("message", entry.key) in parts else entry
        # Not blank, or the turn would gather the same note again.
        yield replace(kept, note=LEFT_OUT) if Part("note", entry.key) in parts else kept


MAX_PROBES = 60
"""After this many, a stretch that fails is blamed whole."""
PROBE_TOKENS = 16
CONFIRMATIONS = 4
"""For a failure that could be chance: how often the part must fail, each time just after a greeting has passed."""
GREETING = Message("user", "Hello.")


class Inconclusive(Exception):
    """The provider is failing in some other way, or a feature allows no more calls."""


@dataclass(frozen=True, slots=True)
class Shown:
    """A conversation's context, as it is stored."""

    archive: Archive
    block: str
    entries: list[Entry]
    lines: Sequence[str]
    """What features add to the system prompt."""

    @classmethod
    def load(cls, tx: Tx, conversation_id: int, lines: Sequence[str]) -> "Shown":
        block = archives.block(tx, conversation_id)
        return cls(archives.get(tx, conversation_id), block, projection.load(tx, conversation_id), lines)

    def lines_among(self, parts: Sequence[Part]) -> list[str]:
        return [self.lines[part.key] for part in parts if part.kind == "line"]

    def messages(self, parts: Sequence[Part]) -> list[Message]:
        """A well-formed history that holds the words of these parts and of no others."""
        chosen, entries = set(parts), []
        for group in chains.with_results(self.entries):
            if not chosen.isdisjoint(parts_of(group)):
                for entry in group:
                    kept = entry if Part("message", entry.key) in chosen else without_message(entry)
                    entries.append(kept if Part("note", entry.key) in chosen else replace(kept, note=""))
        cards = "\n".join(card.line for card in self.archive.cards if Part("card", card.key) in chosen)
        messages = render.messages(self.block if Part("summaries") in chosen else cards, entries)
        if not messages or messages[0].role != "user":
            messages = [GREETING, *messages]
        return [*messages, GREETING] if messages[-1].role == "assistant" else messages


class Prober:
    """Finds the parts of a context that draw `error`, by sending halves of halves and asking for no answer."""

    def __init__(self, ctx: Context, models: Models, shown: Shown, error: ModelError) -> None:
        self._ctx, self._models, self._shown, self._error = ctx, models, shown, error
        self._probes = 0
        self.blamed: list[Part] = []

    async def provider_answers(self) -> bool:
        return await self._passes([])

    async def search_archive(self) -> None:
        """Test the block of cards.

        The block is all that shows its summaries, so they are blamed with it, along with any cards that fail.
        """
        whole = [Part("summaries")]
        if self._shown.block and not await self._passes(whole):
            await self._blame(whole, confirm=whole)
            await self.search([Part("card", card.key) for card in self._shown.archive.cards])

    async def search(self, parts: Sequence[Part]) -> bool:
        """Add to `blamed` those of `parts` that the provider fails on, and say whether it failed on them at all."""
        if not parts or await self._passes(parts):
            return False
        older, newer = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        if not older or self._probes > MAX_PROBES:
            await self._blame(parts, confirm=parts)
        elif not any([await self.search(older), await self.search(newer)]) and self._error.concerns_request:
            await self._blame(older, confirm=parts)  # the halves are refused only together
        return True

    async def _blame(self, parts: Sequence[Part], confirm: Sequence[Part]) -> None:
        for _ in range(1 if self._error.concerns_request else CONFIRMATIONS):
            if not await self.provider_answers() or await self._passes(confirm):
                raise Inconclusive
        self.blamed += parts

    async def _passes(self, parts: Sequence[Part]) -> bool:
        self._probes += 1
        ctx, messages = self._ctx, self._shown.messages(parts)
        called = {call.name for message in messages for call in message.calls}  # some servers want these declared
        tools = [tool.spec for name, tool in ctx.host.tools(ctx).items() if name in called]
        request = Request("\n".join(self._shown.lines_among(parts)), messages, tools, max_output_tokens=PROBE_TOKENS)
        outside_turn = replace(ctx, turn=None, emit=discard)
        probe = call_model(self._models, outside_turn, self._error.model or ctx.model, request, once=True)
        try:
            # The turn's own call may still be open, and features tell calls apart by their tasks.
            answer = await asyncio.create_task(probe)
        except ModelError as error:
            if error.reason == self._error.reason:
                return False
            raise Inconclusive from error
        except Refused as refusal:
            raise Inconclusive from refusal
        return answer.finish != "refusal"
