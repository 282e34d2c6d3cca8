"""Keeps every skill findable: an index that shrinks evenly to its room, and a search by words."""

import math
import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from bot.features.skills.skill import Skill, singular
from bot.kit.terms import distinctive_terms, fold, telling_terms
from bot.kit.text import clip
from bot.kit.tokens import estimate

SHORTER_DESCRIPTIONS = (200, 100, 50)
MAX_QUERY = 1000
NAME_WEIGHT = 2.0
WEAK_TERM_WEIGHT = 0.2  # a lone Chinese character, or a pair that straddles a particle
USUAL_TERMS = 30
RARE_SHARE = 0.02
SHARE_OF_BEST = 0.4


class Index(NamedTuple):
    text: str
    abridged: frozenset[str]
    """The skills whose line is shortened or left out."""


def index(skills: Sequence[Skill], favoured: Collection[str], tokens: float) -> Index:
    """List the skills in this many tokens. The favoured, and then the bundled, may keep whole lines in half of them."""
    if count_fitting((skill.line for skill in skills), tokens) == len(skills):
        return Index("\n".join(skill.line for skill in skills), frozenset())
    # By a checksum, so that the order is the same in every turn and favours no letter.
    ranked = sorted(skills, key=lambda s: (s.name not in favoured, s.scope != "builtin", zlib.crc32(s.name.encode())))
    whole = [skill.line for skill in ranked if skill.name in favoured or skill.scope == "builtin"]
    whole = whole[: count_fitting(whole, tokens / 2)]
    rest, room = ranked[len(whole) :], tokens - sum(estimate(f"{line}\n") for line in whole)
    for length in SHORTER_DESCRIPTIONS:
        lines = sorted(f"- {skill.name}: {clip(skill.description, length)}" for skill in rest)
        if count_fitting(lines, room) == len(lines):
            break
    else:
        names = sorted(skill.name for skill in rest[: count_fitting((f"{skill.name}," for skill in rest), room - 1)])
        lines = [f"- {', '.join(names)}"] if names else []
    return Index("\n".join([*whole, *lines]), frozenset(skill.name for skill in rest))


def count_fitting(texts: Iterable[str], tokens: float) -> int:
    """How many of the first texts fit."""
    count = 0
    for text in texts:
        if (tokens := tokens - estimate(f"{text}\n")) < 0:
            break
        count += 1
    return count


def search(skills: Collection[Skill], query: str) -> list[Skill]:
    """The skills that the words fit, best first. If no whole word matches, parts of words do."""
    if scored := _scored(skills, query):
        return [skill for skill, _ in scored]
    words = fold(query[:MAX_QUERY]).split()
    return [skill for skill in skills if all(word in fold(skill.line) for word in words)]


def suggest(skills: Collection[Skill], request: str) -> list[Skill]:
    """Like `search`, for words that may be about no skill at all: only what matches as well as one rare word does."""
    least = _rarity(max(1, RARE_SHARE * len(skills)), len(skills))
    return [skill for skill, score in _scored(skills, request) if score >= least]


def _scored(skills: Collection[Skill], query: str) -> list[tuple[Skill, float]]:
    query = query[:MAX_QUERY]
    strong = set(map(singular, distinctive_terms(query)))
    scores = dict.fromkeys((skill.name for skill in skills), 0.0)
    for term in map(singular, telling_terms(query)):
        having = [skill for skill in skills if term in skill.terms]
        worth = _rarity(len(having), len(skills)) * (1 if term in strong else WEAK_TERM_WEIGHT)
        for skill in having:
            dilution = max(1, len(skill.terms) / USUAL_TERMS) ** 0.25  # a long description matches more by chance
            scores[skill.name] += worth * (NAME_WEIGHT if term in skill.name_terms else 1 / dilution)
    least = SHARE_OF_BEST * max(scores.values(), default=0)
    found = [(skill, scores[skill.name]) for skill in skills if scores[skill.name] > least]
    return sorted(found, key=lambda pair: (-pair[1], len(pair[0].name_terms)))


def _rarity(having: float, count: int) -> float:
    return math.log(1 + (count + 1) / (having + 0.5))
