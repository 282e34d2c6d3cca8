"""Gives files from before format 13 their provenance, once, from the calls that wrote them."""

import hashlib
import json
import posixpath
import sqlite3

from bot.store.files import Author, Record, fingerprint

# What a file held before a call was not kept, so nothing says which part is that call's.
_WRITES = """
SELECT conversation_id, turn, e.key, json_extract(call.value, '$.arguments'),
       EXISTS (SELECT 1 FROM events other WHERE other.turn = e.turn AND json_extract(other.details, '$.outside'))
FROM events e, json_each(e.details, '$.calls') call
WHERE e.type = 'thinking_plan' AND turn IS NOT NULL AND json_extract(call.value, '$.name') = 'write_file'
"""


def fill_in(db: sqlite3.Connection) -> None:
    written: dict[tuple[int, str], list[Author]] = {}
    for here, turn, step, arguments, outside in db.execute(_WRITES):
        if path := _path_in(arguments):
            written.setdefault((here, fingerprint(path)), []).append(Author(keys=(turn, step), outside=outside))
    for (here, file), authors in written.items():
        record = Record().changed_by(authors).model_dump_json(exclude_defaults=True)
        db.execute("INSERT INTO files VALUES (?, ?, NULL, ?)", (here, file, record))
    _unsent_attachments(db)


def _path_in(arguments: str) -> str | None:
    try:
        return posixpath.normpath(str(json.loads(arguments)["path"])).removeprefix("/workspace/")
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _unsent_attachments(db: sqlite3.Connection) -> None:
    """A person's file that is on its way back to the chat gets its message as its source."""
    query = """SELECT conversation_id, e.key, time, source_id, json_extract(file.value, '$.ref')
               FROM events e, json_each(e.details, '$.attachments') file
               WHERE conversation_id IN (SELECT conversation_id FROM outbox WHERE file_name IS NOT NULL)"""
    for here, key, time, source_id, ref in db.execute(query).fetchall():
        mark = hashlib.sha256(f"{time} {source_id} {ref}".encode()).hexdigest()[:8]
        db.execute(
            """UPDATE outbox SET message = json_set(message, '$.sources', json_array(?))
               WHERE conversation_id = ? AND file_name GLOB ?""",
            (key, here, f"{mark}-*"),
        )
