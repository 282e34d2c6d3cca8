"""What the adapter keeps in the bot's database. It is read once, and then served from memory."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bot import LASTING, Gateway, Incoming


class State:
    """The login, the keys, the rooms and the sync position. None of it holds anybody's words."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._values: dict[str, Any] = {}
        self._unsaved: set[str] = set()
        self._committing = asyncio.Condition()

    async def load(self) -> None:
        stored = await self._gateway.whole_state()
        self._values = {key.removeprefix(LASTING): value for key, value in stored.items() if key.startswith(LASTING)}

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def under(self, prefix: str) -> dict[str, Any]:
        return {key.removeprefix(prefix): value for key, value in self._values.items() if key.startswith(prefix)}

    def put(self, key: str, value: object) -> None:
        """Change a value at once, and store it with the next commit. None removes it."""
        self._unsaved.add(key)
        self._keep(key, value)

    def clear(self, prefix: str) -> None:
        for key in self.under(prefix):
            self.put(prefix + key, None)

    async def commit(self, messages: Sequence[Incoming] = (), changes: Mapping[str, Any] | None = None) -> None:
        """Store what was `put`, with the messages. The `changes` take effect only if that succeeds."""
        async with self._committing:
            keys, self._unsaved = self._unsaved, set()
            values = {key: self.get(key) for key in keys} | dict(changes or {})
            try:
                await self._gateway.accept(messages, {LASTING + key: value for key, value in values.items()})
            except BaseException:
                self._unsaved |= keys
                raise
            for key, value in (changes or {}).items():
                self._keep(key, value)
            self._committing.notify_all()

    async def wait_for(self, holds: Callable[[], object]) -> None:
        """Return once a commit has made the condition true."""
        async with self._committing:
            await self._committing.wait_for(holds)

    def _keep(self, key: str, value: object) -> None:
        if value is None:
            self._values.pop(key, None)
        else:
            self._values[key] = value
