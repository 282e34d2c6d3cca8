"""The provenance of workspace files. Each is known by the fingerprint of its path."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from bot import Tx

_AMONG = "IN (SELECT value FROM json_each(?))"


class Author(BaseModel, frozen=True):
    """The call that wrote a part of a file, or the message that the part came with."""

    keys: tuple[int, ...] = ()
    """The call's turn and step, or the message."""
    outside: bool = False
    """Outside content was in its context."""
    received: bool = False
    """The part is from the file that came with the message."""


class Line(NamedTuple):
    fingerprint: str
    parts: tuple[tuple[int, int | None], ...]
    """Where each part starts, counted from the end of the indent, and its author's place in `Record.authors`."""


class Record(BaseModel, frozen=True):
    """Who wrote one file, line by line where that is known."""

    authors: tuple[Author, ...] = ()
    lines: tuple[Line, ...] = ()
    unplaced: tuple[Author, ...] = ()
    """Others who changed the file, in parts that are not known."""
    size: int | None = None
    """The file's size when `lines` and `digest` were taken. None if they are out of date."""
    digest: str = ""
    copy_of: int | None = None
    """The message that came with a file of these very bytes."""

    @property
    def everyone(self) -> tuple[Author, ...]:
        return tuple(dict.fromkeys([*self.authors, *self.unplaced]))

    def changed_by(self, authors: Iterable[Author]) -> "Record":
        """The record after a change that was not seen line by line."""
        unplaced = tuple(dict.fromkeys([*self.unplaced, *authors]))
        return self.model_copy(update={"unplaced": unplaced, "size": None})


def fingerprint(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def get(tx: Tx, conversation_id: int, files: Iterable[str]) -> dict[str, Record]:
    return _select(tx, conversation_id, f"file {_AMONG}", json.dumps(list(files)))


def every(tx: Tx, conversation_id: int) -> dict[str, Record]:
    return _select(tx, conversation_id, "true")


def unknown(tx: Tx, conversation_id: int, files: Iterable[str]) -> set[str]:
    """Those of the files that have no record."""
    query = """SELECT value FROM json_each(?)
               WHERE NOT EXISTS (SELECT 1 FROM files WHERE conversation_id = ? AND file = value)"""
    return {file for (file,) in tx.execute(query, (json.dumps(list(files)), conversation_id))}


def of_sizes(tx: Tx, conversation_id: int, sizes: Iterable[int]) -> list[Record]:
    return list(_select(tx, conversation_id, f"size {_AMONG}", json.dumps(list(sizes))).values())


def holding(tx: Tx, conversation_id: int, lines: Iterable[str]) -> list[Record]:
    """The records that know an author of any of these lines."""
    found = f"SELECT file FROM file_lines INDEXED BY file_lines_by_line WHERE conversation_id = ? AND line {_AMONG}"
    return list(_select(tx, conversation_id, f"file IN ({found})", conversation_id, json.dumps(list(lines))).values())


def put(tx: Tx, conversation_id: int, records: Mapping[str, Record | None]) -> None:
    """Store the files' records. None removes one."""
    for table in "files", "file_lines":
        query = f"DELETE FROM {table} WHERE conversation_id = ? AND file {_AMONG}"
        tx.execute(query, (conversation_id, json.dumps(list(records))))
    for file, record in records.items():
        if record:
            row = (conversation_id, file, record.size, record.model_dump_json(exclude_defaults=True))
            tx.execute("INSERT INTO files VALUES (?, ?, ?, ?)", row)
            known = {line.fingerprint for line in record.lines if any(index is not None for _, index in line.parts)}
            tx.executemany("INSERT INTO file_lines VALUES (?, ?, ?)", [(conversation_id, file, each) for each in known])


def remove_all(tx: Tx, conversation_id: int) -> None:
    for table in "files", "file_lines":
        tx.execute(f"DELETE FROM {table} WHERE conversation_id = ?", (conversation_id,))


def _select(tx: Tx, conversation_id: int, condition: str, *values: object) -> dict[str, Record]:
    query = f"SELECT file, record FROM files WHERE conversation_id = ? AND {condition}"
    return {file: Record.model_validate_json(record) for file, record in tx.execute(query, (conversation_id, *values))}
