"""A named source of data, with its cache."""

import asyncio
from collections.abc import Awaitable, Callable

from bot import CardloopError, Clock, Feature, Role, ToolError
from bot.kit.secrets import redact_diagnostic

FETCH_SECONDS = 30


class DataSource(Feature):
    """Pass it to the bot as a feature. `fetch` gets no context, because every conversation shares what it returns."""

    def __init__(
        self,
        name: str,
        fetch: Callable[[], Awaitable[object]],
        *,
        description: str = "",
        category: str = "general",
        ttl: float = 300,
        role: Role = Role.MEMBER,
        outside: bool = False,
    ) -> None:
        """`outside` says that its data is outside content, as a feed's is."""
        super().__init__(name.lower())
        self.description, self.category, self.role, self.outside = description, category, role, outside
        self._fetch, self._ttl_ms, self._lock = fetch, ttl * 1000, asyncio.Lock()
        self._value: object = None
        self._fetched: int | None = None
        self._error: str | None = None

    async def get(self, clock: Clock, refresh: bool) -> object:
        try:
            async with asyncio.timeout(FETCH_SECONDS), self._lock:
                if refresh or self._fetched is None or not 0 <= clock.now_ms() - self._fetched < self._ttl_ms:
                    self._value = await self._fetch()
                    self._fetched, self._error = clock.now_ms(), None
                return self._value
        except TimeoutError:
            self._error = f"It did not answer within {FETCH_SECONDS} s."
        except Exception as error:
            self._error = redact_diagnostic(str(error) if isinstance(error, CardloopError) else repr(error))
        raise ToolError(f"{self.name} cannot be read. {self._error}")

    def condition(self, clock: Clock) -> dict[str, object]:
        age = None if self._fetched is None else (clock.now_ms() - self._fetched) // 1000
        return {"cached_seconds_ago": age, "last_error": self._error}
