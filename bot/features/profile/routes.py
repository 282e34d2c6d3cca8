"""A profile in the console, and the API's /agent/memory."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import AfterValidator, Field

from bot import Context, Conversation, Json, Tx, Words
from bot.features.profile import entries, store
from bot.kit.boards import Names
from bot.kit.secrets import redact
from bot.kit.text import format_key, well_formed
from bot.kit.web import CONSOLE, HERE, INTERNAL, MAIN, ApiError, Body, Here, InSession, SessionId, TheApi, not_blank

router = APIRouter()

Name = Annotated[str, Field(min_length=1, max_length=200)]
CHANGED = Words(
    "That entry has been changed or removed since it was shown, so nothing was done. Look at it again.",
    "这条记录在显示之后已被修改或删除，因此没有执行操作。请重新查看。",
)


class Seen(Body):
    """An entry as the console showed it. It is changed only if it is still the same."""

    name: Name
    was: str


class Correction(Seen):
    text: Annotated[str, Field(max_length=entries.MAX_TEXT_LENGTH), AfterValidator(not_blank)]


@router.get(f"{CONSOLE}{HERE}/profile", tags=INTERNAL)
async def profile(ctx: Here) -> Json:
    def read(tx: Tx) -> Json:
        found, chats = store.visible(tx, ctx.conversation), _chats_of_person(tx, ctx.conversation)
        keys = {key for memory in found for key in memory.sources}
        homes = {key: chat.id for chat in chats for key in tx.history(chat.id).get(keys)}
        listed = [
            memory.model_dump(include={"name", "text", "priority", "speaker"})
            | {"sources": [{"key": format_key(key), "conversation_id": homes.get(key)} for key in memory.sources]}
            for memory in found
        ]
        linked = [Names(tx).chat(chat.id) for chat in chats if chat.id != ctx.conversation.id]
        return {"entries": listed, "linked": linked, "limit": entries.MAX_TEXT_LENGTH}

    return await ctx.host.store.read(read)


@router.post(f"{CONSOLE}{HERE}/profile/correct", tags=INTERNAL)
async def correct_belief(ctx: Here, correction: Correction) -> Json:
    """Give an entry another text. It keeps its sources, so that erasing them still takes it."""

    def correct(tx: Tx) -> store.Memory:
        old, text = _still_there(tx, ctx, correction), redact(well_formed(correction.text)).strip()
        others = [other for other in store.visible(tx, ctx.conversation) if other.name != old.name]
        name = old.name
        if name == entries.name_for(entries.undated(old.text)):  # or the name would go on saying what was wrong
            fitting = entries.name_for(entries.undated(text))
            name = fitting if fitting and all(other.name != fitting for other in others) else name
        new = old.model_copy(update={"name": name, "text": text, "title": "", "description": "", "clause_sources": ()})
        entries.remove_for_good(tx, ctx.conversation, [old])
        store.put(tx, ctx.conversation, new)
        return new

    return _shown(await ctx.host.store.write(correct))


@router.post(f"{CONSOLE}{HERE}/profile/remove", tags=INTERNAL)
async def remove_belief(ctx: Here, seen: Seen) -> Json:
    await ctx.host.store.write(lambda tx: entries.remove_for_good(tx, ctx.conversation, [_still_there(tx, ctx, seen)]))
    return {"name": seen.name}


def _still_there(tx: Tx, ctx: Context, seen: Seen) -> store.Memory:
    for memory in store.visible(tx, ctx.conversation):
        if (memory.name, memory.text) == (seen.name, seen.was):
            return memory
    raise ApiError(409, "refused", ctx.say(CHANGED))


def _chats_of_person(tx: Tx, conversation: Conversation) -> list[Conversation]:
    """The conversations that share this one's profile."""
    if conversation.group:
        return [conversation]
    return list(filter(None, map(tx.find_conversation, tx.person(conversation.address).addresses)))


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
