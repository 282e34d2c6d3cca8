"""What a chat is told when a cap is reached, and how often."""

from datetime import date, datetime
from zlib import crc32

from bot import Context, Tx, Words
from bot.features.budget.ledger import Cap

SPENT = {
    "conversation": Words(
        "This conversation has used its {tokens:,} tokens for today.", "本对话今天的 {tokens:,} token 额度已用完。"
    ),
    "bot": Words("I have used all my tokens for today.", "我今天的 token 总额度已用完。"),
    "guest": Words(
        "As a guest you have {tokens:,} tokens a day, and today's are used up.",
        "访客每天有 {tokens:,} token 额度，你今天的已用完。",
    ),
    "unattended": Words(
        "What I do here by myself has used its {tokens:,} tokens for today.",
        "我在本对话自行处理的工作，今天的 {tokens:,} token 额度已用完。",
    ),
}
NO_ANSWERS = Words(
    "Until {time:%Y-%m-%d %H:%M %Z} I will keep messages but not answer them. Commands and plain reminders still work.",
    "在 {time:%Y-%m-%d %H:%M %Z} 之前，消息会保存但不会回复。命令和普通提醒仍然可用。",
)
NO_UNATTENDED_TURNS = Words(
    "Until {time:%Y-%m-%d %H:%M %Z} I will run no scheduled prompts and follow up no tasks. I still answer messages.",
    "在 {time:%Y-%m-%d %H:%M %Z} 之前，我不会执行定时任务，也不会跟进任务结果。消息仍会回复。",
)
RAISE = Words("The bot's owner can raise budget.{key}.", "机器人的主人可以调高 budget.{key}。")
ALLOW = Words("The bot's owner can lift this with /allow {address}", "机器人的主人可以用 /allow {address} 解除此限制。")
KEYS = {
    "conversation": "tokens_per_conversation_per_day",
    "bot": "tokens_per_day",
    "unattended": "unattended_tokens_per_day",
}


def wording(ctx: Context, cap: Cap, renewal: datetime) -> str:
    kind, name = cap.account
    effect = ctx.say(NO_UNATTENDED_TURNS if kind == "unattended" else NO_ANSWERS, time=renewal.astimezone(ctx.zone))
    remedy = ctx.say(ALLOW, address=name) if kind == "guest" else ctx.say(RAISE, key=KEYS[kind])
    return f"{ctx.say(SPENT[kind], tokens=cap.tokens)} {effect} {remedy}"


def should_tell(tx: Tx, ctx: Context, cap: Cap, today: date) -> bool:
    """Whether this turn should tell the chat. The day's first refusal does, and so does each scheduled prompt's.

    The record names the turn, so a crash before that turn ends does not lose the notice.
    """
    stored = tx.state("budget", ctx.conversation.id).get("told")
    told = {key: turn for key, turn in stored.items() if key.startswith(str(today))} if isinstance(stored, dict) else {}
    prompts = {crc32((item.scheduled or "").encode()) for item in ctx.inputs}  # not their words, which may be erased
    tellers = [told.setdefault(f"{today} {' '.join(cap.account)} {cap.tokens} {each}", ctx.turn) for each in prompts]
    if told != stored:
        tx.state("budget", ctx.conversation.id).set("told", told)
    return ctx.turn in tellers
