"""Sends messages within each person's quota.

WeChat lets a bot send only about ten messages, within a day, after each message from the person.
"""

import uuid
from contextlib import suppress

from pydantic import BaseModel, JsonValue

from adapters.wechat import media
from adapters.wechat.api import REFUSED, STALE, Api, ApiError, Login
from adapters.wechat.rendering import Part
from bot import Conversation, File, Gateway, Json, RetryLater, StoreError, Undeliverable, Unreachable, Words

OPEN_MS = 12 * 3_600_000
"""How long sends can be counted on. Users report refusals from about 15 hours, so later ones are only tried."""
CLOSES_MS = 24 * 3_600_000
QUOTA = 10
KEPT_FOR_ANSWER = 3
MAX_QUOTABLE = 100
MAX_RETRY_MS = 3_600_000

SPACING_MS = 1500
_BUSY = -1
LAST_ONE = Words(
    "(WeChat lets me send nothing more until you write. Any message will do.)",
    "（微信限制：你再发一条消息后，我才能继续发送。）",
)


class Window(BaseModel):
    """What the bot has sent to one person since they last wrote, and so what it may still send."""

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
        """Start a new window with a message from the person. One that is delivered again earns nothing."""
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
        """Plan a retry: after 1, 4 and 16 minutes, and then hourly, since a flood prolongs a block."""
        if self.retry_at is None:
            self.retry_at = now + min(4**self.retries * 60_000, MAX_RETRY_MS)
            self.retries += 1

    def remember(self, server_id: str, turn: int) -> None:
        self.turns = dict([*self.turns.items(), (server_id, turn)][-MAX_QUOTABLE:])


class Windows:
    """Every person's window, loaded from the adapter's state when it is first needed."""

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
        """Have parked messages sent again wherever a retry is due."""
        now = self._gateway.clock.now_ms()
        for user, window in list(self._known.items()):
            # One that is further off than any retry was planned before the clock was set back.
            if window.retry_at is not None and not 0 < window.retry_at - now <= MAX_RETRY_MS:
                window.retry_at = None
                if not window.why_closed(now):
                    await self._gateway.reachable(f"{self._gateway.name}:{user}")


class MessageSender:
    def __init__(self, api: Api, gateway: Gateway, windows: Windows) -> None:
        self._api, self._gateway, self._windows, self._clock = api, gateway, windows, gateway.clock
        self._last_send: dict[str, int] = {}

    async def send(self, login: Login, conversation: Conversation, window: Window, part: Part) -> None:
        user, message = conversation.chat, part.message
        self._require_quota(window, part)
        await self._pace(user)
        try:
            item = await self._item(login, conversation, window, part)
            envelope = {"from_user_id": "", "to_user_id": user, "client_id": uuid.uuid4().hex}
            token = {"context_token": window.context_token} if window.context_token else {}
            body = {"msg": envelope | token | {"message_type": 2, "message_state": 2, "item_list": [item]}}
            reply = await self._api.call(login.base, login.token, "sendmessage", body)
        except ApiError as error:
            if error.code in (REFUSED, STALE):  # within the window, a refusal may be a throttle that passes
                window.retry_later(self._clock.now_ms())
                raise Unreachable(str(error)) from None
            raise (RetryLater if error.code in (None, _BUSY) else Undeliverable)(str(error)) from None
        finally:
            self._last_send[user] = self._clock.now_ms()
        window.sent += 1
        window.answered |= message.reply_to == window.message_id
        if message.turn and message.markdown and reply.get("message_id"):
            window.remember(str(reply["message_id"]), message.turn)
        with suppress(StoreError):  # it has gone, and failing now would send it again
            await self._gateway.accept([], self._windows.as_state(user))

    def _require_quota(self, window: Window, part: Part) -> None:
        """Raise `Unreachable` unless the quota has room.

        Past its limits WeChat may drop a message and report success, so they are not put to the test.
        """
        if why := window.why_closed(now := self._clock.now_ms()):
            raise Unreachable(why)
        message = part.message
        is_approval = message.turn and not (message.reply_to or message.markdown)
        if window.only_answers and message.reply_to != window.message_id and not is_approval:
            window.retry_later(now)
            raise Unreachable("what is left of WeChat's quota is kept for the answer")

    async def _pace(self, user: str) -> None:
        if self._api.config.rate_limit:
            wait_ms = self._last_send.get(user, 0) + SPACING_MS - self._clock.now_ms()
            await self._clock.sleep(min(max(wait_ms, 0), SPACING_MS) / 1000)

    async def _item(self, login: Login, conversation: Conversation, window: Window, part: Part) -> Json:
        if not isinstance(part.content, File):
            notice = f"\n\n{LAST_ONE(conversation.settings.language)}" if window.sent == QUOTA - 1 else ""
            return {"type": 1, "text_item": {"text": part.content + notice}}
        if len(part.content.data) > media.MAX_BYTES:
            raise Undeliverable(media.TOO_BIG)
        return await media.upload(self._api, login, conversation.chat, part.content)
