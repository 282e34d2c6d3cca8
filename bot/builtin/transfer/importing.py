"""`cardloop import`. All of the file is checked before any of it is stored."""

import asyncio
import hashlib
import json
import pickle
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import click
from filelock import FileLock
from rich.console import Console
from rich.progress import Progress

from bot import CardloopError, Config, Event, InputDetails, Language, Origin, Store, Tx
from bot.builtin.erasure.expiry import Policy
from bot.builtin.search import keys as search_keys
from bot.builtin.transfer.reading import HistoryFile
from bot.builtin.transfer.records import Said, Times
from bot.kit.cli import checked_address, open_data
from bot.kit.history import pages
from bot.kit.text import parse_key
from bot.store import conversations, events

PAGE = 500
REPORT_EVERY = 50_000
MAX_QUOTE = 4096


@dataclass(slots=True)
class Tally:
    """How far an import has come."""

    read: int = 0
    skipped: int = 0
    """Service messages, and those with nothing in them."""
    new: int = 0
    stored: int = 0
    keyed: int = 0
    """Messages that were there already, and have been given the file's search keys."""


async def import_file(
    config_file: Path | None, file: IO[bytes], address: str, chat: str | None, date_order: str | None
) -> None:
    """The work of `cardloop import`."""
    address = checked_address(address)
    async with open_data(config_file) as (config, store):
        times = Times(config.zone, day_first=date_order == "dmy" if date_order else None)
        try:
            # Two imports at once would each find the same messages to be new.
            with FileLock(config.data_dir / "import.lock"), _seekable(file) as source, _progress(source) as progress:
                history = HistoryFile(
                    source, times, config.entry_agent.memory.path, _telegram_adapter(config, address), chat
                )
                tally = await import_history(store, address, config.language or "en", history.events(), progress)
        except (OSError, sqlite3.OperationalError) as error:
            raise CardloopError(f"The import stopped: {error}. Check the space in TMPDIR, and run it again.") from None
    if not tally.read:
        raise CardloopError(f"{file.name} has no messages. Check that it is the right file.")
    skipped = f" Skipped {tally.skipped:,} empty or service messages." if tally.skipped else ""
    click.echo(f"Imported {tally.new:,} into {address}; {tally.read - tally.new:,} already there.{skipped}")
    if tally.keyed:
        click.echo(f"Gave new search keys to {tally.keyed:,} of those already there.")
    memory = config.entry_agent.memory
    if memory.type == "memory" or Policy.of(memory.lifecycle):
        click.echo("The agent's memory settings turn forgetting on, and that applies to these too.", err=True)


async def import_history(
    store: Store,
    address: str,
    language: Language,
    events: Iterable[Event | Said | None],
    progress: Callable[[Tally], None],
) -> Tally:
    """Add those of the events that the conversation lacks."""
    tally = Tally()
    with closing(Staging()) as staging:
        for item in events:
            event = staging.with_quote(item) if isinstance(item, Said) else item
            if event and (event.content.strip() or event.details.model_dump(exclude_defaults=True)):
                staging.add(replace(item, event=event) if isinstance(item, Said) else Said(event, event.content, None))
                tally.read += 1
            else:
                tally.skipped += 1
            if (tally.read + tally.skipped) % PAGE == 0:
                progress(tally)
                await asyncio.sleep(0)  # lets Ctrl-C in
        if not tally.read:
            return tally
        conversation = await store.write(conversations.ensure, address, None, language)
        async for page in pages(store, conversation.id):
            if given := {stored.key: words for stored in page if (words := staging.drop_copy_of(stored))}:
                tally.keyed += await store.write(search_keys.put_imported, conversation.id, given)
        tally.new = len(staging)
        while tally.stored < tally.new:
            batch, keys = staging.take()
            began = time.monotonic()
            staging.note_keys(await store.write(append_all, conversation.id, batch, keys))
            tally.stored += len(batch)
            progress(tally)
            # SQLite's lock has no queue: a running bot gets it only by finding it free.
            await asyncio.sleep(min(time.monotonic() - began, 0.1))
    return tally


def append_all(tx: Tx, conversation_id: int, batch: Iterable[Said], keys: dict[int, int]) -> dict[int, int]:
    """Store the events under new keys. `keys` maps the file's to ours, and comes back with those added."""
    keys, given = dict(keys), {}
    for said in batch:
        event, key = said.event, events.next_key(tx)
        if said.search_keys:
            given[key] = said.search_keys
        if theirs := _key_in_file(event):
            keys.setdefault(theirs, key)
        turn = keys.setdefault(event.turn, key) if event.turn else None
        changes: dict[str, object] = {"sources": tuple(keys[each] for each in event.details.sources if each in keys)}
        if origin := _origin(event):
            changes["origin"] = Origin(
                conversation=conversation_id, turn=keys.get(origin.turn or 0), person=origin.person
            )
        details = event.details.model_copy(update=changes)
        events.append(tx, conversation_id, replace(event, key=key, turn=turn, details=details))
    search_keys.put_imported(tx, conversation_id, given)
    return keys


def _key_in_file(event: Event) -> int | None:
    return parse_key(event.details.former_keys[-1]) if event.details.former_keys else None


def _origin(event: Event) -> Origin | None:
    return event.details.origin if isinstance(event.details, InputDetails) else None


def _referred_to(event: Event) -> list[int]:
    origin = _origin(event)
    return [key for key in (event.turn, origin.turn if origin else None, *event.details.sources) if key]


class Staging:
    """A file's events, held on disk until all of it has been read. SQLite deletes this however the process ends."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(
            """CREATE TABLE staged (id INTEGER PRIMARY KEY, fingerprint BLOB, plain BLOB, once BLOB UNIQUE, event);
               CREATE INDEX staged_by_fingerprint ON staged (fingerprint);
               CREATE INDEX staged_by_plain ON staged (plain) WHERE plain IS NOT NULL;
               CREATE TABLE quotes (id TEXT PRIMARY KEY, text TEXT);
               CREATE TABLE keys (theirs INTEGER PRIMARY KEY, ours INTEGER)"""
        )

    def close(self) -> None:
        self._db.close()

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM staged").fetchone()[0])

    def with_quote(self, said: Said) -> Event:
        """The message's event, quoting what it replies to. Later messages can then quote this one."""
        event = said.event
        quoted = self._db.execute("SELECT text FROM quotes WHERE id = ?", (said.replies_to,)).fetchone()
        media = [f"[{file.kind}: {file.name}]" if file.name else f"[{file.kind}]" for file in event.attachments]
        if event.source_id and (text := " ".join([*media, event.content]).strip()):
            self._db.execute("INSERT OR REPLACE INTO quotes VALUES (?, ?)", (event.source_id, text[:MAX_QUOTE]))
        return replace(event, details=event.details.model_copy(update={"quote": quoted[0]})) if quoted else event

    def add(self, said: Said) -> None:
        """Stage an event. A repeated line counts once if it has an id; without one, it may have been said twice."""
        event, main_text = said.event, said.main_text
        fingerprint = _fingerprint(event)
        once = _digest(fingerprint, event.content) if event.source_id else None
        plain = None if main_text == event.content else _fingerprint(replace(event, content=main_text))
        row = (fingerprint, plain, once, pickle.dumps(said))
        self._db.execute("INSERT OR IGNORE INTO staged VALUES (NULL, ?, ?, ?, ?)", row)

    def drop_copy_of(self, stored: Event) -> search_keys.Keys | None:
        """Unstage the file's copy of a stored event, and return the search keys that it came with."""
        query = """DELETE FROM staged WHERE id = coalesce(
                       (SELECT min(id) FROM staged WHERE fingerprint = :print),
                       (SELECT min(id) FROM staged WHERE plain = :print)
                   ) RETURNING event"""
        for (pickled,) in self._db.execute(query, {"print": _fingerprint(stored)}).fetchall():
            said: Said = pickle.loads(pickled)
            pairs = (said.event.turn, stored.turn), (_key_in_file(said.event), stored.key)
            self.note_keys({theirs: ours for theirs, ours in pairs if theirs and ours})
            numbers = {stored.key, *map(parse_key, stored.details.former_keys)}
            if said.search_keys and _key_in_file(said.event) not in numbers:  # the file's numbering means nothing here
                return said.search_keys._replace(seen=())
            return said.search_keys
        return None

    def take(self) -> tuple[list[Said], dict[int, int]]:
        """The next events in the file's order, and our keys for the stored events that they refer to."""
        if rows := self._db.execute("SELECT id, event FROM staged ORDER BY id LIMIT ?", (PAGE,)).fetchall():
            self._db.execute("DELETE FROM staged WHERE id <= ?", (rows[-1][0],))
        batch = [pickle.loads(said) for _, said in rows]
        wanted = json.dumps([key for said in batch for key in _referred_to(said.event)])
        query = "SELECT theirs, ours FROM keys WHERE theirs IN (SELECT value FROM json_each(?))"
        return batch, dict(self._db.execute(query, (wanted,)))

    def note_keys(self, keys: dict[int, int]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?)", keys.items())


def _fingerprint(event: Event) -> bytes:
    """What tells the event from others. An id alone does not: every platform, and every file, counts from 1."""
    # A platform's own message is known without its text, which an export words differently: a poll, say.
    is_live = event.source_id and event.sender and event.aside != "edit"
    text = None if is_live else event.content
    return _digest(event.type.value, event.time, event.source_id, event.sender or event.speaker, text)


def _digest(*identity: object) -> bytes:
    return hashlib.blake2b(ascii(identity).encode(), digest_size=16).digest()


def _telegram_adapter(config: Config, address: str) -> str:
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
    """Show progress as a bar in a terminal, and otherwise as a line now and then."""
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
