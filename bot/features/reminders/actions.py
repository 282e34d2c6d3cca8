"""Sets, lists and cancels reminders, for the commands and the tools alike."""

import re
from collections.abc import Callable
from dataclasses import replace

from bot import Context, Refused, Sender, Tx, Words
from bot.builtin.timezone import is_zone_chosen
from bot.features.reminders import store
from bot.features.reminders.schedules import Schedule, comes_within, describe
from bot.features.reminders.standing import ListedWithReminders, Standing
from bot.features.reminders.store import Reminder
from bot.features.reminders.when.doubts import PAST, TOO_FAR, Doubt
from bot.kit.text import clip
from bot.kit.times import moment, zone_name

MAX_WAITING, MAX_RUNNING_AGENT = 100, 10
MIN_REPEAT_MINUTES, MIN_AGENT_REPEAT_MINUTES = 1, 15
MAX_CHARACTERS = 2000
MAX_YEARS = 10
MAX_LISTED = 100
_VAGUE = {"a", "about", "for", "my", "of", "reminder", "the", "to"}
_YEAR_MS = 366 * 86_400_000

SET = Words("Reminder {id} is set for {timing}: {subject}", "提醒 {id} 已设在 {timing}：{subject}")
SET_FOR = Words(
    "Reminder {id} for {name} is set for {timing}: {subject}", "给 {name} 的提醒 {id} 已设在 {timing}：{subject}"
)
WHICH_ZONE = Words(
    "I do not know your time zone, so I used UTC. Tell me yours like this: /timezone Berlin",
    "我还不知道你的时区，所以按 UTC 计算。可以这样告诉我：/timezone 北京",
)
CANCELLED = Words("Cancelled reminder {id}: {subject}", "已取消提醒 {id}：{subject}")
ENDED = Words("Cancelled #{id}: {subject}", "已取消 #{id}：{subject}")
NONE_WAITING = Words(
    "No reminders are waiting. Set one like this: /remind 10m tea", "目前没有提醒。可以这样设置：/remind 10分钟后 喝茶"
)
MORE = Words("…and {count} more.", "……还有 {count} 条。")
NO_SUCH = Words("There is no reminder {id} here. /reminders lists them.", "这里没有提醒 {id}。用 /reminders 可以查看。")
NOT_YOURS = Words(
    "That reminder is someone else's. Only they or this group's admins can change it.",
    "这条提醒不是你的，只有本人或本群管理员可以更改。",
)
ONLY_CANCEL = Words(
    "#{id} is not a reminder, so it can only be cancelled: /reminders cancel {id}",
    "#{id} 不是提醒，只能取消：/reminders cancel {id}",
)
NO_TEXT = Words("What shall I remind you of? Add it after the time.", "要提醒什么？请写在时间后面。")
TOO_LONG = Words("A reminder holds up to {limit:,} characters. Shorten it.", "提醒最多 {limit:,} 个字符，请缩短。")
TOO_OFTEN = Words(
    "This kind of reminder can repeat at most once in {minutes} min. Choose a longer gap.",
    "这类提醒最多每 {minutes} 分钟重复一次，请把间隔调长。",
)
TOO_MANY = Words(
    "You have {limit} such reminders waiting here, which is the limit. Cancel one first: /reminders lists them.",
    "你在这里已有 {limit} 条这类提醒，达到上限了。请先取消一条，用 /reminders 可以查看。",
)

Plan = Callable[[], Reminder]
"""Works out the reminder to set, or raises `Doubt`."""


def draft(ctx: Context, text: str, schedule: Schedule, now: int, run_agent: bool = False) -> Reminder:
    """Make a reminder, checking everything that needs no database. `now` is when the person spoke."""
    min_minutes = MIN_AGENT_REPEAT_MINUTES if run_agent else MIN_REPEAT_MINUTES
    if schedule.due > now + MAX_YEARS * _YEAR_MS:
        raise Doubt(TOO_FAR, years=MAX_YEARS)
    if schedule.due <= now:
        then, present = (moment(max(time, 0), ctx.zone, ctx.language) for time in (schedule.due, now))
        raise Doubt(PAST, time=then, now=present, zone=zone_name(ctx.zone))
    if comes_within(schedule, min_minutes * 60):
        raise Doubt(TOO_OFTEN, minutes=min_minutes)
    if not text.strip():
        raise Doubt(NO_TEXT)
    if len(text) > MAX_CHARACTERS:
        raise Doubt(TOO_LONG, limit=MAX_CHARACTERS)
    return Reminder(ctx.conversation.id, ctx.sender, ctx.role, text.strip(), run_agent, schedule, ctx.turn)


async def set_once(ctx: Context, plan: Plan) -> tuple[str, str]:
    """Set the reminder, or raise `Doubt`. Returns its confirmation, alone and with any advice for the person.

    Run again after a crash, it confirms the reminder that it set before, whose time may have passed by now.
    """
    if not (reminder := await ctx.host.store.read(store.set_by, ctx.conversation.id, ctx.id)):
        reminder = await ctx.host.store.write(_add, ctx, plan())
    timing = describe(reminder.schedule, ctx.zone, ctx.language)
    words, name = (SET_FOR, _name(reminder.recipient)) if reminder.recipient else (SET, "")
    confirmation = ctx.say(words, id=reminder.id, name=name, timing=timing, subject=reminder.subject(ctx.language, 200))
    warning = await ctx.host.delivery_warning(ctx, reminder.schedule.due)
    hint = ctx.say(WHICH_ZONE) if await ctx.host.store.read(_zone_is_unknown, ctx) else None
    return confirmation, "\n\n".join(filter(None, (confirmation, hint, warning)))


def _zone_is_unknown(tx: Tx, ctx: Context) -> bool:
    """Whether the zone is only a guess. A server is usually left in UTC, wherever its people live."""
    left_in_utc = not ctx.host.config.timezone and str(ctx.zone) in ("UTC", "Etc/UTC")
    return left_in_utc and not is_zone_chosen(tx, ctx.conversation, ctx.sender.address)


def snoozed(ctx: Context, reminder: Reminder, schedule: Schedule, now: int) -> Reminder:
    """The reminder once more, at a new time. It keeps its creator, whoever snoozes it."""
    checked = draft(ctx, reminder.text, schedule, now, reminder.run_agent)
    return replace(reminder, schedule=checked.schedule, parent=reminder.parent or reminder.id, id=0)


def mark_done(tx: Tx, reminder: Reminder) -> None:
    """End this occurrence and its snoozes. A repeating reminder keeps its later ones."""
    store.end_snoozes(tx, reminder)
    if not reminder.schedule.repeats:
        store.advance(tx, reminder, None)


def _add(tx: Tx, ctx: Context, reminder: Reminder) -> Reminder:
    if reminder.parent:
        store.end_snoozes(tx, reminder)
        if parent := store.get(tx, reminder.conversation_id, reminder.parent):
            mark_done(tx, parent)
    require_room(tx, reminder)
    return store.add(tx, ctx.id, reminder)


def require_room(tx: Tx, reminder: Reminder) -> None:
    """Raise `Doubt` if its creator may not have it waiting beside their others."""
    waiting = store.waiting(tx, reminder.conversation_id, reminder.sender.address)
    theirs = [other for other in waiting if other.id != reminder.id]
    if len(theirs) >= MAX_WAITING:
        raise Doubt(TOO_MANY, limit=MAX_WAITING)
    if reminder.run_agent and sum(other.run_agent for other in theirs) >= MAX_RUNNING_AGENT:
        raise Doubt(TOO_MANY, limit=MAX_RUNNING_AGENT)


async def listing(ctx: Context) -> str:
    return lines(ctx, await visible(ctx)) or ctx.say(NONE_WAITING)


async def visible(ctx: Context) -> list[Reminder | Standing]:
    """What is waiting that the sender may see: their own, or for an admin everyone's."""
    waiting: list[Reminder | Standing] = [
        *await ctx.host.store.read(store.waiting, ctx.conversation.id, None),
        *(item for _, item in await ctx.host.store.read(_standing, ctx)),
    ]
    own = [each for each in waiting if _is_theirs(ctx, each)]
    return waiting if len(own) == len(waiting) or await ctx.host.is_admin(ctx) else own


def _standing(tx: Tx, ctx: Context) -> list[tuple[ListedWithReminders, Standing]]:
    features = [each for each in ctx.host.features if isinstance(each, ListedWithReminders)]
    return [(feature, item) for feature in features for item in feature.standing(tx, ctx)]


def _is_theirs(ctx: Context, item: Reminder | Standing) -> bool:
    """Whether the sender set it, or it is for them."""
    people = (item.sender, item.recipient) if isinstance(item, Reminder) else (item.sender,)
    return any(person and person.address == ctx.sender.address for person in people)


def _name(person: Sender) -> str:
    return person.name or person.address


def matching(waiting: list[Reminder | Standing], wanted: str) -> list[Reminder | Standing]:
    """Those whose text has all the words. "standup" finds "Stand-up", and "watch" what is listed as one."""
    words = set(re.findall(r"\w+", wanted.casefold().replace("-", ""))) - _VAGUE

    def fits(item: Reminder | Standing) -> bool:
        text = item.text if isinstance(item, Reminder) else f"{item.timing} {item.text}"
        return all(word in text.casefold().replace("-", "") for word in words)

    return list(filter(fits, waiting)) if words else []


def number_of(item: Reminder | Standing) -> int:
    return item.id if isinstance(item, Reminder) else item.number


def _subject(ctx: Context, item: Reminder | Standing, length: int) -> str:
    if isinstance(item, Reminder):
        return item.subject(ctx.language, length)
    return clip(" ".join(item.text.split()), length)


def lines(ctx: Context, waiting: list[Reminder | Standing]) -> str:
    listed = []
    for item in waiting[:MAX_LISTED]:
        sender = item.sender
        whose = "" if sender.address == ctx.sender.address else f"{_name(sender)} · "
        if isinstance(item, Reminder) and item.recipient:
            whose = f"{_name(sender)} → {_name(item.recipient)} · "
        timing = describe(item.schedule, ctx.zone, ctx.language) if isinstance(item, Reminder) else item.timing
        length = 80 if isinstance(item, Reminder) else 200
        listed.append(f"#{number_of(item)} {whose}{timing} · {_subject(ctx, item, length)}")
    if len(waiting) > MAX_LISTED:
        listed.append(ctx.say(MORE, count=len(waiting) - MAX_LISTED))
    return "\n".join(listed)


def numbered(tx: Tx, ctx: Context, number: int) -> Reminder | Standing | None:
    reminder = store.get(tx, ctx.conversation.id, min(max(number, 0), 2**62))
    return reminder or next((item for _, item in _standing(tx, ctx) if item.number == number), None)


async def find_any(ctx: Context, number: int) -> Reminder | Standing:
    """Whatever has that number. Raises `Refused` unless the sender may change it."""
    if not (item := await ctx.host.store.read(numbered, ctx, number)):
        raise Refused(ctx.say(NO_SUCH, id=number))
    if not _is_theirs(ctx, item) and not await ctx.host.is_admin(ctx):
        raise Refused(ctx.say(NOT_YOURS))
    return item


async def find(ctx: Context, number: int) -> Reminder:
    if not isinstance(item := await find_any(ctx, number), Reminder):
        raise Refused(ctx.say(ONLY_CANCEL, id=number))
    return item


async def cancel(ctx: Context, number: int) -> str:
    item = await find_any(ctx, number)
    await ctx.host.store.write(_cancel, ctx, number)
    return ctx.say(CANCELLED if isinstance(item, Reminder) else ENDED, id=number, subject=_subject(ctx, item, 200))


def _cancel(tx: Tx, ctx: Context, number: int) -> None:
    store.remove(tx, ctx.conversation.id, number)
    for feature, item in _standing(tx, ctx):
        if item.number == number:
            feature.cancel_standing(tx, ctx.conversation.id, number)
