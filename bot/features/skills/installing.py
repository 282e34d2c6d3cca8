"""Copies skills from a path or a git repository into the data folder. Nothing of theirs is run."""

import dataclasses
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bot import CardloopError
from bot.features.skills.library import Found, Library, discover
from bot.features.skills.skill import FILE_NAME, BrokenSkill, Skill, parse, read_text, slug, with_name
from bot.kit.processes import run_blocking
from bot.kit.text import clip

MAX_SKILL_MB = 20
MAX_FILES = 2000
MAX_CLONE_SECONDS = 180
RENAMED = "{:.58}-added"
_GIT_URL = re.compile(r"(?:https?|ssh|git|file)://[^-\s].*|\w[\w.-]*@\w[\w.-]*:[^-\s].*")
_GIT = ("git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "clone", "--quiet", "--template=")


class Installed(NamedTuple):
    skill: Skill
    clashed_with: Skill | None
    """The skill that would have shadowed it, so that it was given another name."""


@contextmanager
def fetched(source: str) -> Iterator[Path]:
    """The source as a path on this machine. A git repository is cloned for as long as the block lasts."""
    if not _GIT_URL.fullmatch(source):
        if not (path := Path(source).expanduser()).exists():
            raise CardloopError(f"{source} is neither a path here nor a git URL such as https://example.com/skills.git")
        yield path.resolve()
        return
    with tempfile.TemporaryDirectory() as scratch:
        name = slug(re.split("[/:]", source.rstrip("/"))[-1].removesuffix(".git")) or "skill"
        _clone(source, clone := Path(scratch, name).resolve())
        yield clone


def candidates(path: Path) -> list[Found]:
    """The files at the path that may be skills."""
    if path.is_file() and path.name.lower() != FILE_NAME.lower():
        return [Found(path, path.stem)]
    folder = path.parent if path.is_file() else path
    found = [*discover(folder, folder.name)]
    # Where there are skill folders, loose Markdown is documentation. Some repositories hide their skills.
    for among in found, [each for hidden in sorted(folder.glob(".*/skills")) for each in discover(hidden, None)]:
        if folders := [each for each in among if each.file.name.lower() == FILE_NAME.lower()]:
            return folders
    return found


def add(library: Library, source: str, only: Sequence[str], replace: bool) -> Iterator[Installed | str]:
    """Install the skills at the source. Yields each one that was installed, or why one was not."""
    with fetched(source) as path:
        wanted, seen = {slug(name) for name in only}, set()
        if not (found := candidates(path)):
            raise CardloopError(f"There is no {FILE_NAME} in {source}.")
        root = path if path.is_dir() else path.parent
        for each in found:
            name = slug(each.default_name)
            try:
                _check_inside(each.file, root)
                name = (skill := each.load()).name
                if not wanted or name in wanted:
                    if name in seen:
                        raise BrokenSkill("another skill there has the same name.")
                    yield _install(library, skill, root, replace)
            except (BrokenSkill, OSError) as why:
                if not wanted or name in wanted:
                    yield f"{each.file.relative_to(root)}: {why}"
            seen.add(name)
        yield from (f"{name}: there is no such skill in {source}." for name in sorted(wanted - seen))


def _install(library: Library, skill: Skill, root: Path, replace: bool) -> Installed:
    present, clash, text = library.scan().skills, None, None
    if skill.name in present and present[skill.name].scope != "project":
        clash, name = present[skill.name], RENAMED.format(skill.name)
        text = with_name(read_text(skill.file), name)
        if (renamed := parse(text, skill.file, name)).name != name:
            raise BrokenSkill(f"the {clash.scope} skill {skill.name} would shadow it. Rename it.")
        skill = dataclasses.replace(renamed, folder=skill.folder)
    known, target = present.get(skill.name), library.folder / skill.name
    if known and known.scope != "project":
        raise BrokenSkill(f"the {known.scope} skill {skill.name} would shadow it. Rename it.")
    if known and known.file.parent != target:
        raise BrokenSkill(f"{known.file} has the same name. Remove that first.")
    if target.exists() and not (replace and known):
        raise BrokenSkill(f"{target} exists. " + ("Add --replace to overwrite it." if known else "Move it away first."))
    library.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=library.folder) as scratch:  # hidden, so never half loaded
        for file, relative in _files(skill, root):
            (copy := Path(scratch, "new", relative)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            copy.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)
        if text:
            Path(scratch, "new", FILE_NAME).write_text(text, encoding="utf-8")
        if target.exists():
            target.rename(Path(scratch, "old"))
        Path(scratch, "new").rename(target)
    return Installed(skill, clash)


def _files(skill: Skill, root: Path) -> list[tuple[Path, Path]]:
    """Each file and its place in the copy. Hidden ones, such as .git and .env, stay behind."""
    files, size = [(skill.file, Path(FILE_NAME))], 0
    for folder, subfolders, names in os.walk(skill.folder) if skill.folder else ():
        subfolders[:] = [name for name in subfolders if name[0] != "."]
        links = [name for name in subfolders if Path(folder, name).is_symlink()]
        for file in (Path(folder, name) for name in (*names, *links) if name[0] != "."):
            _check_inside(file, root)
            size += file.stat().st_size
            if file != skill.file:
                files.append((file, file.relative_to(skill.file.parent)))
            if size > MAX_SKILL_MB << 20 or len(files) > MAX_FILES:
                raise BrokenSkill(f"it has more than {MAX_SKILL_MB} MB or {MAX_FILES} files.")
    return files


def _check_inside(file: Path, root: Path) -> None:
    real = Path(os.path.realpath(file))
    if not (real.is_relative_to(root) and real.is_file()) or ".git" in real.relative_to(root).parts:
        raise BrokenSkill(f"{file.name} is a link that leads outside, or is not a plain file. Replace it with a copy.")


def _clone(url: str, into: Path) -> None:
    if not shutil.which("git"):
        raise CardloopError("git is not installed. Install it, or download the skill and give its path.")
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
    command = [*_GIT, "--depth=1", "--no-recurse-submodules", "--", url, str(into)]
    # It keeps the terminal, on which ssh may ask for a passphrase.
    git = run_blocking(command, seconds=MAX_CLONE_SECONDS, env=environment, kill="program")
    if git.timed_out:
        raise CardloopError(f"Cloning took over {MAX_CLONE_SECONDS} s. Clone it yourself and give its path.")
    if git.failure:
        raise CardloopError(f"git could not clone it: {clip(git.stderr.decode(errors='replace').strip(), 500)}")
