"""What a skill declares that it needs, and which of that is missing."""

import json
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from bot import Language, Words
from bot.kit.text import clip

MAX_NAMES = 40
_SYSTEMS = {"macos": "darwin", "mac": "darwin", "osx": "darwin", "windows": "win32", "win": "win32"}
_SYSTEM_NAMES = {"darwin": "macOS", "win32": "Windows", "linux": "Linux"}

NEEDS = Words("needs {what}", "需要{what}")
SYSTEM = Words("{names}", " {names}")
PROGRAMS = Words("{names} (install it where commands run)", " {names}（请安装到运行命令的环境中）")
VARIABLES = Words("{names} (set it, and list it in tasks.pass_env)", " {names}（请设置并列入 tasks.pass_env）")
OR, AND, ALSO = Words(" or ", " 或 "), Words(", ", "、"), Words("; ", "；")


@dataclass(frozen=True, slots=True)
class Needs:
    """A skill's requirements, or those of them that are not met. It is false when there are none."""

    systems: tuple[str, ...] = ()
    """Any one will do. They are spelt as `sys.platform` is."""
    programs: tuple[tuple[str, ...], ...] = ()
    """One program of each group."""
    variables: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.systems or self.programs or self.variables)

    def unmet(self, has_program: Callable[[str], bool], has_variable: Callable[[str], bool]) -> "Needs":
        return Needs(
            () if sys.platform.startswith(self.systems) else self.systems,
            tuple(group for group in self.programs if not any(map(has_program, group))),
            tuple(name for name in self.variables if not has_variable(name)),
        )

    def given(self, programs: Collection[str]) -> "Needs":
        """What is still missing where these programs are installed too."""
        return replace(self, programs=tuple(group for group in self.programs if not any(n in programs for n in group)))

    def explain(self, language: Language = "en") -> str:
        parts = (
            (SYSTEM, OR(language).join(_SYSTEM_NAMES.get(system, system) for system in self.systems)),
            (PROGRAMS, AND(language).join(OR(language).join(group) for group in self.programs)),
            (VARIABLES, AND(language).join(self.variables)),
        )
        what = ALSO(language).join(words(language, names=clip(names, 120)) for words, names in parts if names)
        return NEEDS(language, what=what)


def declared(metadata: object) -> Needs:
    """Read the frontmatter's `metadata`. Requirements are directly in it, or under the name of some program."""
    top = _mapping(metadata)
    systems: list[str] = []
    programs: list[tuple[str, ...]] = []
    variables: list[str] = []
    for section in top, *(_mapping(value) for key, value in top.items() if key != "requires"):
        systems += (_SYSTEMS.get(name.lower(), name.lower()) for name in _names(section.get("os")))
        if str(section.get("always")).lower() == "true":  # its author wants it offered on any such system
            continue
        requires = _mapping(section.get("requires"))
        programs += ((name,) for name in _names(requires.get("bins")))
        programs += filter(None, [tuple(_names(requires.get("anybins")))[:MAX_NAMES]])
        variables += _names(requires.get("env"))
    return Needs(
        tuple(dict.fromkeys(systems))[:MAX_NAMES] if {"any", "all", "*"}.isdisjoint(systems) else (),
        tuple(dict.fromkeys(programs))[:MAX_NAMES],
        tuple(dict.fromkeys(variables))[:MAX_NAMES],
    )


def _mapping(value: object) -> dict[str, object]:
    """A mapping, which may be written as a string of JSON, with its keys in one spelling."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {}
    if not isinstance(value, dict):
        return {}
    return {key.lower().replace("_", "").replace("-", ""): item for key, item in value.items()}


def _names(value: object) -> Iterator[str]:
    """The names in a list, in a text with commas, or in entries such as `{name: KEY, required: true}`."""
    if isinstance(value, dict) and "name" not in value:
        value = [{**_mapping(about), "name": name} for name, about in value.items()]
    for item in value if isinstance(value, list) else [value]:
        entry = item if isinstance(item, dict) else {"name": item}
        is_optional = str(entry.get("required")).lower() == "false" or str(entry.get("optional")).lower() == "true"
        if isinstance(text := entry.get("name"), str) and not is_optional:
            names = (name.strip() for name in text.split(","))
            yield from (
                name[:100] for name in names if name.isprintable() and name.lower() not in ("", "null", "none", "~")
            )
