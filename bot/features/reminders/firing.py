"""Sends what is due. A reminder advances in the same transaction that queues it, so it fires exactly once."""

from zoneinfo import ZoneInfo

from bot.core.chat import Button, Conversation, Input, Outgoing
from bot.core.host import Host
from bot.core.links import found_in
from bot.core.storage import Db
from bot.core.words import Words
from bot.features.reminders import wording
from bot.features.reminders.repeats import following
from bot.runtime.access import Access
from bot.store import blocked, conversations, inbox, outbox, people, reminders
from bot.store.reminders import Reminder

SOURCE = "reminder"
BATCH = 250  # people's messages are committed between batches
LATE_MS = 60_000
DAY_MS = 86_400_000
KEPT_MS = 7 * DAY_MS

LATE = Words("(Late: this was due {time}.)", "（迟到的提醒，原定 {time}。）")
RESUMED = Words(
    "Scheduled prompts were paused while I could not write here. They are running again; /reminders lists them.",
    "我无法在这里发消息的期间，定时任务已暂停。现在已恢复，可用 /reminders 查看。",
)
SNOOZE = Words("Snooze 10 min", "推迟 10 分钟")
DONE = Words("Done", "完成")


class Firing:
    def __init__(self, host: Host) -> None:
        self._prompts, self._default_zone = host.prompts, host.config.zone
        self._access = Access(host.config.access)

    def fire_due(self, db: Db) -> int | None:
        """Returns the next due time, which has passed if there is more to fire."""
        now = db.clock.now_ms()
        # These last fired while the clock was far ahead, and would stay silent until it got there again.
        for reminder in reminders.repeating_fired_after(db, now + DAY_MS):
            reminders.advance(db, reminder, following(reminder.schedule, now, self._zone(db, reminder)))
        for conversation_id in reminders.resume_unblocked(db):
            language = conversations.get(db, conversation_id).settings.language
            outbox.add(db, conversation_id, Outgoing(text=RESUMED(language)))
        for reminder in reminders.due_by(db, now, BATCH):
            if reminder.run_agent and blocked.has(db, reminder.conversation_id):
                reminders.pause(db, reminder)
            else:
                self._fire(db, reminder, now)
        reminders.forget_over(db, before=now - KEPT_MS)
        return reminders.next_due(db)

    def _zone(self, db: Db, reminder: Reminder) -> ZoneInfo:
        return people.zone(db, reminder.sender.address, self._default_zone)

    def _fire(self, db: Db, reminder: Reminder, now: int) -> None:
        conversation, zone = conversations.get(db, reminder.conversation_id), self._zone(db, reminder)
        reminders.advance(db, reminder, following(reminder.schedule, now, zone))
        if self._access.role(db, reminder.sender, conversation.group) is None:
            return
        language, due = conversation.settings.language, reminder.schedule.due
        late = LATE(language, time=wording.moment(due, zone, language)) if now - due > LATE_MS else ""
        if not reminder.run_agent:
            reminders.post(db, reminder, _message(reminder, conversation, late))
        elif reminders.awaits_turn(db, reminder):
            return  # turns must not pile up while a provider is down
        prompt = "remind-run.md" if reminder.run_agent else "remind-sent.md"
        text = self._prompts.get(prompt, id=reminder.id, text=reminder.text, person=_name(reminder))
        news = Input(
            text=f"{text}\n{late}".strip(),
            time=now,
            source=SOURCE,
            sender=reminder.sender,
            role=reminder.role,
            answer="send" if reminder.run_agent else "none",
            addresses=found_in(reminder.text) if reminder.run_agent else (),
            scheduled=f"#{reminder.id} “{wording.excerpt(reminder, 80)}”" if reminder.run_agent else None,
            metadata={"reminder": reminder.id},
            origin=reminder.origin,
        )
        inbox.add(db, conversation.id, news)


def _name(reminder: Reminder) -> str:
    return reminder.sender.name or reminder.sender.address


def _message(reminder: Reminder, conversation: Conversation, late: str) -> Outgoing:
    language = conversation.settings.language
    whose = f"{_name(reminder)}: " if conversation.group else ""
    buttons = (
        Button(label=SNOOZE(language), command=f"/reminders snooze {reminder.id}"),
        Button(label=DONE(language), command=f"/reminders done {reminder.id}"),
    )
    return Outgoing(
        text=f"⏰ {whose}{reminder.text}\n{late}".strip(), buttons=(buttons,), late=bool(late), origin=reminder.origin
    )
