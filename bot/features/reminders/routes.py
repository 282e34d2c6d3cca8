"""The console's list of reminders, and its button that cancels one."""

from collections.abc import Iterator

from fastapi import APIRouter

from bot import Json, Tx
from bot.features.reminders import actions, store
from bot.features.reminders.schedules import describe
from bot.kit.boards import Listing, Names
from bot.kit.secrets import redact
from bot.kit.web import CONSOLE, HERE, INTERNAL, Here, TheApi

router = APIRouter(prefix=CONSOLE, tags=INTERNAL)


@router.get("/reminders")
async def waiting_reminders(api: TheApi, wanted: Listing) -> Json:
    """Soonest first, and then those that are paused."""
    return await api.host.store.read(lambda tx: wanted.among(_listed(tx, wanted.rows)))


@router.post(HERE + "/reminders/{reminder_id}/cancel")
async def cancel_reminder(ctx: Here, reminder_id: int) -> dict[str, str]:
    return {"message": await actions.cancel(ctx, reminder_id)}


def _listed(tx: Tx, limit: int) -> Iterator[Json]:
    names = Names(tx)
    for is_paused, find in (False, store.upcoming), (True, store.paused):
        for each in find(tx, limit):
            zone = store.zone(tx, each)
            yield names.chat(each.conversation_id, each.sender) | {
                "id": each.id,
                "text": redact(each.text),
                "name": each.recipient and (each.recipient.name or each.recipient.address),
                "timing": [describe(each.schedule, zone, "en"), describe(each.schedule, zone, "zh")],
                "run_agent": each.run_agent,
                "paused": is_paused,
                "silent": tx.role(each.sender, tx.conversation(each.conversation_id)) is None,
            }
