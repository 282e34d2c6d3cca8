"""Removes the stray bytes of erased rows. Nothing is stored meanwhile, so a large file waits for the next start."""

import logging

from bot.builtin.search import index
from bot.core.errors import StoreError
from bot.core.host import Host
from bot.store import fragments

log = logging.getLogger(__name__)

MAX_BYTES_WHILE_RUNNING = 100_000_000


async def remove(host: Host, starting: bool = False) -> bool:
    """False if that is left for the next start."""
    try:
        await purge_index(host)
        await host.store.scrub()
        if starting or (host.config.database).stat().st_size <= MAX_BYTES_WHILE_RUNNING:
            await host.store.remove_fragments()
            return True
    except StoreError as error:
        log.warning("The database was not rewritten after an erasure. %s", error)
    return False


async def purge_index(host: Host) -> None:
    """FTS5 keeps a deleted term until it rewrites the whole index, which is done in short steps."""
    first = True
    while await host.store.write(index.merge_some, first):
        first = False


async def remove_if_due(host: Host) -> None:
    if await host.store.read(fragments.may_remain):
        log.info("Rewriting the database, to finish an erasure.")
        await remove(host, starting=True)
