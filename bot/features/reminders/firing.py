"""Sends what is due. A reminder advances in the same transaction that queues it, so it fires exactly once."""

from bot import Button, Conversation, Host, Input, Job, Outgoing, Tx, Words
from bot.features.reminders import store
from bot.features.reminders.schedules import following
from bot.features.reminders.store import Reminder
from bot.kit.links import found_in
from bot.kit.times import moment

SOURCE = "reminder"
LATE_MS = 60_000
DAY_MS = 86_400_000
KEPT_MS = 7 * DAY_MS

LATE = Words("(Late: this was due {time}.)", "（迟到的提醒，原定 {time}。）")
RESUMED = Words(
    "Scheduled prompts were paused while I could not write here. They are running again; /reminders lists them.",
    "我无法在这里发消息的期间，定时任务已暂停。现在已恢复，可用 /reminders 查看。",
)
FROM = Words("{mention}, from {sender}: ", "{mention}，{sender} 提醒你：")
SNOOZE = Words("Snooze 10 min", "推迟 10 分钟")
DONE = Words("Done", "完成")


def fire(tx: Tx, host: Host, job: Job) -> None:
    """Send the reminder that the job stands for, or give its prompt a turn."""
    if not (reminder := store.get(tx, job.conversation_id, int(job.id))):
        return
    if reminder.run_agent and tx.queues(reminder.conversation_id).is_blocked():
        store.pause(tx, reminder)
        return
    conversation, zone = tx.conversation(reminder.conversation_id), store.zone(tx, reminder)
    store.advance(tx, reminder, following(reminder.schedule, now := tx.clock.now_ms(), zone))
    if tx.role(reminder.sender, conversation) is None:
        return
    language, due = conversation.settings.language, reminder.schedule.due
    late = LATE(language, time=moment(due, zone, language)) if now - due > LATE_MS else ""
    metadata = {"reminder": reminder.id}
    if not reminder.run_agent:
        metadata["outbox_id"] = store.post(tx, reminder, _message(reminder, conversation, late))
    elif store.awaits_turn(tx, reminder):
        return  # turns must not pile up while a provider is down
    prompt = "remind-run.md" if reminder.run_agent else "remind-sent.md"
    text = host.prompts.get(prompt, id=reminder.id, text=reminder.text, person=_name(reminder))
    item = Input(
        text=f"{text}\n{late}".strip(),
        time=now,
        source=SOURCE,
        sender=reminder.sender,
        role=reminder.role,
        answer="send" if reminder.run_agent else "none",
        addresses=found_in(reminder.text) if reminder.run_agent else (),
        scheduled=f"#{reminder.id} “{reminder.excerpt(80)}”" if reminder.run_agent else None,
        metadata=metadata,
        origin=reminder.origin,
    )
    tx.wake(conversation.id, item)


def tidy_up(tx: Tx) -> None:
    """Put right what a wrong clock or a blocked chat has left, and drop the reminders that are long over."""
    now = tx.clock.now_ms()
    # These last fired while the clock was far ahead, and would stay silent until it got there again.
    for reminder in store.repeating_fired_after(tx, now + DAY_MS):
        store.advance(tx, reminder, following(reminder.schedule, now, store.zone(tx, reminder)))
    for conversation_id in store.resume_unblocked(tx):
        tx.send(conversation_id, Outgoing(text=RESUMED(tx.conversation(conversation_id).settings.language)))
    store.delete_finished(tx, before=now - KEPT_MS)


def _name(reminder: Reminder) -> str:
    person = reminder.recipient or reminder.sender
    return person.name or person.address


def _message(reminder: Reminder, conversation: Conversation, late: str) -> Outgoing:
    language = conversation.settings.language
    whose = f"{_name(reminder)}: " if conversation.group else ""
    if recipient := reminder.recipient:
        whose = FROM(language, mention=recipient.mention, sender=reminder.sender.name or reminder.sender.address)
    buttons = (
        Button(label=SNOOZE(language), command=f"/reminders snooze {reminder.id}", emoji="💤"),
        Button(label=DONE(language), command=f"/reminders done {reminder.id}", emoji="✅"),
    )
    return Outgoing(
        text=f"⏰ {whose}{reminder.text}\n{late}".strip(),
        buttons=(buttons,),
        mentions=(recipient,) if recipient else (),
        late=bool(late),
        origin=reminder.origin,
    )
