"""Keeps file work off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from bot.features.workspace.folder import Workspace

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Not asyncio's own pool, which is small and also resolves host names.
_threads = ThreadPoolExecutor(32, "workspace")
_locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


async def in_thread(work: Callable[[Workspace, *Arguments], T], workspace: Workspace, *arguments: *Arguments) -> T:
    """One at a time in each workspace, so that no conversation can take every thread.

    A cancelled caller's work keeps its place until it ends, so that a late write cannot outlive an erasure.
    """
    lock = _locks.setdefault(workspace.path, asyncio.Lock())
    await lock.acquire()
    future = asyncio.get_running_loop().run_in_executor(_threads, work, workspace, *arguments)
    future.add_done_callback(lambda _: lock.release())
    return await asyncio.shield(future)
