"""What an owner can switch: tools for the whole bot, and a session's skills, memories and style."""

from typing import Annotated, get_args

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field

from adapters.web.api import MAIN, Body, InSession, SessionId, TheApi
from adapters.web.errors import ApiError
from bot.core.chat import Style
from bot.core.errors import Refused
from bot.core.model import Json
from bot.core.secrets import redact
from bot.core.storage import Db
from bot.features.operations import Operations
from bot.features.profile import entries
from bot.features.skills.feature import Skills
from bot.store import conversations, events, profiles

router = APIRouter(prefix="/agent", tags=["settings"])

Name = Annotated[str, Field(min_length=1, max_length=200)]


class ToolSwitch(Body):
    name: Name
    enable: bool


class SkillSwitch(InSession):
    name: Name
    activate: bool


class NewMemory(InSession):
    text: str = Field(min_length=1, max_length=entries.LONGEST_TEXT)
    name: Name | None = None
    priority: profiles.Priority = "key_fact"


class StyleChoice(InSession):
    style: Style | None


class Switchable(BaseModel):
    name: str
    description: str
    enabled: bool


class Styles(BaseModel):
    styles: tuple[Style, ...] = get_args(Style)
    style: Style | None


@router.get("/tools")
async def list_tools(api: TheApi) -> dict[str, list[Switchable]]:
    """Those that an owner is offered, and those that are switched off."""
    ctx, off = await api.context(MAIN), api.host.disabled_tools
    known = {tool.name: tool.spec.description for feature in api.host.features for tool in feature.offer(ctx)}
    names = sorted({*api.host.tools(ctx), *off})
    return {
        "tools": [Switchable(name=name, description=known.get(name, ""), enabled=name not in off) for name in names]
    }


@router.post("/tools/toggle")
async def toggle_tool(api: TheApi, switch: ToolSwitch) -> Switchable:
    """For every conversation, from its next turn on."""
    for tool in (await list_tools(api))["tools"]:
        if tool.name == switch.name:
            await api.feature(Operations).switch_tool(api.host, switch.name, switch.enable)
            return tool.model_copy(update={"enabled": switch.enable})
    raise ApiError(404, "not_found", f"There is no tool named {switch.name}. GET /agent/tools lists them.")


@router.get("/skills")
async def list_skills(api: TheApi, session: SessionId = MAIN) -> dict[str, list[Switchable]]:
    shelf = await api.feature(Skills).shelf(await api.context(session))
    return {
        "skills": [
            Switchable(name=name, description=skill.description, enabled=shelf.choices[name] != "off")
            for name, skill in shelf.skills.items()
        ]
    }


@router.post("/skills/toggle")
async def toggle_skill(api: TheApi, switch: SkillSwitch) -> Switchable:
    skills, ctx = api.feature(Skills), await api.context(switch.session)
    try:
        skill = skills.find(ctx, switch.name)
    except Refused as why:
        raise ApiError(404, "not_found", str(why)) from None
    await skills.enable(ctx, skill.name, switch.activate)
    return Switchable(name=skill.name, description=skill.description, enabled=switch.activate)


@router.get("/memory")
async def list_memories(api: TheApi, session: SessionId = MAIN) -> dict[str, list[Json]]:
    memories = await api.host.store.read(profiles.visible, (await api.context(session)).conversation)
    return {"memories": [_shown(memory) for memory in memories]}


@router.post("/memory", status_code=201)
async def add_memory(api: TheApi, new: NewMemory) -> Json:
    """It replaces any of the same name."""
    conversation, text = (await api.context(new.session)).conversation, redact(new.text).strip()
    memory = profiles.Memory(name=entries.name_for(redact(new.name or text)), text=text, priority=new.priority)

    def keep(db: Db) -> None:
        entries.check(memory, [other for other in profiles.visible(db, conversation) if other.name != memory.name])
        profiles.put(db, conversation, memory)

    try:
        await api.host.store.write(keep)
    except entries.NotKept as why:
        raise ApiError(409, "refused", f"The memory was not kept: {why}.") from None
    return _shown(memory)


@router.delete("/memory/{name}", status_code=204)
async def delete_memory(api: TheApi, name: Annotated[str, Path(max_length=200)], session: SessionId = MAIN) -> None:
    conversation = (await api.context(session)).conversation

    def remove(db: Db) -> bool:
        named = [memory for memory in profiles.visible(db, conversation) if memory.name == entries.name_for(name)]
        entries.remove_for_good(db, conversation, named, events.next_key(db))
        return bool(named)

    if not await api.host.store.write(remove):
        raise ApiError(404, "not_found", "No memory has that name. GET /agent/memory lists them.")


@router.get("/styles")
async def list_styles(api: TheApi, session: SessionId = MAIN) -> Styles:
    return Styles(style=(await api.context(session)).conversation.settings.style)


@router.post("/styles")
async def set_style(api: TheApi, choice: StyleChoice) -> Styles:
    """null returns to the default."""
    conversation = (await api.context(choice.session)).conversation
    await api.host.store.write(conversations.change_settings, conversation.id, style=choice.style)
    return Styles(style=choice.style)


@router.get("/config")
async def get_config(api: TheApi) -> Json:
    """A summary. It leaves out whatever could hold a secret, such as URLs and programs' environments."""
    config, models = api.host.config, api.host.models
    return {
        "provider": models.default.provider,
        "model": models.default.model,
        "models": list(models.listed),
        "timezone": str(config.zone),
        "language": config.language or "en",
        "adapters": list(config.adapters),
        "features": [feature.name for feature in api.host.features],
        "max_tokens": config.entry_agent.usual_tokens,
        "max_tool_iterations": config.entry_agent.max_tool_iterations,
        "trajectory_dump": config.trajectory_dump,
    }


def _shown(memory: profiles.Memory) -> Json:
    return memory.model_dump(include={"name", "text", "priority"})
