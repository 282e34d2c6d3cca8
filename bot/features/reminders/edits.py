"""Changes a reminder's time or text in place."""

from dataclasses import replace

from bot import Context, Refused, Tx, Words
from bot.features.reminders import actions, store, when
from bot.features.reminders.schedules import describe
from bot.features.reminders.store import Reminder
from bot.features.reminders.when.doubts import Doubt
from bot.kit.times import local

CHANGED = Words("Reminder {id} is now set for {timing}: {subject}", "提醒 {id} 已改为 {timing}：{subject}")
NOT_THEIR_WORDS = Words(
    "Only the person who set that reminder can change its text. You can move it, or cancel it.",
    "只有设置这条提醒的人可以修改内容。你可以改时间，或取消它。",
)


async def made_already(ctx: Context) -> Reminder | None:
    """The reminder that this very call changed before a crash. Its old words may no longer find it."""
    return await ctx.host.store.read(store.changed_by, ctx.conversation.id, ctx.id)


async def edit(ctx: Context, number: int, time: str, text: str, now: int) -> str:
    """Give the reminder a new time, a new text or both, and return the confirmation. It may raise `Doubt`."""
    await actions.find(ctx, number)
    return await ctx.host.store.write(_edit, ctx, number, time.strip(), text.strip(), now)


def _edit(tx: Tx, ctx: Context, number: int, time: str, text: str, now: int) -> str:
    if not (reminder := store.get(tx, ctx.conversation.id, number)):
        raise Refused(ctx.say(actions.NO_SUCH, id=number))
    creators_zone = store.zone(tx, reminder)
    if not store.changed_by(tx, ctx.conversation.id, ctx.id):
        schedule = reminder.schedule
        if time:
            schedule = when.moved(schedule, time, local(now, ctx.zone))
            if schedule.cron:  # it will repeat in its creator's zone, so the first time must be in that zone too
                schedule = when.moved(reminder.schedule, time, local(now, creators_zone))
        reminder = replace(_reworded(ctx, reminder, text), schedule=schedule)
        actions.draft(ctx, reminder.text, schedule, now, reminder.run_agent)
        actions.require_room(tx, reminder)
        store.change(tx, ctx.id, reminder)
    timing = describe(reminder.schedule, creators_zone if reminder.schedule.cron else ctx.zone, ctx.language)
    return ctx.say(CHANGED, id=number, timing=timing, subject=reminder.subject(ctx.language, 200))


def _reworded(ctx: Context, reminder: Reminder, text: str) -> Reminder:
    if not text or text == reminder.text:
        return reminder
    # It speaks in its creator's name, and a prompt runs with their rights.
    if reminder.sender.address != ctx.sender.address:
        raise Doubt(NOT_THEIR_WORDS)
    return replace(reminder, text=text, turn=ctx.turn, role=min(reminder.role, ctx.role))
