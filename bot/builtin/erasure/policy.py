"""What `memory.lifecycle` asks to be forgotten."""

from dataclasses import dataclass
from typing import Self

from bot.core.config import Lifecycle
from bot.core.errors import ConfigError
from bot.core.events import EventType
from bot.kit.text import nearest

# The last two name the rolling block, which is not stored as events and never expires.
_TYPE_NAMES = (*(kind.value for kind in EventType), "context_compress", "context_compress_summary")


@dataclass(frozen=True, slots=True)
class Policy:
    days: dict[EventType, float]
    """How long each type that ages is kept."""
    capacity: int
    """0 is no limit."""
    exempt: frozenset[EventType]

    @classmethod
    def of(cls, lifecycle: Lifecycle) -> Self | None:
        """None if nothing is ever forgotten. A time of 0 counts as not set, lest it erase everything."""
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
