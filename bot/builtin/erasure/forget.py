"""The /forget command."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial

from pydantic import BaseModel

from bot import Context, Erasure, Refused, Tx, Words, command
from bot.agent.journal import Journal
from bot.builtin.backups import removals
from bot.builtin.erasure import erasing, store, tracing
from bot.builtin.erasure.tracing import Traced
from bot.builtin.search import Search
from bot.kit.text import parse_key
from bot.store import projection, turns

NAME = "erasure"
PATIENCE_SECONDS = 30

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
    "Erased that message with the rest of its turn ({events} in all).",
    "已删除这条消息和同一轮的其他记录（共 {events} 条）。",
)
COPIES = Words("Other records that I cut its words out of: {copies}.", "从其他记录中删去了它的原话：{copies} 条。")
ANSWERS = Words(
    "Later answers that repeated it, and went too: {answers}.", "一并删除的、复述过它的回答：{answers} 条。"
)
SAID_AGAIN = Words(
    "Other people's messages, and your own others, stay as they were. If it came up there, /recall finds them.",
    "其他消息（包括别人的）保持原样。如果那里也提到过，可以用 /recall 找到。",
)
UNSENT = Words("Undelivered messages that went with it: {unsent}.", "一并删除的未送达消息：{unsent} 条。")
STOPPED = Words("The answer that was under way was stopped.", "正在进行的回答已停止。")
FRAGMENTS = Words(
    "I can no longer read any of it, but stray bytes may stay in my database file until I next restart.",
    "这些内容我已无法读取，但数据库文件中可能留有残余字节，将在我下次重启时清除。",
)
BEYOND_REACH = Words(
    "Beyond my reach: the chat platform's own copy, what the model provider has kept, exports, and backups kept "
    "outside my data folder.",
    "我无法删除的：聊天平台上的消息、模型服务商留存的内容、导出的文件，以及存放在我的数据目录之外的备份。",
)


class Receipt(BaseModel, frozen=True):
    """What one /forget erased. It commits with the erasure, so a command that is run again erases nothing newer."""

    command: str
    events: int
    unsent: int
    stopped: bool
    copies: int = 0
    answers: int = 0
    lines: list[str] = []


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
    counted = {COPIES: receipt.copies, ANSWERS: receipt.answers, UNSENT: receipt.unsent, STOPPED: receipt.stopped}
    went = [ERASED_KEY if key else ERASED_ALL, *(words for words, count in counted.items() if count)]
    is_clean = await erasing.clean_disk(ctx.host)
    stays = [*([SAID_AGAIN] if key else []), *([] if is_clean else [FRAGMENTS]), BEYOND_REACH]
    report = "\n".join([*(ctx.say(words, **dict(receipt)) for words in went), *receipt.lines])
    return "\n\n".join([report, *map(ctx.say, stays)])


async def _erase(ctx: Context, key: int | None) -> Receipt | None:
    """Erase the message with that key or, with None, everything. Returns None if there is no such message."""
    host, conversation_id = ctx.host, ctx.conversation.id
    if key is None:
        await ctx.require_admin()
    elif not (message := await host.store.read(tracing.message_at, conversation_id, key)):
        return None
    elif message.sender != ctx.sender.address and not await host.is_admin(ctx):
        raise Refused(ctx.say(NOT_YOURS))
    touched, stopped, lines = {conversation_id}, False, list[str]()
    while True:
        await _let_work_finish(ctx, key, touched)
        async with AsyncExitStack() as held:
            # In order, so that two erasures never wait for each other.
            pauses = {each: await held.enter_async_context(host.controller.paused(each)) for each in sorted(touched)}
            for each in touched if key else touched - {conversation_id}:
                await host.feature(Search).indexer.catch_up(each)
            copies = await host.store.read(store.copies_elsewhere, conversation_id)
            if not (traced := await host.store.read(_trace, ctx, key)):
                return None
            changed = [erasure for erasure in traced.erasures if _loses_history(ctx, erasure)]
            if not (needed := {erasure.conversation.id for erasure in changed} | traced.holding) <= touched:
                touched |= needed
                continue
            if doomed := await host.store.read(_with_doomed_turn, changed):
                for each in doomed:
                    stopped |= await pauses[each].end_turn()
                traced = await host.store.read(_trace, ctx, key) or traced  # with what ending it has stored
            for erasure in filter(partial(_loses_history, ctx), traced.erasures):
                lines += await erasing.erase_files(host, erasure)
            if receipt := await host.store.write(_commit, ctx, traced, copies, lines, stopped):
                return receipt


def _trace(tx: Tx, ctx: Context, key: int | None) -> Traced | None:
    if key is None:
        return tracing.trace_everything(tx, ctx.host.features, ctx.conversation)
    message = tracing.message_at(tx, ctx.conversation.id, key)
    return tracing.trace(tx, ctx.host.features, ctx.conversation, [message]) if message else None


def _loses_history(ctx: Context, erasure: Erasure) -> bool:
    """Whether events go or change there. In some conversations only a queue holds the words."""
    return erasure.conversation.id == ctx.conversation.id or bool(erasure.events or erasure.rewritten)


def _with_doomed_turn(tx: Tx, erasures: Sequence[Erasure]) -> list[int]:
    """The conversations whose open turn is itself erased."""
    open_turns = [(erasure, turn) for erasure in erasures if (turn := turns.get(tx, erasure.conversation.id))]
    return [erasure.conversation.id for erasure, turn in open_turns if erasure.everything or turn.key in erasure.turns]


async def _let_work_finish(ctx: Context, key: int | None, conversation_ids: Collection[int]) -> None:
    """Wait for a file that is being sent, such as an export, and for a write that pausing would cut off."""
    for _ in range(PATIENCE_SECONDS * 4):
        repeatable = {each: _repeatable_tools(ctx, each) for each in conversation_ids}
        if not await ctx.host.store.read(_is_busy, ctx, key, repeatable):
            return
        await ctx.host.clock.sleep(0.25)


def _repeatable_tools(ctx: Context, conversation_id: int) -> set[str]:
    running = ctx.host.controller.running(conversation_id)
    return {name for name, tool in ctx.host.tools(running).items() if tool.resumable} if running else set()


def _is_busy(tx: Tx, ctx: Context, key: int | None, repeatable: Mapping[int, set[str]]) -> bool:
    """`repeatable` has each conversation that will be paused, with the tools that may be cut off there."""
    here = ctx.conversation.id
    if store.is_sending_a_file(tx, here):
        return True
    message = tracing.message_at(tx, here, key) if key else None
    for conversation_id, tools in repeatable.items():
        turn = turns.get(tx, conversation_id)
        if turn and (conversation_id != here or (message and turn.key != message.turn)):
            calls = Journal(ctx, projection.load(tx, conversation_id), turn.started_calls).pending_calls()
            if any(pending.started and pending.call.name not in tools for pending in calls):
                return True
    return False


def _commit(
    tx: Tx, ctx: Context, traced: Traced, copies: set[tuple[int, int]], lines: list[str], stopped: bool
) -> Receipt | None:
    """Erase, unless another conversation has made further copies since `copies`. It must then be traced again."""
    if not store.copies_elsewhere(tx, ctx.conversation.id) <= copies:
        return None
    tally = erasing.forget(tx, ctx.host.features, traced.erasures)
    receipt = Receipt(
        command=ctx.id,
        events=tally.events,
        unsent=tally.unsent,
        stopped=stopped,
        copies=tally.copies - traced.answers,
        answers=traced.answers,
        lines=[*tally.lines, *lines],
    )
    tx.state(NAME, ctx.conversation.id).set("receipt", receipt.model_dump())
    removals.note_fragments(tx)
    return receipt


def _earlier_receipt(tx: Tx, ctx: Context) -> Receipt | None:
    stored = tx.state(NAME, ctx.conversation.id).get("receipt")
    return receipt if stored and (receipt := Receipt.model_validate(stored)).command == ctx.id else None
