"""The tables of who wrote what, and the upgrade of files and folders from older formats."""

import json
import logging
import posixpath
import re
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from bot import Config, Conversation, StoreError, Tx
from bot.features.workspace.folder import Workspace, root
from bot.features.workspace.store import Author, Record, fingerprint

log = logging.getLogger(__name__)
_NUMBERED = re.compile(r"([0-9]{1,18})(?:-(replaced-\w+))?")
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


def rename_numbered_folders(config: Config, database: Path) -> None:
    """Give their names to workspaces from before format 11, which bear their conversation's id.

    Each moves in one step, so whatever a kill leaves is moved the next time.
    A folder that `database` has no claim to stays as it is, and no conversation can reach it.
    """
    for folder in sorted(root(config).glob("[0-9]*")):
        if not (match := _NUMBERED.fullmatch(folder.name)):
            continue
        # A restore used to mark a folder with the name of the database that it set aside.
        source = config.data_dir / "backups" / match[2] / database.name if match[2] else database
        if not (address := _address(source, int(match[1]))):
            continue
        target = Workspace(config, Conversation(id=0, address=address)).path
        try:
            folder.rename(target / f"earlier-{uuid.uuid4().hex[:8]}" if target.exists() else target)
        except OSError as error:
            raise StoreError(
                f"Cannot rename {folder} to {target}: {error.strerror}. Mend that and try again."
            ) from None
        log.info("The workspace of %s has moved from %s to %s.", address, folder.name, target)


def _address(database: Path, number: int) -> str | None:
    """The first address of the conversation whose folder had this number, if the database is readable and knows."""
    try:
        with closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True)) as db:
            query = "SELECT address FROM conversations WHERE id = ?"
            if db.execute("PRAGMA user_version").fetchone()[0] >= 11:
                query = """SELECT coalesce(first_address, address) FROM conversations WHERE id = ? AND id <= (
                    SELECT value FROM state WHERE (conversation_id, owner, key) = (0, 'workspace', 'numbered_up_to'))"""
            return next((address for (address,) in db.execute(query, (number,))), None)
    except sqlite3.Error:
        return None
