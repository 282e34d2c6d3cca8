"""Ranks a chat's passages for a question, and judges whether one plainly answers it."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise
from pathlib import PurePosixPath

from bot import Tx
from bot.builtin.search import Scope
from bot.features.knowledge import store
from bot.features.knowledge.passages import Cut, pieces
from bot.features.recall import Passage
from bot.kit.terms import UNSPACED, all_terms, distinctive_terms, fold, telling_terms
from bot.kit.vocabulary import is_uncommon, is_uncommon_pair

MAX_TERMS = 32
MAX_POSTINGS = 20_000
READ_CLOSELY = 12
STRONG = 0.55
"""The share of a question that a passage must hold."""
_UNSPACED = re.compile(f"[{UNSPACED}]")
# Words of greeting and of asking, which say nothing about what is wanted.
_CHATTER = frozenset(
    all_terms(
        """hi hello hey thanks thank please sorry ok okay yes yeah sure cool great good nice fine well lol haha bye
        morning afternoon evening night today tonight tomorrow yesterday now anyone someone anything something everyone
        tell say know think want need like get go let see look find show explain remind mean help make take give
        up out often long far soon really actually exactly still ever us must may according happen thing way
        document doc file pdf policy rule question detail info information"""
    )
)
_CHATTER_PHRASES = re.compile(
    "为什么|什么时候|什么|怎么样|怎么办|怎么|如何|多少|多久|多长时间|哪些|哪里|哪个|是不是|是否|有没有|能不能|可不可以|"
    "可以|需要|应该|告诉|知道|请问|帮我|一下|你好|您好|大家好?|谢谢|多谢|好的|哈哈|早上好|晚上好|晚安|再见|今天|明天|"
    "昨天|现在|文档|文件|规定|政策|[几谁]"
)


@dataclass(frozen=True, slots=True)
class Hit:
    passage: Passage
    score: float
    share: float
    """How much of the question it holds, from 0 to 1."""
    evidence: float
    """The weight of the question's words that stand close together in it. An ordinary word weighs 1."""


def subject(text: str) -> list[str]:
    """The terms that say what a message is about. Small talk has none, or next to none."""
    terms = distinctive_terms(_CHATTER_PHRASES.sub(" ", fold(text)))
    return [term for term in terms if term not in _CHATTER][:MAX_TERMS]


def fused(tx: Tx, scope: Scope, queries: Sequence[str], limit: int) -> list[Passage]:
    """The best passages for phrasings of one question. One that is far behind the best is left out."""
    scores: defaultdict[str, float] = defaultdict(float)
    best: dict[str, Hit] = {}
    for query in queries:
        hits = rank(tx, scope, (telling_terms(query) or all_terms(query))[:MAX_TERMS], subject(query))
        for hit in hits:
            if hit.score >= hits[0].score / 2:
                scores[text := hit.passage.text] += hit.score / hits[0].score * (0.5 + hit.share)
                best[text] = max(hit, best.get(text, hit), key=lambda each: each.share)
    return [best[text].passage for text in nlargest(limit, scores, key=scores.__getitem__)]


def rank(tx: Tx, scope: Scope, terms: Sequence[str], wanted: Sequence[str]) -> list[Hit]:
    """The best passages for `terms`, best first and each text once. `wanted` are those that an answer should hold."""
    conversation_id = scope.conversation_id
    if not (sizes := store.searched(tx, conversation_id, scope.namespaces, scope.since, scope.until)):
        return []
    counts, total = store.frequencies(tx, conversation_id, [*terms, *wanted]), sum(sizes.values())
    rarities = {term: _rarity(counts[term], total) for term in terms if counts[term]}
    scores: defaultdict[tuple[int, int], float] = defaultdict(float)
    postings = 0
    for term in sorted(rarities, key=counts.__getitem__):
        if (postings := postings + counts[term]) > MAX_POSTINGS and scores:
            break  # the commonest terms cost the most and tell the least
        for key, numbers in store.holders(tx, conversation_id, term):
            for number in numbers if key in sizes else ():
                scores[key, number] += rarities[term]
    # Of equals the newer document wins, and in it the earlier passage.
    best = nlargest(READ_CLOSELY, scores, key=lambda at: (scores[at], at[0], -at[1]))
    messages = tx.history(conversation_id).get({key for key, _ in best})
    weights, hits = _weights(wanted, counts, total), dict[str, Hit]()
    for key, number in best:
        [cut] = store.cuts(tx, conversation_id, key, number, 1)
        spans, named = _spans(cut), set(all_terms(PurePosixPath(cut.name).stem))
        held = named.union(*spans)
        score = _sum(rarities, held) + max(_sum(rarities, span) for span in spans) / 2
        share = _sum(weights, held) / (sum(weights.values()) or 1)
        passage = Passage(messages[key], number, *cut, is_last=number == sizes[key], is_strong=share >= STRONG)
        hits.setdefault(cut.text, Hit(passage, score, share, max(_sum(weights, span) for span in spans)))
    return sorted(hits.values(), key=lambda hit: -hit.score)


def _rarity(holding: int, total: int) -> float:
    return math.log(1 + (max(total - holding, 0) + 0.5) / (holding + 0.5))


def _weights(wanted: Sequence[str], counts: Mapping[str, int], total: int) -> dict[str, float]:
    """How much each term says about the question. A rare word that no document has says that they lack the answer."""
    known_characters = {character for term in wanted if counts[term] for character in term}
    weights = {}
    for term in wanted:
        if _UNSPACED.match(term):  # a pair that no document has is most often the seam between two words
            is_seam = not counts[term] and not known_characters.isdisjoint(term)
            weights[term] = 0.25 if is_seam else 2 if counts[term] and is_uncommon_pair(term) else 1
        else:
            weights[term] = 2 if is_uncommon(term) else 1
        if counts[term] > max(total / 5, 10):
            weights[term] /= 2
    return weights


def _spans(cut: Cut) -> list[set[str]]:
    """The terms of each two sentences in a row."""
    sentences = [set(all_terms(piece)) for piece in pieces(cut.text) if piece.strip()]
    return [first | second for first, second in pairwise([set(), *sentences])]


def _sum(weights: Mapping[str, float], terms: set[str]) -> float:
    return sum(weight for term, weight in weights.items() if term in terms)
