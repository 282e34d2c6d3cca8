"""Keeps sends within Telegram's limits: about one a second per chat, 20 a minute per group, 30 a second in all."""

from collections import OrderedDict
from typing import NamedTuple

from adapters.telegram.api import Place
from bot import Clock


class Rate(NamedTuple):
    interval_ms: int
    burst: int


# A burst counts towards the limit, so the steady rates are a little below it.
PRIVATE = Rate(1000, 3)
GROUP = Rate(3500, 3)
OVERALL = Rate(40, 5)
_EVERY_CHAT = 0  # no chat has this id


class Pacer:
    def __init__(self, clock: Clock, *, enabled: bool) -> None:
        self._clock, self._enabled = clock, enabled
        self._rested_at: OrderedDict[int, int] = OrderedDict()  # when each chat has its whole burst again
        self._previews_from = 0
        self._latest = 0

    async def wait(self, place: Place) -> None:
        """Take the next turn to send."""
        if self._enabled:
            for key, rate in ((place.chat_id, GROUP if place.is_group else PRIVATE), (_EVERY_CHAT, OVERALL)):
                if (delay := self._reserve(key, rate)) > 0:
                    await self._clock.sleep(delay / 1000)

    def allows_preview(self, place: Place) -> bool:
        """A preview never waits, and uses only what real messages leave over."""
        now = self._now()
        if now < self._previews_from:
            return False
        if not self._enabled:
            return True
        spare_ms = OVERALL.interval_ms * (OVERALL.burst // 2)
        if self._rested_at.get(place.chat_id, 0) > now or self._rested_at.get(_EVERY_CHAT, 0) > now + spare_ms:
            return False
        self._reserve(_EVERY_CHAT, OVERALL)
        return True

    def hold_previews(self, seconds: float) -> None:
        """After a 429. Telegram does not say which limit was hit, so this holds them in every chat."""
        now = self._now()
        self._previews_from = max(self._previews_from, now + int(seconds * 1000))

    def _reserve(self, key: int, rate: Rate) -> int:
        """Milliseconds until the reserved turn."""
        now = self._now()
        while self._rested_at and next(iter(self._rested_at.values())) <= now:
            self._rested_at.popitem(last=False)
        self._rested_at[key] = max(self._rested_at.pop(key, now), now) + rate.interval_ms
        return self._rested_at[key] - rate.burst * rate.interval_ms - now

    def _now(self) -> int:
        now = self._clock.now_ms()
        if now < self._latest:  # the clock was set back, and nobody should wait for it to catch up
            self._rested_at.clear()
            self._previews_from = 0
        self._latest = now
        return now
