"""Gives files from before format 13 their provenance, once, from the calls that wrote them."""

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


def fill_in(tx: Tx) -> None:
    if tx.execute("SELECT 1 FROM files").fetchone():
        return
    written: dict[tuple[int, str], list[Author]] = {}
    for here, turn, step, arguments, outside in tx.execute(_WRITES):
        if path := _path_in(arguments):
            written.setdefault((here, fingerprint(path)), []).append(Author(keys=(turn, step), outside=outside))
    for (here, file), authors in written.items():
        record = Record().changed_by(authors).model_dump_json(exclude_defaults=True)
        tx.execute("INSERT INTO files VALUES (?, ?, NULL, ?)", (here, file, record))


def _path_in(arguments: str) -> str | None:
    try:
        return posixpath.normpath(str(json.loads(arguments)["path"])).removeprefix("/workspace/")
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
