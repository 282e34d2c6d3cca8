"""Cuts a file's text into passages that overlap a little, and finds the terms of each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from bot.kit.documents import Document
from bot.kit.terms import all_terms
from bot.kit.text import clip, first_line
from bot.kit.tokens import estimate

PASSAGE_TOKENS = 120
OVERLAP_TOKENS = 45
MAX_HEADER = 160
# A sentence or a line. A long one ends at a comma or a space, and one that has neither ends anywhere.
_PIECE = re.compile(r"[^\n]{0,120}?(?:[.!?](?=\s)|[。！？；]|\n|\Z)\s{0,8}|.{1,120}[，、\s]|.{1,80}")


class Cut(NamedTuple):
    """One passage of a file."""

    name: str
    place: str
    text: str


def pieces(text: str) -> Iterator[str]:
    """The text's sentences, or parts of them. Together they are the text."""
    return (match[0] for match in _PIECE.finditer(text) if match[0])


def of_document(name: str, document: Document) -> Iterator[Cut]:
    for page in document.pages:
        for _, text in _split(page.text, is_table=page.unit == "Sheet"):
            yield Cut(name, first_line(page.label), text)


def of_text(name: str, text: str) -> Iterator[Cut]:
    for line, passage in _split(text, is_table=name.lower().endswith((".csv", ".tsv"))):
        yield Cut(name, f"Line {line}", passage)


def postings(cuts: Iterable[Cut]) -> list[tuple[str, list[int]]]:
    """Each term, in order, with the numbers of the passages that hold it. A file's name is in all of its passages."""
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for number, cut in enumerate(cuts, 1):
        for term in all_terms(f"{PurePosixPath(cut.name).stem} {cut.text}"):
            holders[term].append(number)
    return sorted(holders.items())


def _split(text: str, is_table: bool) -> Iterator[tuple[int, str]]:
    """The passages, each with the line on which it starts. A table's all begin with its first row."""
    header = clip(text.lstrip().partition("\n")[0].strip(), MAX_HEADER) if is_table else ""
    line, start = 1, ""
    for run, done in _runs(list(pieces(text))):
        joined = "".join(run)
        if passage := joined.strip():
            yield line + joined[: joined.index(passage[0])].count("\n"), start + passage
            start = header and f"{header}\n"
        line += "".join(run[:done]).count("\n")


def _runs(parts: Sequence[str]) -> Iterator[tuple[Sequence[str], int]]:
    """Runs of parts that each make a passage, and how many of each run's parts the next one does not repeat."""
    sizes, first = list(map(estimate, parts)), 0
    while first < len(parts):
        end, size = first + 1, sizes[first]
        while end < len(parts) and (size := size + sizes[end]) <= PASSAGE_TOKENS:
            end += 1
        following = end
        if end < len(parts):
            room = min(OVERLAP_TOKENS, PASSAGE_TOKENS - sizes[end])
            while following - 1 > first and (room := room - sizes[following - 1]) >= 0:
                following -= 1
        yield parts[first:end], following - first
        first = following
