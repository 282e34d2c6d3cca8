"""Keeps each chat within WeCom's limits: 30 sends a minute and 1,000 an hour."""

from collections import OrderedDict, deque

from bot import Clock, RetryLater

MINUTE_MS, HOUR_MS = 60_000, 3_600_000
LIMITS = {MINUTE_MS: 30, HOUR_MS: 1000}
# WeCom does not say whether a stream's refreshes count, so they do here, and leave room for messages.
PREVIEW_LIMITS = {MINUTE_MS: 20, HOUR_MS: 600}


class Pacer:
    def __init__(self, clock: Clock, *, enabled: bool) -> None:
        self._clock, self._enabled = clock, enabled
        self._sent: OrderedDict[str, deque[int]] = OrderedDict()  # the chat that has been quiet longest comes first

    def take(self, chat: str, *, preview: bool = False) -> None:
        """Count a send, or raise `RetryLater`."""
        if not self._enabled:
            return
        now = self._clock.now_ms()
        while self._sent and next(iter(self._sent.values()))[-1] <= now - HOUR_MS:
            self._sent.popitem(last=False)
        times = self._sent.setdefault(chat, deque(maxlen=LIMITS[HOUR_MS]))
        if times and times[-1] > now:  # the clock was set back, and nobody should wait for it to catch up
            times.clear()
        for span, most in (PREVIEW_LIMITS if preview else LIMITS).items():
            if len(times) >= most and (wait := times[-most] + span - now) > 0:
                raise RetryLater("Waiting for WeCom's limit on messages to one chat.", after=wait / 1000)
        times.append(now)
        self._sent.move_to_end(chat)
