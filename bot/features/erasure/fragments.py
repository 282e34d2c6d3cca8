"""When SQLite moves a row to another page it may leave bytes behind, which `secure_delete` never finds again.

Only rewriting the file removes them. Nothing can be stored meanwhile, so a large file waits for the next start.
"""

import asyncio
import logging

from bot.core.errors import StoreError
from bot.core.host import Host
from bot.store import erasure
from bot.store.database import FILE_NAME

log = logging.getLogger(__name__)

MOST_BYTES_WHILE_RUNNING = 100_000_000
_OWNER, _DUE = "erasure", "rewrite_due"


async def remove(host: Host) -> bool:
    """False if that is left for the next start."""
    try:
        await host.store.scrub()
        if (host.config.data_dir / FILE_NAME).stat().st_size <= MOST_BYTES_WHILE_RUNNING:
            await _rewrite(host)
            return True
    except StoreError as error:
        log.warning("%s", error)
    await host.state(_OWNER).set(_DUE, True)
    return False


async def remove_if_due(host: Host) -> None:
    if not await host.state(_OWNER).get(_DUE):
        return
    log.info("Rewriting the database, to finish an erasure.")
    try:
        await _rewrite(host)
        await host.state(_OWNER).set(_DUE, None)
    except StoreError as error:
        log.warning("%s", error)


async def _rewrite(host: Host) -> None:
    await asyncio.to_thread(erasure.rewrite_file, host.config.data_dir / FILE_NAME)
    await host.store.scrub()
