"""The tables of who wrote what, and the records that files from database format 8 are given."""

import json
import posixpath

from bot import Tx
from bot.features.workspace.store import Author, Record, fingerprint

# What a file held before a call was not kept, so nothing says which part is that call's.
_WRITES = """
SELECT conversation_id, turn, e.key, json_extract(call.value, '$.arguments'),
       EXISTS (SELECT 1 FROM events other WHERE other.turn = e.turn AND json_extract(other.details, '$.outside'))
FROM events e, json_each(e.details, '$.calls') call
WHERE e.type = 'thinking_plan' AND turn IS NOT NULL AND json_extract(call.value, '$.name') = 'write_file'
"""


def _attribute_old_files(tx: Tx) -> None:
    """Give files from before format 13 their provenance, from the calls that wrote them."""
    if tx.execute("SELECT 1 FROM files").fetchone():
        return
    written: dict[tuple[int, str], list[Author]] = {}
    for conversation_id, turn, step, arguments, outside in tx.execute(_WRITES):
        if path := _path_in(arguments):
            written.setdefault((conversation_id, fingerprint(path)), []).append(
                Author(keys=(turn, step), outside=outside)
            )
    for (conversation_id, file), authors in written.items():
        record = Record().changed_by(authors).model_dump_json(exclude_defaults=True)
        tx.execute("INSERT INTO files VALUES (?, ?, NULL, ?)", (conversation_id, file, record))


def _path_in(arguments: str) -> str | None:
    try:
        return posixpath.normpath(str(json.loads(arguments)["path"])).removeprefix("/workspace/")
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


MIGRATIONS = (
    """
-- Who wrote which part of a workspace's file. Paths and lines are kept as fingerprints, so these hold no words.
CREATE TABLE IF NOT EXISTS files (
    conversation_id INTEGER NOT NULL,
    file TEXT NOT NULL,
    size INTEGER,
    record TEXT NOT NULL,
    PRIMARY KEY (conversation_id, file)
);
CREATE INDEX IF NOT EXISTS files_by_size ON files (conversation_id, size);

-- The lines whose author is known, so that a command's copy of one can be traced.
CREATE TABLE IF NOT EXISTS file_lines (
    conversation_id INTEGER NOT NULL,
    file TEXT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (conversation_id, file, line)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS file_lines_by_line ON file_lines (conversation_id, line);
""",
    _attribute_old_files,
)
