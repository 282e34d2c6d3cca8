"""A profile as files: one for each entry, and an index."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import yaml

from bot import CardloopError, Conversation, Tx
from bot.features.profile import store
from bot.features.profile.entries import MAX_ENTRIES, NotKept, check, name_for
from bot.features.profile.store import Kind, Memory, Priority
from bot.kit.bounded_yaml import PastLimit, load_as_text
from bot.kit.secrets import redact
from bot.kit.text import first_line, format_key

INDEX = "MEMORY.md"
MAX_FILE_BYTES = 16_000
_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_FIELDS = ("name", "title", "description", "type", "priority", "author", "speaker")


def files(memories: Sequence[Memory]) -> dict[str, str]:
    """The text of each file, by its name."""
    written, index = {}, ["# Memory", ""]
    for memory in memories:
        title, description = memory.title or memory.name, memory.description or first_line(memory.text)
        fields = {field: getattr(memory, field) for field in _FIELDS} | {"title": title, "description": description}
        fields["source"] = " ".join(map(format_key, memory.sources))
        front = yaml.safe_dump({k: v for k, v in fields.items() if v}, allow_unicode=True, sort_keys=False)
        written[f"{memory.name}.md"] = f"---\n{front}---\n\n{memory.text}\n"
        index.append(f"- [{first_line(title)}]({memory.name}.md): {first_line(description)}")
    return written | {INDEX: "\n".join(index) + "\n"}


def write(memories: Sequence[Memory], folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise CardloopError(f"{folder} is not empty, and its files could be overwritten. Name a new folder.")
        for name, text in files(memories).items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise CardloopError(f"Cannot write in {folder}: {error.strerror}. Name another folder.") from None


def read(path: Path) -> list[Memory]:
    """Read one entry's file, or all those in a folder. The index stands for its folder."""
    folder = path.parent if _is_index(path) else path
    found = sorted(filter(_is_entry, folder.iterdir())) if folder.is_dir() else [path]
    if not found:
        raise CardloopError(f"{folder} has no memories. Each is a NAME.md file of its own; {INDEX} only lists them.")
    if len(found) > MAX_ENTRIES:
        raise CardloopError(f"{folder} has {len(found):,} files, and a profile holds {MAX_ENTRIES}. Merge fewer.")
    memories = []
    for file in found:
        try:
            memories.append(_parse(file))
        except (NotKept, OSError) as error:
            raise CardloopError(f"Nothing was merged. {file}: {getattr(error, 'strerror', error)}.") from None
    return memories


def merge(tx: Tx, conversation: Conversation, memories: Sequence[Memory]) -> list[tuple[str, str]]:
    """Add the entries that are new. Returns the name of each that was skipped, and why."""
    present, skipped = store.visible(tx, conversation), []
    place = {"scope": "conversation"} if conversation.group else {"author": "", "speaker": ""}
    for memory in (memory.model_copy(update=place) for memory in memories):
        try:
            if any(other.name == memory.name for other in present):
                raise NotKept("that name is already there")
            check(memory, present)
        except NotKept as why:
            skipped.append((memory.name, str(why)))
        else:
            store.put(tx, conversation, memory)
            present.append(memory)
    return skipped


def _is_index(file: Path) -> bool:
    return file.name.casefold() == INDEX.casefold()


def _is_entry(file: Path) -> bool:
    return file.suffix.lower() == ".md" and not file.name.startswith(".") and not _is_index(file)


def _parse(file: Path) -> Memory:
    if file.suffix.lower() == ".zip":
        raise NotKept("it is an archive. Unpack it and merge the folder")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise NotKept(f"it has more than {MAX_FILE_BYTES:,} bytes. Shorten or split it")
    try:
        parts = _FRONTMATTER.fullmatch(file.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise NotKept("it is not UTF-8. Save it with that encoding") from None
    if not parts:
        raise NotKept("it does not begin with frontmatter. Put its name, type and priority between two lines of ---")
    fields = _fields(parts[1])
    kind, priority = fields.get("type", "user").casefold(), fields.get("priority", "").casefold()
    if kind not in get_args(Kind):
        raise NotKept(f"its type is {kind!r}. Write one of {', '.join(get_args(Kind))}")
    memory = Memory.model_validate(
        fields
        | {
            "name": name_for(fields.get("name", file.stem)),
            "text": redact(parts[2]).strip() or fields.get("description", ""),
            "type": kind,
            "priority": priority if priority in get_args(Priority) else "key_fact",
        }
    )
    check(memory, [])
    return memory


def _fields(frontmatter: str) -> dict[str, str]:
    try:
        given = load_as_text(frontmatter) or {}
    except PastLimit as error:
        raise NotKept(f"its frontmatter cannot be read: {error}") from None
    except yaml.reader.ReaderError:
        raise NotKept("its frontmatter has an invisible control character. Remove it") from None
    except yaml.YAMLError as error:
        where = f" at its line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise NotKept(f"its frontmatter is not YAML{where}. Put quotes around a value that has a colon") from None
    if not isinstance(given, dict):
        raise NotKept("its frontmatter has no fields. Write one a line, such as `name: diet`")
    fields = {key.casefold(): value for key, value in given.items() if key.casefold() in _FIELDS and value}
    if nested := next((key for key, value in fields.items() if not isinstance(value, str)), None):
        raise NotKept(f"its {nested} is not plain text. Put quotes around it")
    return {key: redact(value).strip() for key, value in fields.items()}
