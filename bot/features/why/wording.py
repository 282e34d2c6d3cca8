"""Words a receipt for a chat, as plain text that fits one message."""

from collections import Counter
from collections.abc import Sequence

from bot import Context, Words
from bot.features.why.receipt import Call, Kind, ModelUse, Outcome, Receipt, Shown, State
from bot.kit.text import clip
from bot.kit.times import local, moment

MAX_CALLS, MAX_SHOWN, MAX_MODELS = 30, 15, 4
ROOM_FOR_CALLS, ROOM_FOR_SHOWN = 1500, 1100
"""Characters. Their lines share them, so a few are given at length and many in brief."""

STATES: dict[State, Words] = {
    "answered": Words("The answer of {when}", "{when} 的回答"),
    "silent": Words("The turn of {when}, which added no words", "{when} 的处理，没有文字回答"),
    "stopped": Words("The turn of {when}, which was stopped", "{when} 的处理，已被停止"),
    "failed": Words("The turn of {when}, which gave no answer", "{when} 的处理，未能回答"),
    "running": Words("The turn of {when}, which is still running", "{when} 的处理，仍在进行"),
}
OUTCOMES: dict[Outcome, Words] = {
    "done": Words("done", "已完成"),
    "failed": Words("failed", "失败"),
    "denied": Words("denied by a rule", "被规则禁止"),
    "not_approved": Words("not approved", "未获批准"),
    "interrupted": Words("interrupted", "被中断"),
    "not_run": Words("not run", "未执行"),
    "running": Words("still running", "仍在进行"),
}
SPEAKERS: dict[Kind, Words] = {
    "message": Words("{name}", "{name}"),
    "answer": Words("me", "我"),
    "tool": Words("the tool {name}", "工具 {name}"),
    "news": Words("news from {name}", "来自 {name} 的通知"),
}
SOMEONE = Words("someone", "某人")
NO_CALLS = Words("No tool was called.", "没有调用任何工具。")
CALLS = Words("Tool calls:", "工具调用：")
WITHHELD = Words("Arguments marked (…) are not shown here.", "标有 (…) 的参数不在这里显示。")
NONE_SHOWN = Words("No old message was brought back.", "没有调出旧消息。")
SHOWN = Words("Old messages brought back:", "调出的旧消息：")
MORE = Words("• {count} more", "• 另有 {count} 条")
FROM_GROUPS = Words("• {count} from a group", "• {count} 条来自群聊")
FROM_OTHER_CHATS = Words("• {count} from another chat", "• {count} 条来自其他对话")
EXPIRED = Words("• {count} no longer stored", "• {count} 条已不再保存")
NO_MODEL = Words("No model call is recorded.", "没有模型调用的记录。")
MODEL = Words(
    "Model: {model} · calls: {calls} · tokens: {about}{prompt:,} in ({cached:,} cached), {about}{completion:,} out",
    "模型：{model} · 调用 {calls} 次 · token：输入 {about}{prompt:,}（缓存 {cached:,}），输出 {about}{completion:,}",
)
UNFINISHED = Words("unfinished: {count}", "{count} 次未完成")
COST = Words("Cost: {amount} {currency}", "费用：{amount} {currency}")
PART_OF_COST = Words(
    "Cost: {amount} {currency}, without the models that have no price",
    "费用：{amount} {currency}，不含未配置价格的模型",
)
NO_PRICE = Words("Cost: unknown, since no price is set.", "费用：未配置价格，无法计算。")


def worded(ctx: Context, receipt: Receipt) -> str:
    heading = ctx.say(STATES[receipt.state], when=moment(receipt.time, ctx.zone, ctx.language))
    opening = [f"“{clip(receipt.opening, 60)}”"] if receipt.state == "answered" and receipt.opening else []
    parts = [f"{heading} [{receipt.turn}]", *opening], _calls(ctx, receipt), _shown(ctx, receipt), _models(ctx, receipt)
    return "\n\n".join("\n".join(lines) for lines in parts)


def _calls(ctx: Context, receipt: Receipt) -> list[str]:
    if not (calls := receipt.calls):
        return [ctx.say(NO_CALLS)]
    listed = calls[:MAX_CALLS]
    lines = [ctx.say(CALLS), *(_call(ctx, call, ROOM_FOR_CALLS // len(listed)) for call in listed)]
    if rest := Counter(call.outcome for call in calls[MAX_CALLS:]):
        outcomes = ", ".join(f"{ctx.say(OUTCOMES[outcome])} {count}" for outcome, count in rest.items())
        lines.append(f"{ctx.say(MORE, count=rest.total() + receipt.more_calls)} ({outcomes})")
    return [*lines, ctx.say(WITHHELD)] if any(call.arguments is None for call in listed) else lines


def _call(ctx: Context, call: Call, room: int) -> str:
    mark = "  " * min(call.depth, 3) + "↳" if call.depth else "•"
    outcome = f" → {ctx.say(OUTCOMES[call.outcome])}"
    reason = f": {clip(call.result, 120)}" if call.outcome == "failed" and call.result and room >= 240 else ""
    arguments = "…" if call.arguments is None else call.arguments
    return clip(f"{mark} {call.tool}({arguments})", min(room - len(outcome + reason), 400)) + outcome + reason


def _shown(ctx: Context, receipt: Receipt) -> list[str]:
    listed = receipt.shown[-MAX_SHOWN:]
    lines = [_message(ctx, each, ROOM_FOR_SHOWN // len(listed)) for each in listed]
    counts = (
        (MORE, len(receipt.shown) - len(listed) + receipt.more_shown),
        (FROM_GROUPS, receipt.shown_from_groups),
        (FROM_OTHER_CHATS, receipt.shown_from_other_chats),
        (EXPIRED, receipt.shown_expired),
    )
    lines += [ctx.say(words, count=count) for words, count in counts if count]
    return [ctx.say(SHOWN), *lines] if lines else [ctx.say(NONE_SHOWN)]


def _message(ctx: Context, shown: Shown, room: int) -> str:
    speaker = ctx.say(SPEAKERS[shown.kind], name=clip(shown.speaker, 20) or ctx.say(SOMEONE))
    words = " ".join([*(f"[{name}]" for name in shown.files), shown.text or ""]).strip()
    heading = f"• {local(shown.time, ctx.zone):%Y-%m-%d} {speaker}"
    return clip(f"{heading}: {words}" if words else heading, min(room, 300))


def _models(ctx: Context, receipt: Receipt) -> list[str]:
    if not (models := receipt.models):
        return [ctx.say(NO_MODEL)]
    lines = [_model(ctx, each) for each in models[:MAX_MODELS]]
    if len(models) > MAX_MODELS:
        lines.append(ctx.say(MORE, count=len(models) - MAX_MODELS))
    return [*lines, _cost(ctx, models, receipt.currency)]


def _model(ctx: Context, use: ModelUse) -> str:
    tokens = {"prompt": use.prompt_tokens, "cached": use.cached_tokens, "completion": use.completion_tokens}
    line = ctx.say(MODEL, model=clip(use.model, 60), calls=use.calls, about="~" * use.estimated, **tokens)
    return f"{line} · {ctx.say(UNFINISHED, count=use.unfinished)}" if use.unfinished else line


def _cost(ctx: Context, models: Sequence[ModelUse], currency: str) -> str:
    if not (costs := [use.cost for use in models if use.cost is not None]):
        return ctx.say(NO_PRICE)
    amount = f"{total:.6f}" if 0 < (total := sum(costs)) < 0.001 else f"{total:,.4f}"
    return ctx.say(COST if len(costs) == len(models) else PART_OF_COST, amount=amount, currency=currency)
