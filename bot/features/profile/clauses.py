"""Which clause of an entry came from which message, so that erasing one message leaves what the others gave."""

import re
from collections.abc import Collection, Mapping, Sequence

from bot.kit.terms import distinctive_terms
from bot.kit.vocabulary import is_uncommon, words_of

Sources = tuple[int, ...]

_BREAK = re.compile(r"(?<=[.!?;,]\s)|(?<=[。！？；，\n])|(?<=[^.!?;,]\s)(?=(?:and|but) )")
_JOINT = re.compile(r"^(?:and|but) |[\s;,；，]+$")


def split(text: str) -> list[str]:
    """The text's clauses. Joined together, they are the text again."""
    return list(filter(None, _BREAK.split(text)))


def join(clauses: Sequence[str]) -> str:
    return _JOINT.sub("", "".join(clauses).strip())


def with_sources(text: str, recorded: Sequence[Sources], whole: Sources) -> list[tuple[str, Sources]]:
    """Each clause with its sources. Where none are recorded, it may be from any of the entry's."""
    clauses = split(text)
    return list(zip(clauses, recorded if len(recorded) == len(clauses) else [whole] * len(clauses), strict=True))


def attribute(text: str, new: Sources, old: Sequence[tuple[str, Sources]]) -> tuple[Sources, ...]:
    """The sources of each clause of a text that replaces `old`. One that was there before keeps those that it had."""
    unchanged = {tuple(distinctive_terms(clause)): sources for clause, sources in old}
    found = []
    for clause in split(text):
        terms = distinctive_terms(clause)
        alike = {key for earlier, sources in unchanged.items() if set(earlier) & set(terms) for key in sources}
        found.append((terms and unchanged.get(tuple(terms))) or tuple(sorted({*alike, *new})))
    return tuple(found)


def stays(clause: str, sources: Sources, erased: Collection[int], said: Mapping[int, str]) -> bool:
    """Whether a clause outlasts an erasure. One from several messages does only if the rest account for its words."""
    others = [key for key in sources if key not in erased]
    if len(others) in (0, len(sources)):
        return bool(others)
    kept = {term for key in others for term in distinctive_terms(said.get(key, ""))}
    gone = {term for key in sources if key in erased for term in distinctive_terms(said.get(key, ""))}
    terms = set(distinctive_terms(clause))
    rare = {term for word in filter(is_uncommon, words_of(clause)) for term in distinctive_terms(word)}
    return bool(terms & kept) and (terms & gone) | rare <= kept
