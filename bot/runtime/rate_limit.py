"""How fast one person may send."""

from collections.abc import Hashable
from typing import Literal

from cachetools import LRUCache

MOST_TRACKED = 10_000


class RateLimit:
    """A token bucket that is filled by the messages' own times, so a backlog is judged as it was sent."""

    def __init__(self, per_minute: int, burst: int) -> None:
        self._per_ms, self._burst = per_minute / 60_000, burst
        self._buckets: LRUCache[Hashable, tuple[float, int, bool]] = LRUCache(MOST_TRACKED)

    def judge(self, who: Hashable, time: int) -> Literal["pass", "warn", "drop"]:
        """Of the messages refused in a row, only the first earns a warning."""
        tokens, last, warned = self._buckets.get(who, (self._burst, time, False))
        tokens = min(self._burst, tokens + max(time - last, 0) * self._per_ms)
        passes = tokens >= 1
        self._buckets[who] = (tokens - passes, time, not passes)
        return "pass" if passes else "drop" if warned else "warn"
