"""Chooses the passages that a turn is given without asking for them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from bot import Context, EventType, Tx
from bot.builtin.search import Scope
from bot.features.knowledge import ranking
from bot.features.recall import Passage
from bot.kit.tokens import estimate, head

MAX_PASSAGES, MAX_TOKENS = 2, 300
READ_CHARACTERS = 400
MIN_EVIDENCE = 2
"""One uncommon word, or two ordinary ones."""
NEARLY_ALL = 0.85
_ASKS = re.compile(
    r"[?？]|吗|什么|怎么|如何|多少|多久|哪|几|谁|是否|有没有|告诉|查一|"
    r"(?:^|[.,!:]\s+)\s*(?:what|when|where|which|who|why|how|is|are|does|do|can)\b|"
    r"\b(?:tell (?:me|us)|remind (?:me|us) (?:what|how|of)|explain|look up|wonder(?:ing)?|know (?:what|how|if))\b",
    re.IGNORECASE,
)
_ABOUT_THE_BOT = re.compile(
    r"\b(?:do|did|are|have) (?:you|u)\b(?! (?:know|see|find))|你(?:喜欢|觉得|想|会)", re.IGNORECASE
)
_SENTENCE = re.compile(r"\S.*?(?:[.!?:](?=\s)|[。！？：]|$)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Question:
    """What a turn's messages are about."""

    readings: Sequence[Sequence[str]]
    """The terms of all that was said and, if they are others, of the last sentence that asks something."""
    asks: bool

    @classmethod
    def of(cls, ctx: Context) -> Self | None:
        """None for small talk."""
        said = " ".join(item.text[-READ_CHARACTERS:] for item in ctx.inputs if item.source == "user" or item.scheduled)
        sentences = _SENTENCE.findall(said := said[-READ_CHARACTERS:])
        asking = [each for each in sentences if _ASKS.search(each) and not _ABOUT_THE_BOT.search(each)]
        if len(terms := ranking.subject(said)) < (1 if asking else 2):
            return None
        last = ranking.subject(asking[-1]) if asking else []
        return cls([terms, last] if len(last) > 1 and last != terms else [terms], bool(asking))

    def answers(self, tx: Tx, ctx: Context) -> list[Passage]:
        """The passages that plainly answer it. A message that asks nothing must match more closely."""
        scope = Scope(ctx.conversation.id, ctx.agent.readable_namespaces, (EventType.INPUT,))
        share, evidence = (ranking.STRONG, MIN_EVIDENCE) if self.asks else (NEARLY_ALL, MIN_EVIDENCE + 1)
        for terms in self.readings:
            hits = ranking.rank(tx, scope, terms, terms)
            if good := [hit for hit in hits if hit.share >= share and hit.evidence >= evidence]:
                return [hit.passage for hit in good[:MAX_PASSAGES] if hit.score >= 0.7 * good[0].score]
        return []


def were_handed_over(tx: Tx, ctx: Context, passages: Sequence[Passage]) -> bool:
    """Whether the person themselves put these documents before the model, in messages that it is still shown."""
    in_context = {entry.key for entry in tx.history(ctx.conversation.id).context()}
    return all(each.message.key in in_context and each.message.sender == ctx.sender.address for each in passages)


def note_text(ctx: Context, passages: Sequence[Passage]) -> tuple[str, list[Passage]]:
    """The note, within its tokens, and the passages that it has room for."""
    budget = min(MAX_TOKENS, ctx.budget // 16)

    def text(shown: Sequence[Passage]) -> str:
        lines = (f"- {each.name}, {each.place}: {' '.join(each.text.split())}" for each in shown)
        return ctx.host.prompts.get("knowledge-note.md", passages="\n".join(lines))

    shown = list(passages) if estimate(text(passages)) <= budget else list(passages[:1])
    if (over := estimate(text(shown)) - budget) > 0:
        shown = [replace(shown[0], text=head(shown[0].text, estimate(shown[0].text) - over))]
    return text(shown), shown
