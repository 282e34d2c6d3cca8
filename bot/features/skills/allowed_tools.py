"""What a skill's `allowed_tools` permits, and the hook that holds a turn to it.

Skills written for other programs use those programs' names for tools.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pydantic import BaseModel, TypeAdapter

from bot import Context, ToolUse, Tx
from bot.features.skills.config import NAME

KEPT_TURNS = 8  # an agent that a turn started may work on while later turns run


_FOREIGN_NAMES = {
    "bash": ("exec", "list_tasks", "cancel_task", "resume_task"),
    "read": ("read_file", "read_head", "read_tail", "file_info"),
    "write": ("write_file",),
    "edit": ("write_file",),
    "multiedit": ("write_file",),
    "glob": ("workspace",),
    "ls": ("workspace",),
    "webfetch": ("web_fetch",),
    "websearch": ("web_search",),
}
# These only show a skill's pages and a tool's schema. Another skill can only narrow further.
_ALWAYS_ALLOWED = ("run_skill", "list_skills", "more_tools")
_ENTRY = re.compile(r"""[^\s,;，、()\[\]"']+(?:\s?\((?:[^()]|\([^()]*\))*\)?)?""")
_SHELL_SYNTAX = re.compile(r"[;&|<>`$()\n]")


def split(text: str) -> tuple[str, ...]:
    """Split the list into its entries: `Read, Bash(git add:*) Grep` has three."""
    return tuple(entry for entry in _ENTRY.findall(text) if entry != "-")


def warnings(entries: Sequence[str]) -> list[str]:
    useless = [entry for entry in entries if "(" in entry and not _command_pattern(entry)]
    return [f"{entry} allows nothing, because only a shell command can be limited by a pattern." for entry in useless]


def offers(entries: Sequence[str], name: str) -> bool:
    """Whether any call of this tool is permitted."""
    return _permits_all(entries, name) or (name == "exec" and any(map(_command_pattern, entries)))


def permits(entries: Sequence[str], use: ToolUse) -> bool:
    """Whether this call is permitted."""
    if _permits_all(entries, use.name):
        return True
    command = str(use.arguments.get("command", "")).strip()
    # One plain command: `git log; rm x` also starts with git, and a variable can make git run anything.
    if use.name != "exec" or use.arguments.get("env") or _SHELL_SYNTAX.search(command):
        return False
    return any(_matches(command, pattern) for pattern in map(_command_pattern, entries) if pattern)


def _permits_all(entries: Sequence[str], name: str) -> bool:
    if not entries or name in _ALWAYS_ALLOWED:
        return True
    wanted = (entry.lower().removesuffix("(*)") for entry in entries)
    return any(fnmatchcase(name.lower(), each) or name in _FOREIGN_NAMES.get(each, ()) for each in wanted)


def _command_pattern(entry: str) -> str | None:
    match = re.fullmatch(r"(?:bash|exec)\s?\((.+)\)", entry, re.IGNORECASE)
    return match[1].strip() if match else None


def _matches(command: str, pattern: str) -> bool:
    if pattern.endswith((":*", " *")):
        return fnmatchcase(f"{command} ", f"{pattern[:-2]} *")
    return fnmatchcase(command, pattern)


class Limit(BaseModel, frozen=True):
    """The tools that one run of a skill allows for the rest of its turn. It is stored, so a crash does not lift it."""

    turn: int
    depth: int
    """It binds the agent at this depth and those that it calls."""
    skill: str
    tools: tuple[str, ...]


_LIMITS = TypeAdapter(dict[str, Limit])


def _read(tx: Tx, conversation_id: int) -> dict[str, Limit]:
    return _LIMITS.validate_python(tx.state(NAME, conversation_id).get("limits") or {})


async def impose(ctx: Context, skill: str, tools: tuple[str, ...], depth: int) -> bool:
    """Set this call's limit, and say whether it had one already."""

    def write(tx: Tx) -> bool:
        before = _read(tx, ctx.conversation.id)
        limits = before | {ctx.id: Limit(turn=ctx.turn or 0, depth=depth, skill=skill, tools=tools)}
        recent = sorted({limit.turn for limit in limits.values()})[-KEPT_TURNS:]
        kept = {call: limit for call, limit in limits.items() if limit.turn in (*recent, ctx.turn)}
        tx.state(NAME, ctx.conversation.id).set("limits", _LIMITS.dump_python(kept, mode="json"))
        return ctx.id in before

    return await ctx.host.store.persist(write)


async def enforce(ctx: Context, use: ToolUse) -> str | None:
    """The hook: why a running skill forbids this call, if one does."""
    for limit in (await ctx.host.store.read(_read, ctx.conversation.id)).values():
        if limit.turn == ctx.turn and limit.depth <= ctx.depth and not permits(limit.tools, use):
            listed = ", ".join(limit.tools)
            hint = " A pattern allows one plain command, without ; | & $ or redirection." if "(" in listed else ""
            return f"for the rest of this turn, the skill {limit.skill} allows only {listed}.{hint}"
    return None
