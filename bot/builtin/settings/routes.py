"""Routes that show and change a session's style of answers."""

from typing import get_args

from fastapi import APIRouter
from pydantic import BaseModel

from bot.core.chat import Style
from bot.kit.web import MAIN, InSession, SessionId, TheApi

router = APIRouter(prefix="/agent", tags=["settings"])


class StyleChoice(InSession):
    style: Style | None


class Styles(BaseModel):
    styles: tuple[Style, ...] = get_args(Style)
    style: Style | None


@router.get("/styles")
async def list_styles(api: TheApi, session: SessionId = MAIN) -> Styles:
    return Styles(style=(await api.context(session)).conversation.settings.style)


@router.post("/styles")
async def set_style(api: TheApi, choice: StyleChoice) -> Styles:
    """null returns to the default."""
    conversation = (await api.context(choice.session)).conversation
    await api.host.store.write(lambda tx: tx.change_settings(conversation.id, style=choice.style))
    return Styles(style=choice.style)
