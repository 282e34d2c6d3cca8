"""The console's list of reminders, and its button that cancels one."""

from fastapi import APIRouter

from bot import Json, Tx
from bot.features.reminders import actions, store
from bot.features.reminders.schedules import describe
from bot.kit.web import CONSOLE, HERE, INTERNAL, Here, TheApi

router = APIRouter()

MAX_LISTED = 200


@router.get(f"{CONSOLE}/reminders", tags=INTERNAL)
async def waiting_reminders(api: TheApi) -> Json:
    def read(tx: Tx) -> list[Json]:
        listed = []
        for each in store.upcoming(tx, MAX_LISTED):
            address = tx.conversation(each.conversation_id).address
            zone = store.zone(tx, each)
            timing = [describe(each.schedule, zone, "en"), describe(each.schedule, zone, "zh")]
            where = {"id": each.id, "conversation_id": each.conversation_id, "address": address}
            listed.append(where | {"text": each.text, "run_agent": each.run_agent, "timing": timing})
        return listed

    return {"reminders": await api.host.store.read(read)}


@router.post(CONSOLE + HERE + "/reminders/{reminder_id}/cancel", tags=INTERNAL)
async def cancel_reminder(ctx: Here, reminder_id: int) -> dict[str, str]:
    return {"message": await actions.cancel(ctx, reminder_id)}
