"""What recent attempts have shown about each provider: what is wrong with it, and whether it hangs."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.core.clock import Clock
from bot.core.model import ModelChoice, ModelError

log = logging.getLogger(__name__)

_REST_IN_TIME_OUTS = 5
_SHORTEST_REST_MS, _LONGEST_REST_MS = 60_000, 3_600_000


@dataclass(slots=True, eq=False)
class Hang:
    """A model's latest time-out, after which calls avoid it for a while."""

    message: str
    rest_ms: int
    since: int

    def error(self) -> ModelError:
        error = ModelError("connection_timeout", self.message, recoverable=True)
        error.hung = True
        return error


class Health:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._problems: dict[str, tuple[ModelChoice, ModelError]] = {}
        self._reported: dict[tuple[str, str], ModelChoice] = {}
        self.hangs: dict[ModelChoice, Hang] = {}
        self.on_passed_over: Callable[[ModelError], Awaitable[None]] | None = None
        """Told once of each fault in the set-up that a fallback is hiding."""

    def problems(self) -> list[str]:
        return [error.message for _, error in self._problems.values()]

    def claim_try(self, choice: ModelChoice) -> bool:
        """Whether a call should try this model. After a hang, one call in each rest may find out if it is back."""
        if not (hang := self.hangs.get(choice)):
            return True
        now = self._clock.now_ms()
        if 0 <= now - hang.since < hang.rest_ms:
            return False
        hang.since = now
        return True

    def note_answer(self, choice: ModelChoice, as_fallback: bool) -> None:
        self.hangs.pop(choice, None)
        self._reported = {fault: failed for fault, failed in self._reported.items() if failed != choice}
        if problem := self._problems.get(choice.provider):
            failed, last = problem
            if failed == choice or not (as_fallback or last.reason == "unsupported_model"):
                log.info("The provider %s answers again", choice.provider)
                del self._problems[choice.provider]

    def note_failure(self, choice: ModelChoice, error: ModelError, took_ms: int) -> None:
        if error.hung:
            rest = min(max(_REST_IN_TIME_OUTS * took_ms, _SHORTEST_REST_MS), _LONGEST_REST_MS)
            self.hangs[choice] = Hang(error.message, rest, self._clock.now_ms())
        else:
            self.hangs.pop(choice, None)
        if error.concerns_request:  # it may quote the request, so it stays out of /status and the log
            return
        known = self._problems.get(choice.provider)
        if not known or known[1].reason != error.reason:  # an outage is one line, however many are waiting
            log.warning("%s", error.message)
        self._problems[choice.provider] = (choice, error)

    async def report_passed_over(self, choice: ModelChoice, error: ModelError) -> None:
        if self.on_passed_over and (fault := (choice.provider, error.reason)) not in self._reported:
            self._reported[fault] = choice
            await self.on_passed_over(error)
