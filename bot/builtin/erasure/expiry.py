"""Forgetting by age, by capacity and at a restart. All of it is off unless the configuration asks for it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from bot import Config, ConfigError, Erasure, EventType, Feature, Host, Tx
from bot.builtin.backups import Backups
from bot.builtin.erasure import store
from bot.builtin.erasure.erasing import erase_files, erase_rows
from bot.builtin.erasure.forget import NAME
from bot.builtin.search import Search
from bot.core.config import Lifecycle, MemoryConfig
from bot.kit.text import nearest
from bot.store import events, turns

log = logging.getLogger(__name__)

BATCH = 200
DAY_MS = 86_400_000
BUSY_RETRY_SECONDS = 60
# The last two name the rolling block, which is not stored as events and never expires.
_TYPE_NAMES = (*(kind.value for kind in EventType), "context_compress", "context_compress_summary")


@dataclass(frozen=True, slots=True)
class Policy:
    """What `memory.lifecycle` asks to be forgotten."""

    days: dict[EventType, float]
    """How long each type that ages is kept."""
    capacity: int
    """0 is no limit."""
    exempt: frozenset[EventType]

    @classmethod
    def of(cls, lifecycle: Lifecycle) -> Self | None:
        """Read the policy, or None if nothing is ever forgotten. A time of 0 is not set, lest it erase everything."""
        for name in lifecycle.type_ttl.keys() - _TYPE_NAMES:
            guess = nearest(name, list(_TYPE_NAMES))
            remedy = f"Did you mean {guess}?" if guess else f"Use one of {', '.join(_TYPE_NAMES)}."
            raise ConfigError(f"memory.lifecycle.type_ttl names {name!r}, which is not a type of event. {remedy}")
        if (usual := lifecycle.global_ttl_days or 0) < 0:
            return None
        days = {kind: lifecycle.type_ttl.get(kind.value) or usual for kind in EventType}
        ageing = {kind: limit for kind, limit in days.items() if limit > 0}
        exempt = frozenset(kind for kind, limit in days.items() if limit < 0)
        capacity = lifecycle.max_events_per_partition
        return cls(ageing, capacity, exempt) if ageing or capacity else None


def ruling_memories(config: Config) -> list[MemoryConfig]:
    """One memory setting for each namespace: the entry agent's, or else the first. A sub-agent must not wipe it."""
    memories = {config.entry_agent.memory.path: config.entry_agent.memory}
    for name, agent in config.agents.items():
        own, ruling = agent.memory, memories.setdefault(agent.memory.path, agent.memory)
        forgets = Policy.of(own.lifecycle) or own.type == "memory"
        if forgets and (own.type, own.lifecycle) != (ruling.type, ruling.lifecycle):
            log.warning("agents.%s shares another agent's memory, and keeps it as long. Give it a memory.path.", name)
    return list(memories.values())


class _Busy(Exception):
    """A running turn holds its context in memory, and would write expired words back."""


async def keep_sweeping(host: Host, namespace: str, policy: Policy, interval: float) -> None:
    """Sweep every `interval` seconds, and in between go back to the conversations that were busy."""
    while True:
        due = host.clock.now_ms() + interval * 1000
        for kind, days in policy.days.items():
            await host.feature(Backups).expire_in_copies(namespace, kind, _days_ago(host, days))
        waiting = await host.store.read(store.conversation_ids)
        while waiting := await _sweep(host, namespace, policy, waiting):
            if host.clock.now_ms() + BUSY_RETRY_SECONDS * 1000 >= due:
                break
            await host.clock.sleep(BUSY_RETRY_SECONDS)
        await host.clock.sleep(max(min((due - host.clock.now_ms()) / 1000, interval), 1))


async def _sweep(host: Host, namespace: str, policy: Policy, conversation_ids: Sequence[int]) -> list[int]:
    """Erase what has expired, and return the conversations that were left out because they were in a turn."""
    busy, erased = [], 0
    for conversation_id in conversation_ids:
        try:
            for kind, days in policy.days.items():
                keys = await host.store.read(store.older_than, conversation_id, namespace, kind, _days_ago(host, days))
                erased += await _erase(host, conversation_id, keys, expired=True)
            if policy.capacity:
                keys = await host.store.read(
                    store.over_capacity, conversation_id, namespace, policy.capacity, policy.exempt
                )
                erased += await _erase(host, conversation_id, keys, expired=True)
        except _Busy:
            busy.append(conversation_id)
    if erased:
        await host.feature(Backups).scrub()
    return busy


def _days_ago(host: Host, days: float) -> int:
    return int(max(host.clock.now_ms() - days * DAY_MS, -(2**62)))


async def drop_volatile(host: Host, namespaces: Sequence[str]) -> None:
    """Erase what was written under `memory.type: memory`, and only that, so trying it cannot wipe a long history."""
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
        for conversation_id in await host.store.read(store.conversation_ids):
            keys = await host.store.read(store.written_since, conversation_id, namespace, first_key)
            erased += await _erase(host, conversation_id, keys, expired=False)
    if since != earlier:
        await marks.set("volatile_since", dict(since))
    if erased:
        await host.feature(Search).purge()
        await host.feature(Backups).scrub()


async def _erase(host: Host, conversation_id: int, keys: Sequence[int], expired: bool) -> int:
    for start in range(0, len(keys), BATCH):
        erasure = await host.store.read(_describe, conversation_id, keys[start : start + BATCH], expired)
        await erase_files(host, erasure)
        await host.store.persist(_commit, host.features, erasure)
    return len(keys)


def _describe(tx: Tx, conversation_id: int, keys: Sequence[int], expired: bool) -> Erasure:
    if expired and turns.get(tx, conversation_id):
        raise _Busy
    return Erasure(
        tx.conversation(conversation_id), list(events.get(tx, conversation_id, keys).values()), expired=expired
    )


def _commit(tx: Tx, features: Sequence[Feature], erasure: Erasure) -> None:
    if erasure.expired and turns.get(tx, erasure.conversation.id):
        raise _Busy
    erase_rows(tx, features, erasure)
