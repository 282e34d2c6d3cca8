"""Looks at what is on disk."""

from pathlib import Path

from bot.store import backup


def files_with(bot, text):
    """The files in the data folder that hold these bytes."""
    data = bot.database.parent
    found = []
    for file in data.rglob("*"):
        # Closing the shared-memory file in the bot's own process would drop SQLite's locks on it.
        if not file.name.endswith("-shm") and text.encode() in _bytes(file):
            found.append(str(file.relative_to(data)))
    return found


def _bytes(file):
    try:
        return file.read_bytes() if file.is_file() else b""
    except FileNotFoundError:
        return b""


def contents(database):
    with backup.read_only(Path(database)) as db:
        return [text for (text,) in db.execute("SELECT content FROM events")]
