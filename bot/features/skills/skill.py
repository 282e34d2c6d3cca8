"""A skill, and how one is read from a SKILL.md as people really write it."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import TypeVar

import yaml

from bot import CardloopError, Role
from bot.features.skills import allowed_tools
from bot.features.skills.needs import Needs, declared
from bot.kit.bounded_yaml import PastLimit, load_as_text
from bot.kit.states import normalise
from bot.kit.terms import all_terms
from bot.kit.text import clip

T = TypeVar("T")

FILE_NAME = "SKILL.md"
MAX_BYTES = 1 << 20
MAX_FRONTMATTER = 32_000
MAX_SHOWN_DESCRIPTION = 400

_FENCE = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$", re.MULTILINE)
_KEY = re.compile(r"""^["']?(\w[\w -]{0,40})["']?[ \t]*[:：]""", re.MULTILINE)
_KEYS = (
    "name",
    "description",
    "run_as",
    "allowed_tools",
    "disable_model_invocation",
    "user_invocable",
    "min_role",
    "chats",
)
_SPELLINGS = {key.replace("_", ""): key for key in (*_KEYS, "metadata")}
_NULLS = ("null", "Null", "NULL", "~")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MODES = {"inline": False, "subagent": True, "sub-agent": True}
_ROLES = {"guest": Role.GUEST, "member": Role.MEMBER, "owner": Role.OWNER}
_CHATS = {"all": None, "group": True, "private": False}


class BrokenSkill(CardloopError):
    """A skill cannot be read or installed. The message follows the name of its file."""


@dataclass(frozen=True, slots=True)
class Skill:
    """One skill, as read from its file."""

    name: str
    description: str
    body: str
    isolated: bool
    allowed_tools: tuple[str, ...]
    model_invocable: bool
    user_invocable: bool
    min_role: Role
    in_groups: bool | None
    """True or False if it suits only groups, or only private chats."""
    ids: frozenset[str]
    """What the state file may call it."""
    needs: Needs
    name_terms: frozenset[str]
    terms: frozenset[str]
    """What a search finds it by: the terms of its name and its description."""
    warnings: tuple[str, ...]
    file: Path
    scope: str = "project"
    folder: Path | None = None
    """Set if it has files besides its own."""

    @property
    def line(self) -> str:
        return f"- {self.name}: {clip(self.description, MAX_SHOWN_DESCRIPTION)}"


def slug(name: str) -> str:
    """A skill's name as one word, which can also name a folder."""
    return re.sub(r"[^\w.:+-]+", "-", normalise(name))[:64].strip("-.")


def singular(term: str) -> str:
    """The term without a plural's s, which the stemmer leaves on abbreviations such as PDFs."""
    return term.removesuffix("s") if len(term) > 3 else term


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise BrokenSkill("it is larger than 1 MB. Split it into smaller files.")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BrokenSkill(f"it cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise BrokenSkill("it is not UTF-8 text. Save it as UTF-8.") from None


def parse(text: str, file: Path, default_name: str) -> Skill:
    if "\0" in text:
        raise BrokenSkill("it is not UTF-8 text. Save it as UTF-8.")
    parts = _FENCE.split(text.lstrip(), maxsplit=2)
    if len(parts) < 3 or parts[0]:
        raise BrokenSkill("it has no frontmatter. Start it with ---, a `description:` line, and --- again.")
    warnings: list[str] = []
    fields = _fields(dedent(parts[1]), warnings)
    given_name, description = _text(fields, "name") or default_name, _text(fields, "description")
    if not (name := slug(given_name)):
        raise BrokenSkill("its name has no letters or digits. Give it a `name:` line.")
    if not description:
        raise BrokenSkill("it has no description. Add a `description:` line that says when to use it.")
    if len(description) > MAX_SHOWN_DESCRIPTION:
        warnings.append(f"the model sees only the first {MAX_SHOWN_DESCRIPTION} characters of its description.")
    if name != slug(default_name):
        warnings.append(f"it is called {name}, which is not the name of its file or folder.")
    listed = fields.get("allowed_tools", "")
    items = listed if isinstance(listed, list) else [listed]
    if not all(isinstance(item, str) for item in items):
        raise BrokenSkill("allowed_tools must be a list of tool names.")
    allowed = allowed_tools.split(", ".join(map(str, items)))
    return Skill(
        name=name,
        description=description,
        body=parts[2].strip() or description,
        isolated=_choice(fields, "run_as", _MODES, "inline"),
        allowed_tools=allowed,
        model_invocable=not _choice(fields, "disable_model_invocation", _FLAGS, "false"),
        user_invocable=_choice(fields, "user_invocable", _FLAGS, "true"),
        min_role=_choice(fields, "min_role", _ROLES, "guest"),
        in_groups=_choice(fields, "chats", _CHATS, "all"),
        ids=frozenset({name, normalise(given_name)}),
        needs=declared(fields.get("metadata")),
        name_terms=frozenset(map(singular, all_terms(name))),
        terms=frozenset(map(singular, all_terms(f"{name} {description}"))),
        warnings=(*warnings, *allowed_tools.warnings(allowed)),
        file=file,
    )


def with_name(text: str, name: str) -> str:
    """A skill's file with another `name:` line."""
    _, header, body = _FENCE.split(text.lstrip(), maxsplit=2)
    header = dedent(header)
    keys = list(_KEY.finditer(header))
    for key, end in zip(keys, [*(key.start() for key in keys), len(header)][1:], strict=True):
        if _known(key[1]) == "name":
            return f"---{header[: key.start()]}name: {name}\n{header[end:]}---{body}"
    return f"---\nname: {name}{header}---{body}"


def _fields(header: str, warnings: list[str]) -> dict[str, object]:
    if len(header) > MAX_FRONTMATTER:
        raise BrokenSkill(
            f"its frontmatter has more than {MAX_FRONTMATTER} characters. Move some below the second ---."
        )
    pieces = _KEY.split(header)
    written = list(zip(pieces[1::2], pieces[2::2], strict=True))
    keys = [_known(key) for key, _ in written]
    if repeated := next((key for key in _KEYS if keys.count(key) > 1), None):
        raise BrokenSkill(f"{repeated} is given twice. Remove one.")
    if not isinstance(given := _yaml(header), dict):
        warnings.append("its frontmatter is not valid YAML, so it was read key by key. Quote values that hold a colon.")
        given = {key: _value(text) for key, text in written}
    if "run_as" not in keys:  # other programs' skills use `mode` for other things
        given = {"run_as" if _is_mode(key, value) else key: value for key, value in given.items()}
    if ignored := [key for key in given if not _known(key)]:
        warnings.append(f"these keys are ignored: {clip(', '.join(ignored), 200)}.")
    fields = {known: value for key, value in given.items() if (known := _known(key)) and value not in _NULLS}
    for key, text in written:
        # YAML would end "Track order #12" at the #, and take "[Beta]" for a list.
        if _known(key) == "description" and text.strip()[:1] not in "\"'|>&*#":
            fields["description"] = re.sub(r"\n[^\S\n]*#.*", "", text)
    return fields


def _is_mode(key: str, value: object) -> bool:
    return key.lower() == "mode" and str(value).lower() in _MODES


def _known(key: str) -> str | None:
    return _SPELLINGS.get(re.sub(r"[\s_-]", "", key.lower()))


def _yaml(text: str) -> object:
    try:
        return load_as_text(text)
    except PastLimit as error:
        raise BrokenSkill(f"its frontmatter cannot be read: {error}.") from None
    except yaml.YAMLError:
        return None


def _value(text: str) -> object:
    parsed = _yaml(f"key: {text.expandtabs(2)}")
    return parsed["key"] if isinstance(parsed, dict) and len(parsed) == 1 else text


def _text(fields: dict[str, object], key: str) -> str:
    if not isinstance(value := fields.get(key, ""), str):
        raise BrokenSkill(f"{key} must be text. Put it in quotes.")
    return " ".join(value.split())


def _choice(fields: dict[str, object], key: str, choices: dict[str, T], default: str) -> T:
    if (word := _text(fields, key).lower() or default) not in choices:
        raise BrokenSkill(f"{key} cannot be {clip(word, 30)!r}. Write one of: {', '.join(choices)}.")
    return choices[word]
