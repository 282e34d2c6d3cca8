"""What an owner can switch: tools for the whole bot, and a session's skills, memories and style."""

from typing import Annotated, get_args

from fastapi import APIRouter
from pydantic import BaseModel, Field

from bot import Json, Style
from bot.builtin.operations import Operations
from bot.features.trajectories.config import TrajectoriesConfig
from bot.kit.web import MAIN, ApiError, Body, InSession, SessionId, Switchable, TheApi
from bot.store import conversations

agent = APIRouter(prefix="/agent", tags=["settings"])

Name = Annotated[str, Field(min_length=1, max_length=200)]


class ToolSwitch(Body):
    name: Name
    enable: bool


class StyleChoice(InSession):
    style: Style | None


class Styles(BaseModel):
    styles: tuple[Style, ...] = get_args(Style)
    style: Style | None


@agent.get("/tools")
async def list_tools(api: TheApi) -> dict[str, list[Switchable]]:
    """Those that an owner is offered, and those that are switched off."""
    ctx, off = await api.context(MAIN), api.host.disabled_tools
    known = {tool.name: tool.spec.description for feature in api.host.features for tool in feature.offer(ctx)}
    names = sorted({*api.host.tools(ctx), *off})
    return {
        "tools": [Switchable(name=name, description=known.get(name, ""), enabled=name not in off) for name in names]
    }


@agent.post("/tools/toggle")
async def toggle_tool(api: TheApi, switch: ToolSwitch) -> Switchable:
    """For every conversation, from its next turn on."""
    for tool in (await list_tools(api))["tools"]:
        if tool.name == switch.name:
            await api.host.feature(Operations).switch_tool(api.host, switch.name, switch.enable)
            return tool.model_copy(update={"enabled": switch.enable})
    raise ApiError(404, "not_found", f"There is no tool named {switch.name}. GET /agent/tools lists them.")


@agent.get("/styles")
async def list_styles(api: TheApi, session: SessionId = MAIN) -> Styles:
    return Styles(style=(await api.context(session)).conversation.settings.style)


@agent.post("/styles")
async def set_style(api: TheApi, choice: StyleChoice) -> Styles:
    """null returns to the default."""
    conversation = (await api.context(choice.session)).conversation
    await api.host.store.write(conversations.change_settings, conversation.id, style=choice.style)
    return Styles(style=choice.style)


@agent.get("/config")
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
        "trajectory_dump": TrajectoriesConfig.of(config).trajectory_dump,
    }
