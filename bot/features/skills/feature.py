"""Joins skills to the bot: the prompt's index, the tools, the sandbox and the watch on the folders."""

import asyncio
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from bot import (
    Config,
    Context,
    Conversation,
    Erasure,
    ExportFile,
    Feature,
    Finding,
    Hook,
    Host,
    Refused,
    Result,
    Role,
    Tool,
    ToolError,
    Tx,
    Words,
    tool,
)
from bot.features.skills import allowed_tools, commands, drafts, finding, running
from bot.features.skills.choices import (
    CHANGED,
    PINNED_SHARE,
    AvailableSkills,
    Choice,
    Choices,
    Chosen,
    available_skills,
)
from bot.features.skills.config import NAME, SkillsPolicy
from bot.features.skills.library import Library
from bot.features.skills.skill import Skill, slug
from bot.features.tasks import Tasks
from bot.kit.background import every
from bot.kit.text import clip, nearest

if TYPE_CHECKING:
    from fastapi import APIRouter

SCAN_SECONDS = 1.5
MAX_PROBLEMS_SHOWN = 8
MAX_FOUND = 10
MAX_SUGGESTED = 3
NONE_FOUND = "None found. Try other words, in English and in Chinese, or give no query to list them all."
UNUSABLE = Words("{name} cannot run here: it {needs}.", "{name} 无法在这里运行：{needs}。")
UNKNOWN = Words("There is no skill named {name}. /skills lists them.", "没有名为 {name} 的技能。/skills 可以查看列表。")
MISSPELT = Words("There is no skill named {name}. Did you mean {guess}?", "没有名为 {name} 的技能。你是指 {guess} 吗？")
SWITCHED_OFF = Words("The owner has switched {name} off for every chat.", "主人已在所有会话中停用 {name}。")
UNSUITED = Words("{name} is not for your role or this kind of chat.", "{name} 不适用于你的角色或这类会话。")
NOT_PINNABLE = Words(
    "{name} cannot be pinned: it runs as a sub-agent, or the pinned skills would fill over a fifth of the context.",
    "{name} 无法固定：它以子代理方式运行，或固定的技能会超过上下文的五分之一。",
)
PROBLEM = Words("⚠️ Skill {problem}", "⚠️ 技能 {problem}")
MORE_PROBLEMS = Words("⚠️ {count} more: run cardloop skills check.", "⚠️ 还有 {count} 项：请运行 cardloop skills check。")
DRAFTS_ERASED = Words("Drafts of skills that went with it: {count}.", "一并删除的技能草稿：{count} 份。")
DRAFTS = Words(
    "Skill drafts waiting: {count}. /skills drafts shows one.", "待处理的技能草稿：{count} 份。/skills drafts 查看。"
)


class Skills(Feature):
    """Lists skills in the prompt and runs them. Other features may call `shelf`, `enable` and `pin`."""

    config_sections = (SkillsPolicy,)
    requires = (Tasks,)

    def __init__(self, config: Config) -> None:
        self.library = Library(config)
        self.drafts = drafts.Drafts(self.library)
        self._choices: Choices
        self._run = tool(self.run_skill, level="always", resumable=True, on_demand=True)
        self._list = tool(self.list_skills, read_only=True)
        self._draft = tool(self.drafts.draft_skill, level="always", on_demand=True)
        tools, hook = [self._run, self._list, self._draft], Hook("pre_tool_use", allowed_tools.enforce)
        super().__init__(NAME, tools=tools, commands=commands.create(self), hooks=[hook])

    async def start(self, host: Host) -> None:
        self._choices = Choices(host.store)
        host.feature(Tasks).sandbox.role_mounts.append(partial(self._mounts, host.config))
        await self.rescan()

    async def serve(self, host: Host) -> None:
        await every(host.clock, SCAN_SECONDS, self.rescan)

    async def rescan(self) -> None:
        await asyncio.to_thread(self.library.scan)

    async def shelf(self, ctx: Context) -> AvailableSkills:
        """The skills that this caller can use here, and whether each is on, off or pinned."""
        return self._available(ctx, await self._choices.of(ctx.conversation), await self._installed(ctx.conversation))

    async def enable(self, ctx: Context, name: str, enabled: bool = True) -> None:
        """Switch a skill on or off here. Like `pin`, it raises `Refused` to all but admins, and for an unknown name."""
        skill = self.find(ctx, name)
        self.require_usable(ctx, await self.shelf(ctx), skill)
        await self._choose(ctx, skill, "on" if enabled else "off")

    async def pin(self, ctx: Context, name: str, pinned: bool = True) -> None:
        """Put the skill's body in the prompt of every turn, which also enables it."""
        skill, available = self.find(ctx, name), await self.shelf(ctx)
        self.require_usable(ctx, available, skill)
        bodies = [skill.body, *(other.body for other in available.pinned if other.name != skill.name)]
        if pinned and (skill.isolated or finding.count_fitting(bodies, ctx.budget * PINNED_SHARE) < len(bodies)):
            raise Refused(ctx.say(NOT_PINNABLE, name=skill.name))
        unpinned: Choice = "off" if available.choices.get(skill.name) == "off" else "on"
        await self._choose(ctx, skill, "pinned" if pinned else unpinned)

    def find(self, ctx: Context, name: str) -> Skill:
        """The skill that the caller means by this name. Raises `Refused`, saying why, if they may use none."""
        catalogue, name = self.library.catalogue, slug(name)
        usable = (available := self._available(ctx, None, catalogue.missing_programs)).skills
        if (name in usable or name in available.unusable) and name in catalogue.skills:
            return catalogue.skills[name]
        if name in catalogue.skills:
            raise Refused(ctx.say(SWITCHED_OFF if name in catalogue.disabled else UNSUITED, name=name))
        guess = nearest(name, list(usable))
        raise Refused(ctx.say(MISSPELT if guess else UNKNOWN, name=name, guess=guess))

    def require_usable(self, ctx: Context, available: AvailableSkills, skill: Skill) -> None:
        """Raise `Refused`, saying what is missing, if the skill cannot run here."""
        if needs := available.unusable.get(skill.name):
            raise Refused(ctx.say(UNUSABLE, name=skill.name, needs=needs.explain(ctx.conversation.settings.language)))

    def offer(self, ctx: Context) -> Sequence[Tool]:
        everything = self._available(ctx, None, self.library.catalogue.missing_programs)
        may_draft = (ctx.role is Role.OWNER or _is_idle_turn(ctx)) and SkillsPolicy.of(ctx.agent).mode != "none"
        wanted = ((self._run, everything.skills), (self._list, everything.unlisted), (self._draft, may_draft))
        return [each for each, needed in wanted if needed]

    async def needed_tools(self, ctx: Context) -> Collection[str]:
        is_any_on = any(choice != "off" for choice in (await self.shelf(ctx)).choices.values())
        return [each.name for each, needed in ((self._run, is_any_on), (self._draft, _is_idle_turn(ctx))) if needed]

    async def prompt(self, ctx: Context) -> str:
        available, prompts, sections = await self.shelf(ctx), ctx.host.prompts, []
        if ctx.agent.lists(self._run.name):
            if available.index or available.unlisted:
                sections.append(f"{prompts.get('skills.md')}\n{available.index}")
            if available.switched_off:
                who = "an admin" if ctx.conversation.group else "they"
                sections.append(prompts.get("skills-off.md", who=who, skills=available.switched_off))
            if available.abridged:
                sections.append(prompts.get("skills-more.md", count=len(available.findable)))
        for skill in available.pinned:
            body = running.fill(skill.body, await running.base_dir(ctx, skill))
            sections.append(prompts.get("skill-pinned.md", name=skill.name, body=body))
        return "\n".join(sections)

    async def note(self, ctx: Context) -> str:
        """Name the skills that fit the request, if the index had no room to describe them."""
        if not (ctx.agent.lists(self._run.name) and (available := await self.shelf(ctx)).abridged):
            return ""
        request = " ".join(item.text for item in ctx.inputs if item.sender.address)
        best = finding.suggest(available.findable, request)[:MAX_SUGGESTED]
        lines = "\n".join(available.line(skill) for skill in best if skill.name in available.abridged)
        return lines and ctx.host.prompts.get("skills-matching.md", skills=lines)

    async def child_prompt(self, ctx: Context) -> str:
        return await self.prompt(ctx) if ctx.agent.lists(self._run.name) else ""

    async def status(self, ctx: Context) -> Sequence[str]:
        problems = (await asyncio.to_thread(self.library.scan)).problems
        lines = [ctx.say(PROBLEM, problem=clip(problem, 300)) for problem in problems[:MAX_PROBLEMS_SHOWN]]
        if len(problems) > MAX_PROBLEMS_SHOWN:
            lines.append(ctx.say(MORE_PROBLEMS, count=len(problems) - MAX_PROBLEMS_SHOWN))
        if waiting := await self.drafts.waiting(ctx):
            lines.append(ctx.say(DRAFTS, count=len(waiting)))
        return lines

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        if not whole:
            return ()
        waiting = await ctx.host.store.read(drafts.of_conversation, ctx.conversation.id)
        files = [ExportFile(f"drafts/{draft.name}.md", draft.text) for draft in waiting]
        if chosen := dict(sorted(await self._choices.of(ctx.conversation))):
            files.append(ExportFile("choices.json", json.dumps(chosen, ensure_ascii=False, indent=1)))
        return files

    def erase_rows(self, tx: Tx, erasure: Erasure) -> str | None:
        count = 0 if erasure.expired else drafts.erase(tx, erasure)
        if erasure.everything:
            tx.announce(CHANGED, erasure.conversation.id)
        return DRAFTS_ERASED(erasure.conversation.settings.language, count=count) if count else None

    async def run_skill(
        self,
        ctx: Context,
        name: Annotated[str, "One from the list of skills"],
        request: Annotated[str | None, "What the person wants from it"] = None,
        file: Annotated[str | None, "Only read this file of the skill's"] = None,
        offset: Annotated[int, "Where to read on in a long text"] = 0,
    ) -> str | Result:
        """Use one of the listed skills."""
        available = await self.shelf(ctx)
        if needs := available.unusable.get(slug(name)):
            raise ToolError(UNUSABLE("en", name=slug(name), needs=needs.explain()))
        if not (skill := available.skills.get(slug(name))):
            usable = [each for each in available.enabled if each.model_invocable]
            alike_first = dict.fromkeys(each.name for each in (*finding.search(usable, name), *usable))
            names = clip(", ".join(alike_first), 600) or "none"
            raise ToolError(f"No skill named {clip(name, 64)} can be used here. Those that can: {names}.")
        if available.choices[skill.name] == "off":
            who = "an admin" if ctx.conversation.group else "they"
            raise ToolError(
                f"{skill.name} is off here. Tell the person that {who} can send /skills enable {skill.name}"
            )
        if file:
            return running.page(ctx, await asyncio.to_thread(running.read_file, skill, file), offset)
        if not (skill.model_invocable or any(item.metadata.get("skill") == skill.name for item in ctx.inputs)):
            raise ToolError(f"Only a person can start this skill, with /skill {skill.name}.")
        return await running.run(ctx, skill, request or "", offset)

    async def list_skills(
        self,
        ctx: Context,
        query: Annotated[str, "What is to be done, in a few words. Most skills are in English"] = "",
        offset: Annotated[int, "Where to read on in a long list"] = 0,
    ) -> str:
        """Search all the skills, best match first."""
        found = (available := await self.shelf(ctx)).findable
        if query.strip():
            found = finding.search(found, query)[:MAX_FOUND]
        return running.page(ctx, "\n".join(map(available.line, found)), offset) or NONE_FOUND

    def routes(self) -> "APIRouter":
        from bot.features.skills.routes import router

        return router

    def check(self, config: Config) -> Iterable[Finding]:
        catalogue = self.library.scan()
        yield from (Finding("skills", "FAIL", problem) for problem in catalogue.problems)
        for name, needs in catalogue.unmet.items():
            if name not in catalogue.disabled:
                yield Finding("skills", "warn", UNUSABLE("en", name=name, needs=needs.explain()))
        yield Finding("skills", "ok", f"{len(catalogue.skills) - len(catalogue.unmet)} ready.")

    def _available(self, ctx: Context, chosen: Chosen | None, installed: frozenset[str]) -> AvailableSkills:
        policy, in_group = SkillsPolicy.of(ctx.agent), ctx.conversation.group is not None
        return available_skills(self.library.catalogue, policy, ctx.role, in_group, ctx.budget, chosen, installed)

    async def _installed(self, conversation: Conversation) -> frozenset[str]:
        """The programs that skills lack, but that this conversation has installed for itself."""
        if not (missing := self.library.catalogue.missing_programs):
            return missing
        return await asyncio.to_thread(self.library.surroundings.installed_in, conversation, missing)

    async def _choose(self, ctx: Context, skill: Skill, choice: Choice) -> None:
        await ctx.require_admin()
        await self._choices.set(ctx.conversation, skill.name, choice)

    async def _mounts(self, config: Config, conversation: Conversation, role: Role) -> Mapping[str, Path]:
        chosen, agent = await self._choices.of(conversation), config.entry_agent
        policy, in_group = SkillsPolicy.of(agent), conversation.group is not None
        catalogue, installed = self.library.catalogue, await self._installed(conversation)
        available = available_skills(catalogue, policy, role, in_group, agent.usual_tokens, chosen, installed)
        return {f"{running.MOUNT}/{skill.name}": skill.folder for skill in available.enabled if skill.folder}


def _is_idle_turn(ctx: Context) -> bool:
    """Whether the bot began this turn by itself while the chat was quiet, as it does to reflect."""
    return bool(ctx.inputs) and ctx.inputs[0].idle_only
