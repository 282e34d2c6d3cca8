"""The work of `cardloop import` and `cardloop export`."""

import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import click
from filelock import FileLock
from rich.console import Console
from rich.progress import Progress

from bot.builtin.erasure.policy import Policy
from bot.builtin.transfer.export import to_line
from bot.builtin.transfer.importing import Tally, import_history
from bot.builtin.transfer.reading import HistoryFile
from bot.builtin.transfer.times import Times
from bot.core.config import Config
from bot.core.errors import CardloopError
from bot.kit.cli import checked_address, open_data
from bot.kit.transcript import pages
from bot.store import conversations

REPORT_EVERY = 50_000


async def import_file(
    config_file: Path | None, file: IO[bytes], address: str, chat: str | None, date_order: str | None
) -> None:
    address = checked_address(address)
    async with open_data(config_file) as (config, store):
        times = Times(config.zone, day_first=date_order == "dmy" if date_order else None)
        try:
            # Two imports at once would each find the same messages to be new.
            with FileLock(config.data_dir / "import.lock"), _seekable(file) as source, _progress(source) as progress:
                history = HistoryFile(source, times, config.entry_agent.memory.path, _telegram(config, address), chat)
                tally = await import_history(store, address, config.language or "en", history.events(), progress)
        except (OSError, sqlite3.OperationalError) as error:
            raise CardloopError(f"The import stopped: {error}. Check the space in TMPDIR, and run it again.") from None
    if not tally.read:
        raise CardloopError(f"{file.name} has no messages. Check that it is the right file.")
    skipped = f" Skipped {tally.skipped:,} empty or service messages." if tally.skipped else ""
    click.echo(f"Imported {tally.new:,} into {address}; {tally.read - tally.new:,} already there.{skipped}")
    memory = config.entry_agent.memory
    if memory.type == "memory" or Policy.of(memory.lifecycle):
        click.echo("The agent's memory settings turn forgetting on, and that applies to these too.", err=True)


async def print_history(config_file: Path | None, address: str) -> None:
    address = checked_address(address)
    async with open_data(config_file) as (config, store):
        if not (conversation := await store.read(conversations.find, address)):
            raise CardloopError(f"There is no conversation {address} in {config.data_dir}. /whoami shows a chat's.")
        async for page in pages(store, conversation.id):
            sys.stdout.buffer.writelines(to_line(event, config.zone) for event in page)
    sys.stdout.buffer.flush()


def _telegram(config: Config, address: str) -> str:
    """The name of the adapter through which the people in a Telegram export would reach this conversation."""
    name = address.partition(":")[0]
    return name if name in config.adapters and config.adapters[name].type == "telegram" else "telegram"


@contextmanager
def _seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        yield file


@contextmanager
def _progress(file: IO[bytes]) -> Iterator[Callable[[Tally], None]]:
    """A bar in a terminal, and otherwise a line now and then."""
    console, size = Console(stderr=True), file.seek(0, 2)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Checking", total=size)

        def show(tally: Tally) -> None:
            if tally.stored:
                bar.update(task, description="Storing", completed=tally.stored, total=tally.new)
            else:
                bar.update(task, completed=file.tell())
            count = tally.stored or tally.read + tally.skipped
            if not console.is_terminal and count % REPORT_EVERY == 0:
                click.echo(f"Stored {count:,} of {tally.new:,}" if tally.stored else f"Checked {count:,}", err=True)

        yield show
