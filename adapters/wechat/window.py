"""WeChat lets a bot send only about ten messages, within a day, after each message from the person."""

from pydantic import BaseModel, JsonValue

from bot import Gateway

OPEN_MS = 12 * 3_600_000
"""How long sends can be counted on. Users report refusals from about 15 hours, so later ones are only tried."""
CLOSES_MS = 24 * 3_600_000
QUOTA = 10
KEPT_FOR_ANSWER = 3
MAX_QUOTABLE = 100
LONGEST_RETRY_MS = 3_600_000


class Window(BaseModel):
    account: str = ""
    """The login that the person last wrote to."""
    opened: int = 0
    message_id: str = ""
    context_token: str = ""
    sent: int = 0
    answered: bool = False
    retries: int = 0
    retry_at: int | None = None
    turns: dict[str, int] = {}
    """The turn behind each recent answer, by WeChat's id, which is all that a quote gives."""

    def reopen(self, account: str, time: int, message_id: str, context_token: str, now: int) -> None:
        """A message that is delivered again earns nothing."""
        if account == self.account and (time < self.opened <= now or message_id == self.message_id):
            return
        self.context_token = context_token or (self.context_token if account == self.account else "")
        self.account, self.opened, self.message_id = account, time, message_id
        self.sent, self.answered, self.retries, self.retry_at = 0, False, 0, None

    def why_closed(self, at: int) -> str | None:
        if at - self.opened >= CLOSES_MS:
            return "WeChat lets a bot write only within 24 hours of the person's last message"
        return f"WeChat allows {QUOTA} messages for each of the person's" if self.sent >= QUOTA else None

    @property
    def only_answers(self) -> bool:
        return not self.answered and self.sent >= QUOTA - KEPT_FOR_ANSWER

    def retry_later(self, now: int) -> None:
        """After 1, 4 and 16 minutes, and then hourly: a flood prolongs a block."""
        if self.retry_at is None:
            self.retry_at = now + min(4**self.retries * 60_000, LONGEST_RETRY_MS)
            self.retries += 1

    def remember(self, server_id: str, turn: int) -> None:
        self.turns = dict([*self.turns.items(), (server_id, turn)][-MAX_QUOTABLE:])


class Windows:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._known: dict[str, Window] = {}

    async def of(self, user: str) -> Window:
        if user not in self._known:
            stored = await self._gateway.state.get(f"window:{user}")
            self._known.setdefault(user, Window.model_validate(stored or {}))
        return self._known[user]

    def as_state(self, user: str) -> dict[str, JsonValue]:
        return {f"window:{user}": self._known[user].model_dump(exclude_defaults=True)}

    async def release_due(self) -> None:
        now = self._gateway.clock.now_ms()
        for user, window in list(self._known.items()):
            # One that is further off than any retry was planned before the clock was set back.
            if window.retry_at is not None and not 0 < window.retry_at - now <= LONGEST_RETRY_MS:
                window.retry_at = None
                if not window.why_closed(now):
                    await self._gateway.reachable(f"{self._gateway.name}:{user}")
