"""`cardloop restore`. Whatever it replaces is set aside, not deleted."""

import tempfile
from pathlib import Path

import click

from bot.core.config import Config
from bot.core.errors import CardloopError
from bot.features.workspace.folder import Workspace
from bot.runtime.run_lock import is_running, sole_runner
from bot.store import backup, schema
from bot.store.database import FILE_NAME

ENDINGS = ("", "-wal", "-shm")  # a log that stayed would be replayed into the restored file


def restore(config: Config, file: Path) -> None:
    if fault := (backup.damage(file) if file.stat().st_size else "it is empty"):
        raise CardloopError(f"{file} is not a whole backup ({fault}). Nothing was changed. Try another.")
    schema.refuse_unknown(file)
    if is_running(config.data_dir):
        raise CardloopError(f"The bot on {config.data_dir} is running. Stop it first. Nothing was changed.")
    with sole_runner(config.data_dir):
        backups, database = config.data_dir / backup.FOLDER, config.data_dir / FILE_NAME
        backup.copy(file, ready := backups / "restoring.db")
        try:
            aside = Path(tempfile.mkdtemp(prefix="replaced-", dir=backups))
            _set_aside_newer_workspaces(config, backup.conversations_in(ready), aside.name)
            for old in filter(Path.exists, (Path(f"{database}{ending}") for ending in ENDINGS)):
                old.rename(aside / old.name)
                click.echo(f"Moved {old.name} to {aside}.")
            ready.rename(database)
        except OSError as error:
            raise CardloopError(f"Cannot move {error.filename}: {error.strerror}. Mend that and try again.") from None
    click.echo(f"Restored {file}. Start the bot.")


def _set_aside_newer_workspaces(config: Config, conversations: set[int], label: str) -> None:
    """Their numbers will be given out again, and a stranger must not inherit the files."""
    for folder in sorted(Workspace(config, 0).path.parent.glob("*")):
        if folder.name.isdecimal() and int(folder.name) not in conversations:
            renamed = folder.rename(folder.with_name(f"{folder.name}-{label}"))
            click.echo(f"The workspace of a chat that is newer than the backup is now {renamed}.")
