"""The console's list of watches, and its button that cancels one."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Path

from bot import Json, Tx, Words
from bot.features.watches import checking, intervals, store
from bot.kit.boards import Listing, Names
from bot.kit.secrets import redact
from bot.kit.web import CONSOLE, HERE, INTERNAL, ApiError, Here, TheApi

router = APIRouter(prefix=CONSOLE, tags=INTERNAL)

GONE = Words("That watch has already ended.", "这个监视已经结束了。")


@router.get("/watches")
async def watches(api: TheApi, wanted: Listing) -> Json:
    return await api.host.store.read(lambda tx: wanted.among(_listed(tx)))


@router.post(HERE + "/watches/{number}/cancel")
async def cancel_watch(ctx: Here, number: Annotated[int, Path(ge=1, le=2**53)]) -> Json:
    def cancel(tx: Tx) -> None:
        if not (watch := store.get(tx, number)) or watch.conversation_id != ctx.conversation.id:
            raise ApiError(404, "not_found", ctx.say(GONE))
        store.remove(tx, watch)

    await ctx.host.store.write(cancel)
    return {"id": number}


def _listed(tx: Tx) -> Iterator[Json]:
    names, due = Names(tx), {job.id: job.due for job in tx.jobs(store.NAME)}
    for watch in store.everywhere(tx):
        yield names.chat(watch.conversation_id, watch.sender) | {
            "id": watch.id,
            "name": redact(watch.target),
            "text": redact(watch.prompt),
            "every": [intervals.describe(watch.seconds, "en"), intervals.describe(watch.seconds, "zh")],
            "due": due.get(str(watch.id)),
            "failing": store.failures(tx, watch) >= checking.FAILURES_TOLD,
        }
