"""Spends each person's quota with care, and says truly what became of a message."""

import uuid
from contextlib import suppress

from adapters.wechat import media
from adapters.wechat.api import REFUSED, STALE, Api, ApiError
from adapters.wechat.logins import Login
from adapters.wechat.rendering import Part
from adapters.wechat.window import QUOTA, Window, Windows
from bot import Conversation, File, Gateway, Json, RetryLater, StoreError, Undeliverable, Unreachable, Words

SPACING_MS = 1500
_BUSY = -1
LAST_ONE = Words(
    "(WeChat lets me send nothing more until you write. Any message will do.)",
    "（微信限制：你再发一条消息后，我才能继续发送。）",
)


class Courier:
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
        """Past its limits WeChat may drop a message and report success, so they are not put to the test."""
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
