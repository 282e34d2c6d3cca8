"""Finds the parts of a context that a provider fails on, by sending it halves of halves and asking for no answer."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.agent.model_call import call_model
from bot.context import render
from bot.core.archive import Archive
from bot.core.errors import Refused
from bot.core.events import Entry, EventType
from bot.core.host import Context
from bot.core.model import Message, ModelError, Request
from bot.core.storage import Db
from bot.core.stream import discard
from bot.llm import Models
from bot.runtime.withholding import Part, parts_of, without_message
from bot.store import archives, projection

MOST_PROBES = 60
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
    def load(cls, db: Db, conversation_id: int, lines: Sequence[str]) -> "Shown":
        block = archives.block(db, conversation_id)
        return cls(archives.get(db, conversation_id), block, projection.load(db, conversation_id), lines)

    def lines_among(self, parts: Sequence[Part]) -> list[str]:
        return [self.lines[part.key] for part in parts if part.kind == "line"]

    def messages(self, parts: Sequence[Part]) -> list[Message]:
        """A well-formed history that holds the words of these parts and of no others."""
        chosen, entries = set(parts), []
        for group in self._groups():
            if not chosen.isdisjoint(parts_of(group)):
                for entry in group:
                    kept = entry if Part("message", entry.key) in chosen else without_message(entry)
                    entries.append(kept if Part("note", entry.key) in chosen else replace(kept, note=""))
        cards = "\n".join(card.line for card in self.archive.cards if Part("card", card.key) in chosen)
        messages = render.messages(self.block if Part("summaries") in chosen else cards, entries)
        if not messages or messages[0].role != "user":
            messages = [GREETING, *messages]
        return [*messages, GREETING] if messages[-1].role == "assistant" else messages

    def _groups(self) -> list[list[Entry]]:
        """Each entry, with the results of its calls."""
        groups: list[list[Entry]] = []
        for entry in self.entries:
            if groups and entry.type is EventType.RESULT:
                groups[-1].append(entry)
            else:
                groups.append([entry])
        return groups


class Prober:
    """One for each search. `error` is the failure to be explained."""

    def __init__(self, ctx: Context, models: Models, shown: Shown, error: ModelError) -> None:
        self._ctx, self._models, self._shown, self._error = ctx, models, shown, error
        self._probes = 0
        self.blamed: list[Part] = []

    async def provider_answers(self) -> bool:
        return await self._passes([])

    async def search_archive(self) -> None:
        """The block is all that shows its summaries, so they are blamed with it, along with any cards that fail."""
        whole = [Part("summaries")]
        if self._shown.block and not await self._passes(whole):
            await self._blame(whole, confirm=whole)
            await self.search([Part("card", card.key) for card in self._shown.archive.cards])

    async def search(self, parts: Sequence[Part]) -> bool:
        """Add to `blamed` those of `parts` that the provider fails on, and say whether it failed on them at all."""
        if not parts or await self._passes(parts):
            return False
        older, newer = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        if not older or self._probes > MOST_PROBES:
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
