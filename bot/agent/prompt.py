"""What features add to a turn: sections of the system prompt, and a note on its input."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from cachetools import LRUCache

from bot.agent import silence
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.provenance import Note, sources_of
from bot.kit.secrets import redact
from bot.kit.text import stamp

log = logging.getLogger(__name__)

T = TypeVar("T")

LATE_MS = 120_000
MAX_REFUSED = 10_000


class RefusedLines:
    """The lines of features' sections that a model's provider will not take, such as a remembered fact."""

    def __init__(self) -> None:
        self._hashes: LRUCache[int, None] = LRUCache(MAX_REFUSED)  # not the words, which may be erased

    def add(self, ctx: Context, lines: Iterable[str]) -> None:
        self._hashes.update({self._hash(ctx, line): None for line in lines})

    def without(self, ctx: Context, section: str) -> str:
        if not self._hashes:
            return section
        return "\n".join(line for line in section.split("\n") if self._hash(ctx, line) not in self._hashes)

    def _hash(self, ctx: Context, line: str) -> int:
        return hash((ctx.conversation.id, ctx.model, line))


async def system_prompt(ctx: Context, has_tools: bool, refused: RefusedLines) -> str:
    """Build the system prompt. Nothing here changes from turn to turn, so each request extends the one before it."""
    prompts, style = ctx.host.prompts, ctx.conversation.settings.style
    names = [*(ctx.agent.system_prompt.files or ["persona.md"]), "conversation.md"]
    if ctx.conversation.group:
        names.append("group.md")
    if style:
        names.append(f"style-{style}.md")
    sections = [*map(prompts.get, names), *await feature_sections(ctx, refused)]
    if has_tools:
        sections.append(prompts.get("acting.md"))
    return redact("\n\n".join(filter(None, sections)))


async def feature_sections(ctx: Context, refused: RefusedLines) -> list[str]:
    return [
        refused.without(ctx, redact(section)) for section in await _gather(ctx, "prompt", lambda each: each.prompt(ctx))
    ]


async def note(ctx: Context) -> Note:
    now = ctx.host.clock.now_ms()
    late = [f"It is now {stamp(now, ctx.zone)}."] if now - ctx.inputs[-1].time > LATE_MS else []
    return _joined([*late, *await _gather(ctx, "note", lambda feature: feature.note(ctx)), silence.offer(ctx)])


async def turn_note(ctx: Context) -> Note:
    return _joined(await _gather(ctx, "turn_note", lambda feature: feature.turn_note(ctx)))


def _joined(given: Iterable[str | Note]) -> Note:
    notes = [note for each in given if (note := Note(each) if isinstance(each, str) else each).text]
    text = redact("\n".join(note.text for note in notes))
    return Note(text, sources_of(notes), any(note.outside for note in notes))


async def _gather(ctx: Context, method: str, ask: Callable[[Feature], Awaitable[T]]) -> list[T]:
    """Ask each feature for its part. A feature that fails here costs the turn its section, not its answer."""
    sections = []
    for feature in ctx.host.features.defining(method):
        try:
            sections.append(await ask(feature))
        except Exception:
            log.exception("The feature %s could not add to the prompt.", feature.name)
    return [section for section in sections if section]
