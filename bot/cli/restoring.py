"""`cardloop restore`. The new database is made ready beside the old one, and takes its place in one rename."""

import asyncio
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import click

from bot.builtin.backups import Restorable, adapter_state, removals
from bot.builtin.erasure import replay
from bot.core.clock import Clock
from bot.core.config import DATABASE_NAME, Config
from bot.core.errors import CardloopError, StoreError
from bot.core.feature import in_start_order
from bot.loading import bundled_features, installed_features, load_features
from bot.runtime.liveness import is_running, sole_runner
from bot.store import backup, schema
from bot.store.database import LOCK_SECONDS, Database
from bot.store.transaction import Transaction


def restore(config: Config, file: Path) -> None:
    if fault := (backup.damage(file) if file.stat().st_size else "it is empty"):
        raise CardloopError(f"{file} is not a whole backup ({fault}). Nothing was changed. Try another.")
    schema.refuse_unknown(file)
    if is_running(config.data_dir):
        raise CardloopError(f"The bot on {config.data_dir} is running. Stop it first. Nothing was changed.")
    with sole_runner(config.data_dir):
        try:
            report = _restore(config, file)
        except (OSError, sqlite3.Error) as error:
            raise CardloopError(
                f"Cannot restore {file} in {config.data_dir}: {error}. Check that no other program has the database "
                "open, that this user can write there and that the disk has room. Then run this again."
            ) from None
    click.echo("\n".join([*report, f"Restored {file}. Start the bot."]))


def _restore(config: Config, file: Path) -> list[str]:
    database, folder = config.database, config.data_dir / backup.FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    with backup.scratch_folder(config.data_dir, inside=folder) as scratch:
        old = _with_companions(database)
        (aside := scratch / "replaced").mkdir(mode=0o700)
        if is_sound := database.exists() and not backup.damage(database):
            backup.write_copy(database, aside / DATABASE_NAME)
        else:
            for each in old:
                backup.sync(Path(shutil.copy(each, aside)))
        for feature in (*bundled_features(config), *installed_features(config)):
            if isinstance(feature, Restorable):
                feature.before_restore(config)
        with suppress(sqlite3.DatabaseError):  # of a ruined one, what it saved before is all that there is
            removals.save(database, config.data_dir)
        (ready := scratch / "ready" / DATABASE_NAME).parent.mkdir()
        backup.write_copy(file, ready)
        replaced = _upgraded_copy(aside / DATABASE_NAME, scratch / "upgraded.db") if is_sound else None
        if replaced:
            removals.save(replaced, config.data_dir)  # the upgrade has worked out what an older version had erased
        schema.upgrade_copy(ready)
        report = asyncio.run(_remove_again(config, ready.parent, replaced))
        _fold_in_log(ready)
        backup.sync(ready)
        if old:
            _fold_in_log(database)
            backup.sync(aside)
            kept = aside.replace(tempfile.mkdtemp(prefix="replaced-", dir=folder))
            backup.sync(folder)
            report.append(f"The database that it replaces is in {kept}.")
        ready.replace(database)
        backup.sync(config.data_dir)
    return report


async def _remove_again(config: Config, folder: Path, replaced: Path | None) -> list[str]:
    """Remove from the database in `folder` what has been erased or revoked since it was written."""
    erased, revoked = removals.saved(config.data_dir)
    async with Database.open(config.model_copy(update={"data_dir": folder}), Clock()) as store:
        features = await load_features(store, config)
        erasures = await store.write(replay.repeat_erasures, features, erased)
        shut_out = await store.write(replay.repeat_revocations, revoked)
        if replaced:
            with closing(sqlite3.connect(replaced, check_same_thread=False)) as old:
                for feature in in_start_order(features):
                    if isinstance(feature, Restorable):
                        await store.write(feature.after_restore, Transaction(old, config, Clock()), features)
                await store.write(adapter_state.keep_lasting, Transaction(old, config, Clock()))
            await store.write(removals.note_fragments)
        else:
            await store.write(adapter_state.keep_lasting, None)
        if await store.read(removals.has_fragments):
            await store.vacuum(then=removals.note_rewritten)
    report = [f"Erased again what was erased after the backup was made ({erasures:,} in all)."] if erasures else []
    return report + ([f"Still revoked: {', '.join(shut_out)}."] if shut_out else [])


def _upgraded_copy(database: Path, target: Path) -> Path | None:
    """Copy it in today's format. None if it is another program's or from a newer version."""
    try:
        schema.refuse_unknown(database)
    except StoreError:
        return None
    shutil.copy(database, target)
    schema.upgrade_copy(target)
    return target


def _fold_in_log(database: Path) -> None:
    """Leave a single file, since a log that stayed would be replayed into the next. Fails if it is open elsewhere."""
    if database.exists():
        try:
            with closing(sqlite3.connect(database, timeout=LOCK_SECONDS)) as db:
                db.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.DatabaseError as error:
            if not backup.is_damage(error):
                raise
    for file in _with_companions(database):
        if file != database:
            file.unlink()
    backup.sync(database.parent)


def _with_companions(database: Path) -> Sequence[Path]:
    return [file for ending in backup.ENDINGS if (file := Path(f"{database}{ending}")).exists()]
