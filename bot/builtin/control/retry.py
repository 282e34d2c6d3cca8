"""/retry, which asks the sender's last request again."""

from bot import Context, Input, Refused, Tx, Words, command
from bot.store import events, inbox, turns, versions

AGAIN = Words("Answering that afresh.", "正在重新回答。")
NOTHING = Words(
    "You have no request here to answer again. Send it as a message.", "这里没有可以重新回答的请求，请直接发送消息。"
)
BUSY = Words(
    "I am still working on your last request. Wait for it, or send /stop and then /retry.",
    "我还在处理你的上一个请求。请稍等，或先发送 /stop 再发送 /retry。",
)
NO_WORDS = Words(
    "/retry takes no words. To change the request, edit it or send a new one.",
    "/retry 后面不用加内容。如需修改请求，请编辑原消息或发送新消息。",
)


@command("retry", Words("Answer your last request afresh", "重新回答上一个请求"))
async def retry(ctx: Context, words: str) -> str:
    if words:
        raise Refused(ctx.say(NO_WORDS))
    await ctx.host.store.persist(_ask_again, ctx)
    return ctx.say(AGAIN)


def _ask_again(tx: Tx, ctx: Context) -> None:
    """Queue the messages of the sender's last turn again, unless this command did so before a crash."""
    conversation_id, person = ctx.conversation.id, ctx.sender.address
    state, mark = tx.state("control", conversation_id), f"{ctx.id}@{ctx.inputs[0].time}@{ctx.inputs[0].message_id}"
    if state.get("retried") == mark:
        return
    turn = turns.get(tx, conversation_id)
    ahead = [*(turn.inputs if turn else ()), *(item for _, item in inbox.next_inputs(tx, conversation_id, -1))]
    if any(item.source == "user" and item.answer == "send" and item.sender.address == person for item in ahead):
        raise Refused(ctx.say(BUSY))
    if not (last := versions.last_request(tx, conversation_id, person)):
        raise Refused(ctx.say(NOTHING))
    said = events.of_turn(tx, conversation_id, last.turn) if last.turn else [last]
    for time, message_id in dict.fromkeys((each.time, each.source_id) for each in said if each.is_persons):
        item = Input(text="", time=time, sender=ctx.sender, role=ctx.role, message_id=message_id)
        if stored := versions.of(tx, conversation_id, item):  # a transcript has none, and is made again
            tx.wake(
                conversation_id, versions.as_request(item.model_copy(update={"text": stored[-1].content}), stored[0])
            )
    state.set("retried", mark)
