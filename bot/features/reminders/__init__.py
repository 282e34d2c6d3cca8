"""Reminders and scheduled prompts, set with /remind or by the model."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from bot import (
    Config,
    Context,
    Conversation,
    Erasure,
    ExportFile,
    Host,
    InputDetails,
    Job,
    Json,
    Revocation,
    Topic,
    Tx,
    Words,
)
from bot.builtin.timezone import FollowsZones, TimeZones, is_zone_chosen
from bot.features.reminders import commands, firing, store, tools
from bot.features.reminders.schedules import cron_on, following
from bot.features.reminders.standing import ListedWithReminders, Standing
from bot.kit.background import Bell
from bot.kit.times import local

if TYPE_CHECKING:
    from fastapi import APIRouter

__all__ = ["ListedWithReminders", "Reminders", "Standing"]

TIDY_SECONDS = 3600

MOVED = Words(
    "Your repeating reminders keep their time of day, now in this zone. The others keep their moment.",
    "按时刻重复的提醒将改按这个时区的同一时刻发出，其他提醒不变。",
)
MOVED_IN_GROUP = Words(
    "Their repeating reminders here keep their time of day, now in this zone.",
    "这些成员在本群按时刻重复的提醒，将改按这个时区的同一时刻发出。",
)
ERASED = Words("Reminders that it had set, now cancelled: {count}.", "一并取消的、由它设置的提醒：{count} 条。")
PROMPTS_CANCELLED = Words("Scheduled prompts cancelled: {count}", "已取消的定时任务：{count} 个")


class Reminders(FollowsZones):
    """Fires each reminder through a scheduled job, and keeps repeating ones in their creator's time zone."""

    migrations = store.MIGRATIONS
    requires = (TimeZones,)

    def __init__(self, config: Config) -> None:
        super().__init__(store.NAME, tools=[tools.remind, tools.manage], commands=[commands.remind, commands.manage])

    async def start(self, host: Host) -> None:
        self._host, self._tidy_now = host, Bell(host.clock)
        for topic in Topic.UNBLOCKED, Topic.CLOCK_SET_BACK:
            host.store.subscribe(topic, lambda _: self._tidy_now.ring())

    async def serve(self, host: Host) -> None:
        while True:
            self._tidy_now.reset()
            await host.store.persist(firing.tidy_up)
            await self._tidy_now.wait(TIDY_SECONDS)

    def run_job(self, tx: Tx, job: Job) -> None:
        firing.fire(tx, self._host, job)

    def zone_changed(self, tx: Tx, address: str, old: ZoneInfo, new: ZoneInfo) -> Words | None:
        """Keep the person's repeating reminders at their time of day."""
        theirs = store.at_time_of_day(tx, address)
        following_them = [each for each in theirs if not is_zone_chosen(tx, tx.conversation(each.conversation_id), "")]
        # In a group with a zone, a change by command is heard of as the group's. A link's comes before it is stored.
        is_stored = str(tx.person(address).zone) == str(new)
        return MOVED if _keep_time_of_day(tx, following_them if is_stored else theirs, old, new) else None

    def group_zone_changed(self, tx: Tx, group: str, old: ZoneInfo, address: str | None = None) -> Words | None:
        moved = False
        for conversation in (each for each in tx.conversations() if each.group == group):
            for reminder in store.waiting(tx, conversation.id, None):
                person = tx.person(reminder.sender.address)
                if reminder.schedule.cron and (address in person.addresses if address else not person.has_chosen_zone):
                    moved |= _keep_time_of_day(tx, [reminder], old, store.zone(tx, reminder))
        return (MOVED if address else MOVED_IN_GROUP) if moved else None

    def counts(self, tx: Tx) -> Mapping[str, int]:
        return {"reminders": store.count_waiting(tx)}

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        listed = await ctx.host.store.read(_exported, ctx, None if whole else ctx.sender.address)
        return [ExportFile("reminders.json", json.dumps(listed, ensure_ascii=False, indent=1))] if listed else []

    async def revoke(self, ctx: Context, revoked: Revocation) -> Sequence[str]:
        """Cancel scheduled prompts. A plain reminder does no work, and is silent while its creator is shut out."""
        count = await ctx.host.store.persist(_cancel_prompts, revoked)
        return [ctx.say(PROMPTS_CANCELLED, count=count)] if count else []

    def kept_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return store.texts_set_in(tx, conversation.id, keys)

    def erase_rows(self, tx: Tx, erasure: Erasure) -> str | None:
        conversation_id = erasure.conversation.id
        if erasure.everything:
            store.remove_all(tx, conversation_id)
        elif erasure.words:
            fired = [event.details for event in erasure.events if event.source == firing.SOURCE]
            delivered = [details.metadata.get("reminder") for details in fired if isinstance(details, InputDetails)]
            delivered_ids = [each for each in delivered if isinstance(each, int)]
            count = store.remove_traces(tx, conversation_id, erasure.turns, delivered_ids)
            store.cut_from(tx, conversation_id, erasure.cut)
            return ERASED(erasure.conversation.settings.language, count=count) if count else None
        return None

    def routes(self) -> "APIRouter":
        from bot.features.reminders.routes import router

        return router


def _keep_time_of_day(tx: Tx, reminders: Sequence[store.Reminder], old: ZoneInfo, new: ZoneInfo) -> bool:
    """Move the reminders to their time of day in the new zone, and say whether there were any."""
    now = tx.clock.now_ms()
    moving = [each for each in reminders if each.schedule.due > now]
    for reminder in moving:
        schedule = reminder.schedule
        if schedule.cron and schedule.every_days:  # it keeps its date, from which the later ones are counted
            due = cron_on(schedule.cron, local(schedule.due, old).date(), new)
        else:
            due = following(schedule, now, new)
        store.move(tx, reminder, due)
    return bool(moving)


def _exported(tx: Tx, ctx: Context, creator: str | None) -> list[Json]:
    listed: list[Json] = []
    for reminder in store.waiting(tx, ctx.conversation.id, creator):
        schedule, zone = reminder.schedule, store.zone(tx, reminder)
        fields = {
            "text": reminder.text,
            "creator": reminder.sender.address,
            "for": reminder.recipient.address if reminder.recipient else None,
            "run_agent": reminder.run_agent,
            "due": local(schedule.due, zone).isoformat(timespec="seconds"),
            "zone": str(zone),
            "cron": schedule.cron,
            "every_days": schedule.every_days,
            "every_seconds": schedule.every_seconds,
        }
        listed.append({name: value for name, value in fields.items() if value is not None})
    return listed


def _cancel_prompts(tx: Tx, revoked: Revocation) -> int:
    covered = [
        reminder
        for reminder in store.scheduled_prompts(tx)
        if revoked.covers(tx.conversation(reminder.conversation_id), reminder.sender.address)
    ]
    for reminder in covered:
        store.remove(tx, reminder.conversation_id, reminder.id)
    return len(covered)
