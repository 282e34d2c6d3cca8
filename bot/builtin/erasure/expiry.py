"""Forgetting by age, by capacity and at a restart. All of it is off unless the configuration asks for it."""

import asyncio
from collections.abc import Mapping, Sequence

from bot.builtin.erasure import store
from bot.builtin.erasure.everywhere import erase_files, erase_rows
from bot.builtin.erasure.forget import NAME
from bot.builtin.erasure.fragments import purge_index
from bot.builtin.erasure.policy import Policy
from bot.core.feature import Erasure, Feature
from bot.core.host import Host
from bot.core.storage import Tx
from bot.store import conversations, copies, events, turns

BATCH = 200
DAY_MS = 86_400_000
BUSY_RETRY_SECONDS = 60


class _Busy(Exception):
    """A running turn holds its context in memory, and would write expired words back."""


async def keep_sweeping(host: Host, namespace: str, policy: Policy, interval: float) -> None:
    while True:
        due = host.clock.now_ms() + interval * 1000
        for kind, days in policy.days.items():
            database = host.config.database
            await asyncio.to_thread(copies.expire, database, namespace, kind, _days_ago(host, days))
        waiting = await host.store.read(store.conversation_ids)
        while waiting := await _sweep(host, namespace, policy, waiting):
            if host.clock.now_ms() + BUSY_RETRY_SECONDS * 1000 >= due:
                break
            await host.clock.sleep(BUSY_RETRY_SECONDS)
        await host.clock.sleep(max(min((due - host.clock.now_ms()) / 1000, interval), 1))


async def _sweep(host: Host, namespace: str, policy: Policy, conversation_ids: Sequence[int]) -> list[int]:
    """Returns the conversations that were in a turn."""
    busy, erased = [], 0
    for here in conversation_ids:
        try:
            for kind, days in policy.days.items():
                keys = await host.store.read(store.older_than, here, namespace, kind, _days_ago(host, days))
                erased += await _erase(host, here, keys, expired=True)
            if policy.capacity:
                keys = await host.store.read(store.over_capacity, here, namespace, policy.capacity, policy.exempt)
                erased += await _erase(host, here, keys, expired=True)
        except _Busy:
            busy.append(here)
    if erased:
        await host.store.scrub()
    return busy


def _days_ago(host: Host, days: float) -> int:
    return int(max(host.clock.now_ms() - days * DAY_MS, -(2**62)))


async def drop_volatile(host: Host, namespaces: Sequence[str]) -> None:
    """Only what was written under `memory.type: memory` goes, so that trying it out cannot wipe a long history."""
    marks = host.state(NAME)
    known = await marks.get("volatile_since")
    earlier: Mapping[str, object] = known if isinstance(known, dict) else {}
    since: dict[str, int] = {}
    erased = 0
    for namespace in namespaces:
        if not isinstance(first_key := earlier.get(namespace), int):
            since[namespace] = await host.store.read(events.next_key)
            continue
        since[namespace] = first_key
        for here in await host.store.read(store.conversation_ids):
            keys = await host.store.read(store.written_since, here, namespace, first_key)
            erased += await _erase(host, here, keys, expired=False)
    if since != earlier:
        await marks.set("volatile_since", dict(since))
    if erased:
        await purge_index(host)
        await host.store.scrub()


async def _erase(host: Host, here: int, keys: Sequence[int], expired: bool) -> int:
    for start in range(0, len(keys), BATCH):
        what = await host.store.read(_describe, here, keys[start : start + BATCH], expired)
        await erase_files(host, what)
        await host.store.persist(_commit, host.features, what)
    return len(keys)


def _describe(tx: Tx, here: int, keys: Sequence[int], expired: bool) -> Erasure:
    if expired and turns.get(tx, here):
        raise _Busy
    return Erasure(conversations.get(tx, here), list(events.get(tx, here, keys).values()), expired=expired)


def _commit(tx: Tx, features: Sequence[Feature], what: Erasure) -> None:
    if what.expired and turns.get(tx, what.conversation.id):
        raise _Busy
    erase_rows(tx, features, what)
