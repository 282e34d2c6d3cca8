"""Finds the installed skills. Only a file that has changed is read again."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_config_path

from bot import Config
from bot.features.skills.needs import Needs
from bot.features.skills.skill import FILE_NAME, BrokenSkill, Skill, parse, read_text
from bot.features.tasks import Surroundings
from bot.kit.states import STATES_FILE, normalise, read_states

MAX_DEPTH = 4
_NOT_SKILLS = {"readme", "license", "changelog", "contributing", "agents", "claude"}


class Found(NamedTuple):
    """A file that may be a skill."""

    file: Path
    default_name: str
    has_files: bool = False

    def load(self) -> Skill:
        skill = parse(read_text(self.file), self.file, self.default_name)
        return replace(skill, folder=self.file.parent) if self.has_files else skill


@dataclass(frozen=True, slots=True, eq=False)
class Catalogue:
    """The result of a scan. A new one is made only when something has changed, so it can be the key of a cache."""

    skills: dict[str, Skill] = field(default_factory=dict)
    disabled: frozenset[str] = frozenset()
    problems: tuple[str, ...] = ()
    """Why files did not load. These are shown in chats, so they hold no path of the host's."""
    unmet: dict[str, Needs] = field(default_factory=dict)
    """What is missing for each skill that cannot run, unless a conversation has installed it for itself."""
    missing_programs: frozenset[str] = frozenset()


def discover(folder: Path, name: str | None, depth: int = 0) -> Iterator[Found]:
    """Find the skills below a folder. Give its `name` if a SKILL.md directly inside makes it all one skill."""
    try:
        paths = sorted(path for path in folder.iterdir() if path.name[0] != ".")
        if name and (own := [path for path in paths if path.name.lower() == FILE_NAME.lower() and path.is_file()]):
            yield Found(own[0], name, len(paths) > 1)
            return
        for path in paths:
            if path.is_dir():
                if depth < MAX_DEPTH and path.name != "node_modules":
                    yield from discover(path, path.name, depth + 1)
            elif path.suffix.lower() == ".md" and path.stem.lower() not in _NOT_SKILLS and path.is_file():
                yield Found(path, path.stem)
    except PermissionError:
        yield Found(folder / FILE_NAME, folder.name)  # loading it says what is wrong
    except OSError:
        return


class Library:
    """The skills in all the folders that the bot looks in."""

    def __init__(self, config: Config) -> None:
        self._config, self._lock = config, threading.Lock()
        self._bundled, self._global = Path(str(files("bot"))), user_config_path("cardloop") / "skills"
        self._loaded: dict[object, Skill | str] = {}
        self.folder = config.data_dir / "skills"
        self.catalogue = Catalogue()

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(self._config)

    def scan(self) -> Catalogue:
        """Bring the catalogue up to date. It blocks, so the bot runs it in a thread."""
        with self._lock:
            skills: dict[str, Skill] = {}
            disabled, trouble = read_states(self._config)
            problems = [f"{STATES_FILE}: {trouble}"] if trouble else []
            for label, skill in self._load_all():
                if isinstance(skill, str):
                    problems.append(f"{label}: {skill}")
                elif (winner := skills.setdefault(skill.name, skill)) is not skill:
                    problems.append(f"{label}: it is shadowed by the {winner.scope} skill {skill.name}. Rename it.")
            off = frozenset(name for name, skill in skills.items() if skill.ids & disabled)
            known, unmet = self.catalogue, self.unmet(skills.values())
            if (skills, off, tuple(problems), unmet) != (known.skills, known.disabled, known.problems, known.unmet):
                programs = frozenset(name for needs in unmet.values() for group in needs.programs for name in group)
                self.catalogue = Catalogue(skills, off, tuple(problems), unmet, programs)
            return self.catalogue

    def unmet(self, skills: Iterable[Skill]) -> dict[str, Needs]:
        """What is missing where commands run, for each of the skills that lacks something. It blocks."""
        if not (needy := [skill for skill in skills if skill.needs]):
            return {}
        has_program, has_variable = cache(self.surroundings.has_program), self.surroundings.has_variable
        return {skill.name: missing for skill in needy if (missing := skill.needs.unmet(has_program, has_variable))}

    def _roots(self) -> Iterator[tuple[str, Path, str | None]]:
        """The scope, folder and plugin of each place to look. Of two skills with one name, the earlier wins."""
        yield "builtin", self._bundled / "skills", None
        yield "global", self._global, None
        for plugins in self._bundled / "plugins", self._config.data_dir / "plugins":
            for folder in sorted(plugins.glob("[!.]*/skill")):
                yield "custom", folder, folder.parent.name
        yield "project", self.folder, None

    def _load_all(self) -> Iterator[tuple[str, Skill | str]]:
        before, self._loaded = self._loaded, {}
        for scope, root, plugin in self._roots():
            for found in discover(root, plugin):
                version = (found, scope, _version(found.file))
                self._loaded[version] = skill = before.get(version) or _load(found, scope, plugin)
                yield f"{plugin or scope}{str(found.file).removeprefix(str(root))}", skill


def _version(file: Path) -> object:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _load(found: Found, scope: str, plugin: str | None) -> Skill | str:
    try:
        skill = found.load()
    except BrokenSkill as why:
        return str(why)
    return replace(skill, scope=scope, ids=skill.ids | {normalise(plugin)} if plugin else skill.ids)
