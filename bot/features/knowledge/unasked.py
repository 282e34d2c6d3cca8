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


@dataclass(frozen=True, slots=True)
class Question:
    """What a turn's messages are about."""

    terms: Sequence[str]
    asks: bool

    @classmethod
    def of(cls, ctx: Context) -> Self | None:
        """None for small talk."""
        said = " ".join(item.text[-READ_CHARACTERS:] for item in ctx.inputs if item.source == "user" or item.scheduled)
        terms, asks = ranking.subject(said[-READ_CHARACTERS:]), bool(_ASKS.search(said))
        return cls(terms, asks) if len(terms) >= (1 if asks else 2) else None

    def answers(self, tx: Tx, ctx: Context) -> list[Passage]:
        """The passages that plainly answer it. A message that asks nothing must be all but wholly in one."""
        scope = Scope(ctx.conversation.id, ctx.agent.readable_namespaces, (EventType.INPUT,))
        needed = ranking.STRONG if self.asks else NEARLY_ALL
        hits = ranking.rank(tx, scope, self.terms, self.terms)
        good = [hit for hit in hits if hit.share >= needed and hit.evidence >= MIN_EVIDENCE]
        return [hit.passage for hit in good[:MAX_PASSAGES] if hit.score >= 0.7 * good[0].score]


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
