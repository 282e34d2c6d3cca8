"""Imports a history: all of the file is checked before any of it is stored."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass

from bot.builtin.transfer import store as transfer
from bot.core.events import Event
from bot.core.storage import Store
from bot.core.words import Language
from bot.kit.transcript import pages
from bot.store import conversations


@dataclass(slots=True)
class Tally:
    read: int = 0
    skipped: int = 0
    """Service messages, and those with nothing in them."""
    new: int = 0
    stored: int = 0


async def import_history(
    store: Store, address: str, language: Language, events: Iterable[Event | None], progress: Callable[[Tally], None]
) -> Tally:
    tally = Tally()
    with closing(transfer.Staging()) as staging:
        for event in events:
            if event and (event.content.strip() or event.details.model_dump(exclude_defaults=True)):
                staging.add(event)
                tally.read += 1
            else:
                tally.skipped += 1
            if (tally.read + tally.skipped) % transfer.PAGE == 0:
                progress(tally)
                await asyncio.sleep(0)  # lets Ctrl-C in
        if not tally.read:
            return tally
        conversation = await store.write(conversations.ensure, address, None, language)
        async for page in pages(store, conversation.id):
            for stored in page:
                staging.drop_copy_of(stored)
        tally.new = len(staging)
        while tally.stored < tally.new:
            batch, keys = staging.take()
            began = time.monotonic()
            staging.note_keys(await store.write(transfer.append_all, conversation.id, batch, keys))
            tally.stored += len(batch)
            progress(tally)
            # SQLite's lock has no queue: a running bot gets it only by finding it free.
            await asyncio.sleep(min(time.monotonic() - began, 0.1))
    return tally
