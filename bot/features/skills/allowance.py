"""What a skill's `allowed_tools` permits. Skills written for other programs use those programs' names."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from bot import ToolUse

_FOREIGN = {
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
_ALWAYS = ("run_skill", "list_skills", "more_tools")
_ENTRY = re.compile(r"""[^\s,;，、()\[\]"']+(?:\s?\((?:[^()]|\([^()]*\))*\)?)?""")
_SHELL_SYNTAX = re.compile(r"[;&|<>`$()\n]")


def split(text: str) -> tuple[str, ...]:
    """`Read, Bash(git add:*) Grep` is three entries."""
    return tuple(entry for entry in _ENTRY.findall(text) if entry != "-")


def warnings(entries: Sequence[str]) -> list[str]:
    unheld = [entry for entry in entries if "(" in entry and not _command_pattern(entry)]
    return [f"{entry} allows nothing, because only a shell command can be limited by a pattern." for entry in unheld]


def offers(entries: Sequence[str], name: str) -> bool:
    """Whether any call of this tool is permitted."""
    return _permits_all(entries, name) or (name == "exec" and any(map(_command_pattern, entries)))


def permits(entries: Sequence[str], use: ToolUse) -> bool:
    if _permits_all(entries, use.name):
        return True
    command = str(use.arguments.get("command", "")).strip()
    # One plain command: `git log; rm x` also starts with git, and a variable can make git run anything.
    if use.name != "exec" or use.arguments.get("env") or _SHELL_SYNTAX.search(command):
        return False
    return any(_matches(command, pattern) for pattern in map(_command_pattern, entries) if pattern)


def _permits_all(entries: Sequence[str], name: str) -> bool:
    if not entries or name in _ALWAYS:
        return True
    wanted = (entry.lower().removesuffix("(*)") for entry in entries)
    return any(fnmatchcase(name.lower(), each) or name in _FOREIGN.get(each, ()) for each in wanted)


def _command_pattern(entry: str) -> str | None:
    match = re.fullmatch(r"(?:bash|exec)\s?\((.+)\)", entry, re.IGNORECASE)
    return match[1].strip() if match else None


def _matches(command: str, pattern: str) -> bool:
    if pattern.endswith((":*", " *")):
        return fnmatchcase(f"{command} ", f"{pattern[:-2]} *")
    return fnmatchcase(command, pattern)
