"""This feature's HTTP routes."""

from fastapi import APIRouter

from bot import Json, Tx
from bot.features.reminders import book, store, wording
from bot.kit.web import CONSOLE, HERE, INTERNAL, Here, TheApi

router = APIRouter()

LISTED = 200


@router.get(f"{CONSOLE}/reminders", tags=INTERNAL)
async def waiting_reminders(api: TheApi) -> Json:
    def read(tx: Tx) -> list[Json]:
        listed = []
        for each in store.upcoming(tx, LISTED):
            address = tx.conversation(each.conversation_id).address
            zone = tx.person(each.sender.address).zone
            timing = [wording.timing(each.schedule, zone, "en"), wording.timing(each.schedule, zone, "zh")]
            where = {"id": each.id, "conversation_id": each.conversation_id, "address": address}
            listed.append(where | {"text": each.text, "run_agent": each.run_agent, "timing": timing})
        return listed

    return {"reminders": await api.host.store.read(read)}


@router.post(CONSOLE + HERE + "/reminders/{reminder_id}/cancel", tags=INTERNAL)
async def cancel_reminder(ctx: Here, reminder_id: int) -> dict[str, str]:
    return {"message": await book.cancel(ctx, reminder_id)}
