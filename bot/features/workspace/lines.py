"""Follows the authors of a text's parts through its edits. Lines are matched by content, wherever they have moved."""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from bot import ToolError
from bot.features.workspace.folder import Workspace
from bot.features.workspace.matcher import MAX_FILE_BYTES
from bot.features.workspace.store import Author, Line, Record, fingerprint
from bot.kit import charsets
from bot.kit.documents import is_document
from bot.kit.terms import UNSPACED

MAX_LINES = 20_000
SMALL_WORD = 4
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_WORD = re.compile(rf"(?P<word>[{UNSPACED}]|[^\W{UNSPACED}]+)\W*|\W+")


class Part(NamedTuple):
    text: str
    author: Author | None


Parts = list[Part]
"""One line."""


class Text(NamedTuple):
    whole: str
    encoding: str


class Lines(NamedTuple):
    each: list[str]
    encoding: str = "utf-8"


def read(workspace: Workspace, path: str) -> list[Text]:
    """The file's text and, if that is not UTF-8, its reading as UTF-8, since a command may have mixed the two.

    Empty if it is missing, binary, a document or very large.
    """
    with suppress(ToolError), workspace.open(path) as file:
        data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES or is_document(data[: charsets.SNIFFED_BYTES]):
            return []
        if not charsets.is_binary(data, found := charsets.encoding_of(data)):
            texts = {encoding: charsets.decode_exactly(data, encoding) for encoding in (found, "utf-8")}
            if texts[found] is not None:
                return [Text(text, encoding) for encoding, text in texts.items() if text is not None]
    return []


def read_lines(workspace: Workspace, path: str, record: Record | None = None) -> Lines | None:
    """The file's lines, in the reading that `record` knows best. None if there is none, or too many to follow."""
    texts = read(workspace, path)
    if not texts or texts[0].whole.count("\n") > MAX_LINES:
        return None
    readings = [Lines(_LINE.findall(text), encoding) for text, encoding in texts]
    if record and len(readings) > 1:
        return max(readings, key=lambda reading: sum(map(bool, recognised(reading.each, record))))
    return readings[0]


def encoded(parts: Iterable[Part], encoding: str) -> bytes:
    return "".join(part.text for part in parts).encode(encoding, "surrogateescape")


def fingerprint_of(line: str) -> str:
    return fingerprint(line.strip())


def recognised(lines: Sequence[str], record: Record) -> list[Parts | None]:
    """Each line in its parts, or None if the record does not have it."""
    known: defaultdict[str, deque[Line]] = defaultdict(deque)
    for stored in record.lines:
        known[stored.fingerprint].append(stored)
    return [
        parts_of(line, same.popleft(), record) if (same := known.get(fingerprint_of(line))) else None for line in lines
    ]


def attributed(lines: Sequence[str], record: Record) -> list[Parts]:
    """Each line in its parts. One that the record does not have is nobody's."""
    return [parts or [Part(line, None)] for line, parts in zip(lines, recognised(lines, record), strict=True)]


def parts_of(line: str, stored: Line, record: Record) -> Parts:
    indent = len(line) - len(line.lstrip())
    starts = [0, *(indent + start for start, _ in stored.parts[1:]), len(line)]
    return [
        Part(line[starts[place] : starts[place + 1]], None if index is None else record.authors[index])
        for place, (_, index) in enumerate(stored.parts)
    ]


def edited(old: Sequence[Parts], lines: Sequence[str], author: Author) -> list[Parts]:
    """The lines after an edit, in parts. Only what it adds is `author`'s: a word that was there keeps its author."""
    found = recognised(lines, record_of(old))
    left = recognised(["".join(part.text for part in parts) for parts in old], record_of(filter(None, found)))
    words: defaultdict[str, deque[Author | None]] = defaultdict(deque)
    for parts, is_kept in zip(old, left, strict=True):
        for part in () if is_kept else parts:
            for match in _WORD.finditer(part.text):
                words[match["word"] or ""].append(part.author)
    return [parts or _reworded(line, words, author) for line, parts in zip(lines, found, strict=True)]


def _reworded(line: str, old_words: dict[str, deque[Author | None]], author: Author) -> Parts:
    if not old_words:
        return [Part(line, author)]
    matches = list(_WORD.finditer(line))
    words = [match["word"] or "" for match in matches]
    is_old = [False, *(bool(word and old_words.get(word)) for word in words), False]
    parts = []
    for index, (word, match) in enumerate(zip(words, matches, strict=True)):
        # A small word among new ones is the same by chance, and would split a phrase that erasure must recognise.
        by_chance = len(word) <= SMALL_WORD and word.islower() and not (is_old[index] or is_old[index + 2])
        earlier = None if by_chance or not word else old_words.get(word)
        parts.append(Part(match[0], earlier.popleft() if earlier else author))
    return joined(parts)


def joined(parts: Iterable[Part]) -> Parts:
    """The parts, with neighbours of one author made into one."""
    return [Part("".join(part.text for part in run), author) for author, run in groupby(parts, lambda p: p.author)]


def in_lines(parts: Iterable[Part]) -> list[Parts]:
    lines: list[Parts] = [[]]
    for part in parts:
        for text in _LINE.findall(part.text):
            lines[-1].append(Part(text, part.author))
            if text.endswith("\n"):
                lines.append([])
    return [line for line in lines if line]


def record_of(lines: Iterable[Parts], unplaced: Iterable[Author] = (), encoding: str = "utf-8") -> Record:
    """The record of a file with these lines. `unplaced` is dropped once every part has an author."""
    authors: dict[Author, int] = {}
    stored, data, has_gaps = [], bytearray(), False
    for parts in lines:
        text, starts = "".join(part.text for part in parts), []
        start = len(text.lstrip()) - len(text)
        for part in parts:
            starts.append((max(start, 0), authors.setdefault(part.author, len(authors)) if part.author else None))
            start += len(part.text)
            has_gaps |= part.author is None and not part.text.isspace()
        stored.append(Line(fingerprint_of(text), tuple(starts)))
        data += encoded(parts, encoding)
    return Record.model_construct(
        authors=tuple(authors),
        lines=tuple(stored),
        unplaced=tuple(dict.fromkeys(unplaced)) if has_gaps else (),
        size=len(data),
        digest=hashlib.sha256(data).hexdigest(),
    )


def digest_of(workspace: Workspace, path: str) -> str | None:
    with suppress(ToolError), workspace.open(path) as file:
        digest = hashlib.sha256()
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        return digest.hexdigest()
    return None
