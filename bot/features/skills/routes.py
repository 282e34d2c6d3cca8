"""HTTP routes that list and switch skills, for the console and for the chat API."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from bot import Json, Refused, Words
from bot.features.skills.choices import Choice
from bot.features.skills.feature import Skills
from bot.kit.boards import Names
from bot.kit.web import CONSOLE, HERE, INTERNAL, MAIN, ApiError, Body, Here, InSession, SessionId, Switchable, TheApi

router = APIRouter()

Name = Annotated[str, Field(min_length=1, max_length=200)]
CHANGED = Words(
    "Somebody has switched that skill since it was shown, so nothing was done. Look at it again.",
    "这个技能在显示之后已被别人更改，因此没有执行操作。请重新查看。",
)


class Switch(Body):
    name: str = Field(max_length=200)
    choice: Choice
    was: Choice = Field(description="What the console showed. The skill is switched only if that still holds")


@router.get(f"{CONSOLE}{HERE}/skills", tags=INTERNAL)
async def skills(api: TheApi, ctx: Here) -> Json:
    available = await api.host.feature(Skills).shelf(ctx)
    listed, unusable = sorted(available.skills.items()), sorted(available.unusable.items())
    return {
        "skills": [{"name": n, "description": s.description, "choice": available.choices[n]} for n, s in listed],
        "unusable": [{"name": name, "why": needs.explain(ctx.language)} for name, needs in unusable],
        "group": await ctx.host.store.read(lambda tx: Names(tx).group(ctx.conversation)),
    }


@router.post(f"{CONSOLE}{HERE}/skills", tags=INTERNAL)
async def switch_skill(api: TheApi, ctx: Here, switch: Switch) -> Switch:
    skills = api.host.feature(Skills)
    if (await skills.shelf(ctx)).choices.get(switch.name, switch.was) not in (switch.was, switch.choice):
        raise Refused(ctx.say(CHANGED))
    if switch.choice == "pinned":
        await skills.pin(ctx, switch.name)
    else:
        await skills.enable(ctx, switch.name, switch.choice == "on")
    return switch


class SkillSwitch(InSession):
    name: Name
    activate: bool


@router.get("/agent/skills", tags=["settings"])
async def list_skills(api: TheApi, session: SessionId = MAIN) -> dict[str, list[Switchable]]:
    available = await api.host.feature(Skills).shelf(await api.context(session))
    return {
        "skills": [
            Switchable(name=name, description=skill.description, enabled=available.choices[name] != "off")
            for name, skill in available.skills.items()
        ]
    }


@router.post("/agent/skills/toggle", tags=["settings"])
async def toggle_skill(api: TheApi, switch: SkillSwitch) -> Switchable:
    skills, ctx = api.host.feature(Skills), await api.context(switch.session)
    try:
        skill = skills.find(ctx, switch.name)
    except Refused as why:
        raise ApiError(404, "not_found", str(why)) from None
    await skills.enable(ctx, skill.name, switch.activate)
    return Switchable(name=skill.name, description=skill.description, enabled=switch.activate)
