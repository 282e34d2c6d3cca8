"""StormBreaker: stops a model from hammering a write tool that keeps failing."""

from bot.core.errors import ToolError

LIMIT = 3


class StormBreaker:
    """One for each turn."""

    def __init__(self) -> None:
        self._failing, self._failures = "", 0
        self._tripped: set[str] = set()

    def check(self, name: str) -> None:
        if name in self._tripped:
            raise ToolError(
                f"Blocked: {name} failed {LIMIT} times in a row and is off for the rest of this turn. "
                "Find another way, or say what went wrong."
            )

    def record(self, name: str, failed: bool) -> None:
        earlier = self._failures if name == self._failing else 0
        self._failing, self._failures = name, earlier + 1 if failed else 0
        if self._failures >= LIMIT:
            self._tripped.add(name)
