"""Gives their names to the workspaces of database format 8, which bear their conversation's id."""

import logging
import re
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from bot import Config, Conversation, StoreError
from bot.features.workspace.folder import Workspace, root

log = logging.getLogger(__name__)
_NUMBERED = re.compile(r"([0-9]{1,18})(?:-(replaced-\w+))?")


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
