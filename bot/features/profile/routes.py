"""A profile in the console, and the API's /agent/memory."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import Field

from bot import Json, Tx
from bot.features.profile import entries, store
from bot.kit.secrets import redact
from bot.kit.text import format_key
from bot.kit.web import CONSOLE, HERE, INTERNAL, MAIN, ApiError, Here, InSession, SessionId, TheApi

router = APIRouter()

Name = Annotated[str, Field(min_length=1, max_length=200)]


@router.get(f"{CONSOLE}{HERE}/profile", tags=INTERNAL)
async def profile(ctx: Here) -> Json:
    found = await ctx.host.store.read(store.visible, ctx.conversation)
    return {"entries": [each.model_dump() | {"sources": list(map(format_key, each.sources))} for each in found]}


class NewMemory(InSession):
    text: str = Field(min_length=1, max_length=entries.MAX_TEXT_LENGTH)
    name: Name | None = None
    priority: store.Priority = "key_fact"


@router.get("/agent/memory", tags=["settings"])
async def list_memories(api: TheApi, session: SessionId = MAIN) -> dict[str, list[Json]]:
    memories = await api.host.store.read(store.visible, (await api.context(session)).conversation)
    return {"memories": [_shown(memory) for memory in memories]}


@router.post("/agent/memory", status_code=201, tags=["settings"])
async def add_memory(api: TheApi, new: NewMemory) -> Json:
    """Add a memory. It replaces any of the same name."""
    conversation, text = (await api.context(new.session)).conversation, redact(new.text).strip()
    memory = store.Memory(name=entries.name_for(redact(new.name or text)), text=text, priority=new.priority)

    def keep(tx: Tx) -> None:
        entries.check(memory, [other for other in store.visible(tx, conversation) if other.name != memory.name])
        store.put(tx, conversation, memory)

    try:
        await api.host.store.write(keep)
    except entries.NotKept as why:
        raise ApiError(409, "refused", f"The memory was not kept: {why}.") from None
    return _shown(memory)


@router.delete("/agent/memory/{name}", status_code=204, tags=["settings"])
async def delete_memory(api: TheApi, name: Annotated[str, Path(max_length=200)], session: SessionId = MAIN) -> None:
    conversation = (await api.context(session)).conversation

    def remove(tx: Tx) -> bool:
        named = [memory for memory in store.visible(tx, conversation) if memory.name == entries.name_for(name)]
        entries.remove_for_good(tx, conversation, named)
        return bool(named)

    if not await api.host.store.write(remove):
        raise ApiError(404, "not_found", "No memory has that name. GET /agent/memory lists them.")


def _shown(memory: store.Memory) -> Json:
    return memory.model_dump(include={"name", "text", "priority"})
