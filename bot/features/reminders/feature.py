"""Joins the commands, the tools and the service that fires reminders."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime

from bot.core.chat import Conversation
from bot.core.details import InputDetails
from bot.core.feature import Erasure, ExportFile, Feature, Revocation
from bot.core.host import Context, Host
from bot.core.model import Json
from bot.core.storage import Db
from bot.core.words import Words
from bot.features.reminders import commands, tools, zones
from bot.features.reminders.alarm import Alarm
from bot.features.reminders.firing import SOURCE, Firing
from bot.store import blocked, conversations, people, reminders

ERASED = Words("Reminders that it had set, now cancelled: {count}.", "一并取消的、由它设置的提醒：{count} 条。")
PROMPTS_CANCELLED = Words("Scheduled prompts cancelled: {count}", "已取消的定时任务：{count} 个")


class Reminders(Feature):
    def __init__(self) -> None:
        super().__init__(
            "reminders", tools=[tools.remind, tools.manage], commands=[commands.remind, commands.manage, zones.timezone]
        )
        self._alarm: Alarm

    async def start(self, host: Host) -> None:
        self._alarm = Alarm(host.clock)
        for topic in reminders.CHANGED, blocked.LIFTED:
            host.store.subscribe(topic, lambda _: self._alarm.ring())

    async def serve(self, host: Host) -> None:
        firing = Firing(host)
        try:
            while True:
                await self._alarm.wait(await host.store.persist(firing.fire_due))
        finally:
            self._alarm.close()

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        listed = await ctx.host.store.read(_listed, ctx, None if whole else ctx.sender.address)
        return [ExportFile("reminders.json", json.dumps(listed, ensure_ascii=False, indent=1))] if listed else []

    async def revoke(self, ctx: Context, revoked: Revocation) -> Sequence[str]:
        """Cancel scheduled prompts. A plain reminder does no work, and is silent while its creator is shut out."""
        count = await ctx.host.store.persist(_cancel_prompts, revoked)
        return [ctx.say(PROMPTS_CANCELLED, count=count)] if count else []

    def kept_from(self, db: Db, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return reminders.texts_set_in(db, conversation.id, keys)

    def erase_rows(self, db: Db, erasure: Erasure) -> str | None:
        here = erasure.conversation.id
        if erasure.everything:
            reminders.remove_all(db, here)
        elif erasure.words:
            fired = [event.details for event in erasure.events if event.source == SOURCE]
            delivered = [details.metadata.get("reminder") for details in fired if isinstance(details, InputDetails)]
            count = reminders.remove_traces(db, here, erasure.turns, [id for id in delivered if isinstance(id, int)])
            reminders.cut_from(db, here, erasure.cut)
            return ERASED(erasure.conversation.settings.language, count=count) if count else None
        return None


def _listed(db: Db, ctx: Context, creator: str | None) -> list[Json]:
    listed: list[Json] = []
    for reminder in reminders.waiting(db, ctx.conversation.id, creator):
        schedule, zone = reminder.schedule, people.zone(db, reminder.sender.address, ctx.host.config.zone)
        fields = {
            "text": reminder.text,
            "creator": reminder.sender.address,
            "run_agent": reminder.run_agent,
            "due": datetime.fromtimestamp(schedule.due / 1000, zone).isoformat(timespec="seconds"),
            "zone": str(zone),
            "cron": schedule.cron,
            "every_days": schedule.every_days,
            "every_seconds": schedule.every_seconds,
        }
        listed.append({name: value for name, value in fields.items() if value is not None})
    return listed


def _cancel_prompts(db: Db, revoked: Revocation) -> int:
    covered = [
        reminder
        for reminder in reminders.scheduled_prompts(db)
        if revoked.covers(conversations.get(db, reminder.conversation_id), reminder.sender.address)
    ]
    for reminder in covered:
        reminders.remove(db, reminder.conversation_id, reminder.id)
    return len(covered)
