"""Runs a skill, and reads its files."""

import asyncio
import os
import re
from itertools import islice
from pathlib import Path

from bot import Context, Result, ToolError, ToolReference
from bot.features.skills import allowed_tools
from bot.features.skills.skill import FILE_NAME, BrokenSkill, Skill, read_text
from bot.features.tasks import Tasks
from bot.kit.links import found_in
from bot.kit.text import clip
from bot.kit.tokens import estimate

MOUNT = "/skills"
ROOM_FOR_NOTES = 150
MAX_FILES_LISTED = 30
INTERRUPTED = "The skill was interrupted, so its outcome is unknown. Check what took effect before you run it again."


async def run(ctx: Context, skill: Skill, request: str, offset: int) -> str | Result:
    """Run a skill: in a child agent if it asks for one, or else by giving the model its instructions."""
    base = await base_dir(ctx, skill)
    allowed = tuple(fill(entry, base) for entry in skill.allowed_tools)
    text = fill(skill.body, base).replace("$ARGUMENTS", request or "(see the request)")
    if skill.folder:
        names = clip(", ".join(await asyncio.to_thread(_file_names, skill.folder)), 1000)
        text += "\n\n" + ctx.host.prompts.get("skill-files.md", name=skill.name, folder=base, files=names)
    if skill.isolated:
        return await _run_child(ctx, skill, allowed, text, request or ctx.inputs[-1].text)
    if allowed:
        await allowed_tools.impose(ctx, skill.name, allowed, ctx.depth)
    mentioned = {*re.findall(r"[\w-]+", " ".join([skill.body, *allowed]))}
    tools = tuple(sorted(mentioned & {*ctx.host.tools(ctx)}))
    return Result(page(ctx, text, offset), pinned=True, tools=tools, addresses=found_in(skill.body))


async def _run_child(ctx: Context, skill: Skill, allowed: tuple[str, ...], text: str, request: str) -> str:
    names = [name for name in ctx.host.tools(ctx) if allowed_tools.offers(allowed, name)]
    agent = ctx.agent.model_copy(update={"tools": tuple(ToolReference(kind="tool", id=name) for name in names)})
    if not ctx.child:  # the conversation's own choice of model holds, not the entry agent's
        agent = agent.model_copy(update={"model": None, "provider": None})
    if estimate(text) > ctx.budget // 2:
        raise ToolError(
            f"The skill {skill.name} fills over half of the context. Its author should move parts to files."
        )
    system = ctx.host.prompts.get("skill-child.md", body=text)
    try:
        if await allowed_tools.impose(ctx, skill.name, allowed, ctx.depth + 1):
            raise ToolError(INTERRUPTED)
        return await ctx.host.run_agent(ctx, agent, request, system)
    finally:
        await allowed_tools.impose(ctx, skill.name, (), ctx.depth + 1)


async def base_dir(ctx: Context, skill: Skill) -> str:
    """Where a command finds the skill's files."""
    sandbox = ctx.host.feature(Tasks).sandbox
    unconfined = skill.folder is not None and await asyncio.to_thread(lambda: sandbox.problem is not None)
    return str(skill.folder) if unconfined else f"{MOUNT}/{skill.name}"


def fill(text: str, base: str) -> str:
    return text.replace("{baseDir}", base).replace("${CLAUDE_SKILL_DIR}", base)


def page(ctx: Context, text: str, offset: int) -> str:
    """The part of the text from `offset` that fits in one result."""
    if not 0 <= offset <= len(text):
        raise ToolError(f"offset must be between 0 and {len(text)}.")
    end = offset + ctx.max_result - ROOM_FOR_NOTES
    rest = f"\n[{len(text) - end} more characters: call again with offset={end}]" if end < len(text) else ""
    return text[offset:end] + rest


def read_file(skill: Skill, path: str) -> str:
    file = skill.file if path == FILE_NAME else _inside(skill, path)
    try:
        return read_text(file)
    except BrokenSkill as why:
        raise ToolError(f"{path}: {why}") from None


def _inside(skill: Skill, path: str) -> Path:
    if skill.folder and "\0" not in path:
        folder = skill.folder.resolve()
        file = Path(os.path.realpath(folder / fill(path, ".").removeprefix(f"{MOUNT}/{skill.name}/")))
        is_open = file.is_relative_to(folder) and not any(part[0] == "." for part in file.relative_to(folder).parts)
        if is_open and os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises for an over-long name)
            return file
    names = _file_names(skill.folder) if skill.folder else []
    raise ToolError(f"The skill {skill.name} has no such file. It has: {', '.join([FILE_NAME, *names])}.")


def _file_names(folder: Path) -> list[str]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (str(path) for path in paths if not any(part[0] == "." for part in path.parts))
    return sorted(islice((name for name in shown if name.lower() != FILE_NAME.lower()), MAX_FILES_LISTED))
