"""Limits how fast one person may send."""

from collections.abc import Hashable
from typing import Literal

from cachetools import LRUCache

MAX_TRACKED = 10_000

Pace = Literal["pass", "slow", "warn", "drop"]


class RateLimit:
    """A token bucket that is filled by the messages' own times, so a backlog is judged as it was sent."""

    def __init__(self, per_minute: int, burst: int, overdraft: int = 0) -> None:
        """Messages are `slow` while they are at most `overdraft` ahead of the rate, and are refused beyond that."""
        self._per_ms, self._burst, self._overdraft = per_minute / 60_000, burst, overdraft
        self._buckets: LRUCache[Hashable, tuple[float, int, bool]] = LRUCache(MAX_TRACKED)

    def judge(self, who: Hashable, time: int) -> Pace:
        """Count a message, and say how its sender is doing.

        A flood earns one warning, and lasts until a message passes or half of the overdraft is paid back.
        """
        tokens, last, warned = self._buckets.get(who, (self._burst, time, False))
        tokens = min(self._burst, tokens + max(time - last, 0) * self._per_ms)
        if tokens + self._overdraft < 1:
            self._buckets[who] = (tokens, time, True)
            return "drop" if warned else "warn"
        self._buckets[who] = (tokens - 1, time, warned and tokens + self._overdraft / 2 < 1)
        return "pass" if tokens >= 1 else "slow"
