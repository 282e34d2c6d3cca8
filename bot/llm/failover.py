"""The order of one call's attempts: quick retries, then the fallbacks, then waiting out the outage."""

import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from bot.core.clock import Clock
from bot.core.model import Completion, ModelChoice, ModelError
from bot.kit.background import backoff
from bot.kit.stream import Emit, Retrying

log = logging.getLogger(__name__)

_REST_IN_TIME_OUTS = 5
_MIN_REST_MS, _MAX_REST_MS = 60_000, 3_600_000

OnOutage = Callable[[ModelError], Awaitable[None]]
_QUICK_RETRIES = 3
_MAX_PAUSE_SECONDS = 15
_MAX_SERVER_DELAY_SECONDS = 300
_HANG_PAUSE_SECONDS = 60
_MAX_BROKEN_ANSWERS = 10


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
    """What recent attempts have shown about each provider: what is wrong with it, and whether it hangs."""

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
            rest = min(max(_REST_IN_TIME_OUTS * took_ms, _MIN_REST_MS), _MAX_REST_MS)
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


class Failover:
    """Runs the attempts of one call. `candidates` are the model that was asked for, then its fallbacks."""

    def __init__(
        self, candidates: Sequence[ModelChoice], health: Health, clock: Clock, emit: Emit, on_outage: OnOutage | None
    ) -> None:
        self._asked, self._health, self._clock = candidates[0], health, clock
        self._emit, self._on_outage = emit, on_outage
        self._waits = dict.fromkeys(candidates, float(_MAX_PAUSE_SECONDS))
        """The models that may yet answer, with the seconds until each is next tried in an outage."""
        self._errors: dict[ModelChoice, ModelError] = {}
        self._broken: Counter[ModelChoice] = Counter()
        self._attempts = 0
        self._quick_retries = _QUICK_RETRIES

    async def run(self, attempt: Callable[[ModelChoice], Awaitable[Completion]]) -> Completion:
        candidate = self._untried() or self._asked
        while True:
            self._attempts += 1
            try:
                completion = await attempt(candidate)
            except ModelError as error:
                self._note(candidate, error)
            else:
                await self._report_passed_over()
                return completion
            candidate = await self._wait_for_next(candidate)

    def _note(self, candidate: ModelChoice, error: ModelError) -> None:
        self._broken[candidate] += error.billed and not error.hung
        if self._broken[candidate] >= _MAX_BROKEN_ANSWERS:  # each of them is paid for
            error = ModelError("broken_answers", f"{error.message} It happened {_MAX_BROKEN_ANSWERS} times.")
        self._errors[candidate] = error
        if error.hung and len(self._waits) > 1:
            self._waits[candidate] = _HANG_PAUSE_SECONDS
        elif error.recoverable:
            # Spread out, so that the waiting conversations do not all come back in the same instant.
            pause = backoff(self._attempts, _MAX_PAUSE_SECONDS) * random.uniform(0.7, 1)
            self._waits[candidate] = max(pause, _server_delay(error))
        elif error.concerns_request and candidate == self._asked:
            raise error
        else:
            del self._waits[candidate]

    async def _wait_for_next(self, failed: ModelChoice) -> ModelChoice:
        error = self._errors[failed]
        if not self._waits:  # a fault of the request comes first, because the caller may be able to mend it
            raise max(self._errors.values(), key=lambda fault: fault.concerns_request)
        if (delay := self._quick_delay(error)) is not None:
            candidate = failed
        elif untried := self._untried():
            candidate, delay = untried, 0
        elif outage := next((self._errors[choice] for choice in self._waits if choice in self._errors), None):
            await self._report_passed_over()
            if self._on_outage is None:
                raise outage
            await self._on_outage(outage)
            candidate = min(self._waits, key=self._waits.__getitem__)
            delay = self._waits[candidate]
            self._waits = {other: wait - delay for other, wait in self._waits.items()}
        else:  # all that are left hung lately, but nothing else can answer
            candidate, delay = next(iter(self._waits)), 0
        self._emit(Retrying(error.reason, self._attempts, delay))
        if delay:
            await self._clock.sleep(delay)
        return candidate

    def _quick_delay(self, error: ModelError) -> float | None:
        """Seconds until the same model is tried again, or None if it is another's turn."""
        if not (error.recoverable and self._quick_retries) or error.hung:
            return None
        self._quick_retries -= 1
        usual = backoff(_QUICK_RETRIES - self._quick_retries, _MAX_PAUSE_SECONDS) + random.uniform(0, 0.25)
        delay = _server_delay(error) or usual
        # Nobody should sit through a long delay while another model could answer, or without being told.
        if delay > _MAX_PAUSE_SECONDS and (len(self._waits) > 1 or self._on_outage):
            self._quick_retries = 0
            return None
        return delay

    def _untried(self) -> ModelChoice | None:
        untried = (choice for choice in self._waits if choice not in self._errors)
        return next(filter(self._health.claim_try, untried), None)

    async def _report_passed_over(self) -> None:
        for choice, error in self._errors.items():
            if error.needs_operator:
                await self._health.report_passed_over(choice, error)


def _server_delay(error: ModelError) -> float:
    return min(error.retry_after or 0, _MAX_SERVER_DELAY_SECONDS)
