"""/forget."""

from dataclasses import asdict, dataclass

from bot.core.command import command
from bot.core.errors import Refused
from bot.core.events import Event, parse_key
from bot.core.feature import Erasure
from bot.core.host import Context
from bot.core.storage import Db
from bot.core.words import Words
from bot.features.erasure import fragments
from bot.features.erasure.approvals import withdraw_requests
from bot.features.erasure.copies import Copies, trace
from bot.features.erasure.everywhere import erase_files, erase_rows
from bot.features.transfer.export import FILE_PREFIX
from bot.store import erasure, events, outbox, state
from bot.store.fragments import note_left

NAME = "erasure"
SENDING_SECONDS = 30

USAGE = Words(
    "/forget KEY erases one message and its answer; /recall QUERY shows the keys. /forget all erases everything here.",
    "/forget KEY 删除一条消息及其回答，用 /recall 关键词 可以查到 KEY。/forget all 删除这里的全部内容。",
)
ARE_YOU_SURE = Words(
    "This erases everything I hold of this conversation, and cannot be undone. /export gives you a copy first. "
    "To go ahead, send:\n\n/forget all confirm",
    "这会删除我保存的本对话的全部内容，且无法恢复。可以先用 /export 导出一份。确认请发送：\n\n/forget all confirm",
)
NO_SUCH_KEY = Words(
    "Nothing here has that key, so nothing was erased. /recall QUERY shows the keys.",
    "这里没有这个 KEY，未删除任何内容。用 /recall 关键词 可以查到 KEY。",
)
NOT_YOURS = Words(
    "That is someone else's. Only they or this group's admins can erase it.",
    "这条不是你的，只有本人或本群管理员可以删除。",
)
ERASED_ALL = Words(
    "Erased this conversation's history ({events} in all) and what I drew from it.",
    "已删除本对话的全部记录（共 {events} 条）以及由此得出的内容。",
)
ERASED_KEY = Words(
    "Erased that message with the rest of its turn and the copies I had recalled ({events} in all), quotes of it, and "
    "what I drew from it. If it came up again in other messages, /recall finds those. Files that I wrote stay.",
    "已删除这条消息、同一轮的其他记录和我回忆时产生的副本（共 {events} 条），以及对它的引用和由此得出的内容。"
    "如果别的消息也提到过，可以用 /recall 找到。我写入的文件会保留。",
)
UNSENT = Words("Undelivered messages that went with it: {unsent}.", "一并删除的未送达消息：{unsent} 条。")
STOPPED = Words("The answer that was under way was stopped.", "正在进行的回答已停止。")
FRAGMENTS = Words(
    "I can no longer read any of it, but stray bytes may stay in my database file until I next restart.",
    "这些内容我已无法读取，但数据库文件中可能留有残余字节，将在我下次重启时清除。",
)
BEYOND_REACH = Words(
    "Beyond my reach: the chat platform's own copy, what the model provider has kept, and earlier backups or exports.",
    "我无法删除的：聊天平台上的消息、模型服务商留存的内容，以及此前的备份和导出文件。",
)


@dataclass(frozen=True, slots=True)
class Receipt:
    """Commits with the erasure, so that running the command again after a crash erases nothing newer."""

    command: str
    events: int
    unsent: int
    stopped: bool


@command("forget", Words("Erase a message, or everything", "删除一条消息或全部内容"), usage="KEY|all")
async def forget(ctx: Context, arguments: str) -> str:
    words = arguments.lower().split()
    if words == ["all"]:
        await ctx.require_admin()
        return ctx.say(ARE_YOU_SURE)
    key = parse_key(arguments)
    if not key and words != ["all", "confirm"]:
        raise Refused(ctx.say(USAGE))
    receipt = await ctx.host.store.read(_earlier_receipt, ctx) or await _erase(ctx, key)
    if not receipt:
        raise Refused(ctx.say(NO_SUCH_KEY))
    report = [ERASED_KEY if key else ERASED_ALL]
    report += [UNSENT] if receipt.unsent else []
    report += [STOPPED] if receipt.stopped else []
    report += [] if await fragments.remove(ctx.host) else [FRAGMENTS]
    return "\n\n".join(ctx.say(line, **asdict(receipt)) for line in [*report, BEYOND_REACH])


async def _erase(ctx: Context, key: int | None) -> Receipt | None:
    """Everything, if there is no key. None if there is no such event."""
    host, here = ctx.host, ctx.conversation.id
    origin: Event | None = None
    if key is None:
        await ctx.require_admin()
    elif not (origin := (await host.store.read(events.get, here, [key])).get(key)):
        return None
    elif origin.sender != ctx.sender.address and not await host.is_admin(ctx):
        raise Refused(ctx.say(NOT_YOURS))
    await _let_files_leave(ctx)
    async with host.controller.exclusive(here) as stopped:
        copies = await host.store.read(trace, here, origin) if origin else None
        what = Erasure(ctx.conversation, list(copies.events.values()) if copies else (), everything=not copies)
        await erase_files(host, what)
        return await host.store.write(_commit, ctx, what, copies, stopped)


async def _let_files_leave(ctx: Context) -> None:
    """Someone who sends /export and then /forget at once expects to get the file."""
    for _ in range(SENDING_SECONDS * 4):
        if not await ctx.host.store.read(erasure.is_sending_a_file, ctx.conversation.id):
            return
        await ctx.host.clock.sleep(0.25)


def _commit(db: Db, ctx: Context, what: Erasure, copies: Copies | None, stopped: bool) -> Receipt:
    here = ctx.conversation.id
    count = erase_rows(db, ctx.host.features, what)
    unsent = _clear_copies(db, here, copies) if copies else _clear_outbox(db, here)
    withdraw_requests(db, ctx.conversation)
    receipt = Receipt(ctx.id, count, unsent, stopped)
    state.put(db, here, NAME, "receipt", asdict(receipt))
    note_left(db)
    return receipt


def _clear_copies(db: Db, here: int, copies: Copies) -> int:
    erasure.remove_quotes(db, here, copies.quoting)
    for row_id, news in erasure.waiting(db, here):
        if news.quote and copies.quoted_in(news.quote):
            erasure.remove_waiting_quote(db, row_id)
    rows = [
        row_id
        for row_id, message, file_name in erasure.unsent(db, here)
        if copies.carried_by(message) or (file_name or "").startswith(FILE_PREFIX)
    ]
    return _withdraw(db, rows)


def _clear_outbox(db: Db, here: int) -> int:
    # A ping goes to both queues at once, so one that is still in the inbox came after the command.
    later = tuple(news.text for _, news in erasure.waiting(db, here) if news.source == "notify")
    rows = [row_id for row_id, message, _ in erasure.unsent(db, here) if not message.text.endswith(later)]
    return _withdraw(db, rows)


def _withdraw(db: Db, row_ids: list[int]) -> int:
    for row_id in row_ids:
        outbox.remove(db, row_id)
    return len(row_ids)


def _earlier_receipt(db: Db, ctx: Context) -> Receipt | None:
    match state.get(db, ctx.conversation.id, NAME, "receipt"):
        case {"command": ctx.id, "events": int(count), "unsent": int(unsent), "stopped": bool(stopped)}:
            return Receipt(ctx.id, count, unsent, stopped)
    return None
