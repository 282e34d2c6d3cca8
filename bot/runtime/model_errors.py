"""What people are told when a provider fails a turn."""

import logging

from bot.core.chat import Outgoing, Role
from bot.core.host import Context, Host
from bot.core.model import ModelError
from bot.core.storage import Tx
from bot.core.words import Words
from bot.kit.stream import Notice
from bot.runtime.ending import Failed, tell
from bot.store import conversations, outbox, turns
from bot.store.access import Access

log = logging.getLogger(__name__)

OWNERS_TOLD_EVERY_MS = 3_600_000
OUTAGE = Words(
    "The model is not responding. I have your message and will answer when it is back. /stop gives up.",
    "模型暂时没有响应。你的消息已保存，恢复后我会回答。发送 /stop 可以放弃。",
)
COULD_NOT_ANSWER = Words("I could not answer. {why}", "我无法回答。{why}")
NEEDS_OWNER = Words(
    "I could not answer: the model's set-up needs the attention of this bot's owner. Please try again later.",
    "我无法回答：模型的配置需要机器人的主人处理。请稍后再试。",
)
FOR_OWNERS = Words("⚠️ People are getting no answers. {why}", "⚠️ 用户现在得不到回答。{why}")
FALLBACK_IN_USE = Words(
    "⚠️ {why} Until then, the other configured models are used.", "⚠️ {why} 在此之前，会改用配置中的其他模型。"
)


class ModelErrors:
    def __init__(self, host: Host, access: Access) -> None:
        self._host, self._access = host, access
        self._owners_told: dict[tuple[Words, str], int] = {}

    async def announce_outage(self, ctx: Context, error: ModelError) -> None:
        def tell_once(tx: Tx) -> None:
            if turns.note_outage(tx, ctx.conversation.id):
                tell(tx, ctx, ctx.say(OUTAGE))

        await ctx.host.store.persist(tell_once)
        ctx.emit(Notice(ctx.say(OUTAGE), "warn"))

    async def announce_fallback(self, error: ModelError) -> None:
        await self._tell_owners(FALLBACK_IN_USE, error)

    async def explain(self, ctx: Context, error: ModelError) -> Failed:
        detail = error.message if error.needs_operator else "The chat was told why."  # others may quote the request
        log.error("A turn in %s got no answer (%s). %s", ctx.conversation.address, error.reason, detail)
        if not error.needs_operator or (ctx.role is Role.OWNER and not ctx.conversation.group):
            return Failed(ctx.say(COULD_NOT_ANSWER, why=error.message), set_aside=error.concerns_request)
        await self._tell_owners(FOR_OWNERS, error)
        return Failed(ctx.say(NEEDS_OWNER))

    async def _tell_owners(self, words: Words, error: ModelError) -> None:
        def tell_each(tx: Tx) -> None:
            for owner in self._access.owners(tx):
                chat = conversations.ensure(tx, owner)
                outbox.add(tx, chat.id, Outgoing(text=words(chat.settings.language, why=error.message)))

        now, matter = self._host.clock.now_ms(), (words, f"{error.model and error.model.provider} {error.reason}")
        if abs(now - self._owners_told.get(matter, 0)) >= OWNERS_TOLD_EVERY_MS:
            self._owners_told[matter] = now
            await self._host.store.persist(tell_each)
