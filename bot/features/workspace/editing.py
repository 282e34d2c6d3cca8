"""The six actions of `write_file`. Bytes that an edit does not touch stay as they were."""

import codecs
from dataclasses import dataclass
from io import BytesIO
from typing import Literal, TypeVar

from bot import ToolError
from bot.features.workspace import patterns
from bot.features.workspace.folder import PYTHON_FOLDERS, Missing, Workspace, write_within
from bot.features.workspace.matcher import MAX_FILE_BYTES
from bot.features.workspace.reading import skip_lines
from bot.kit import charsets
from bot.kit.documents import is_document
from bot.kit.secrets import MASK, redact

T = TypeVar("T")
Action = Literal["write", "append", "insert", "replace_lines", "delete_lines", "replace_text"]
TOO_BIG = "write_file handles files of up to 5 MB. Use exec for a larger one."
_NARROWER = {"gb18030": "gbk", "big5hkscs": "big5"}


@dataclass(frozen=True, slots=True)
class Edit:
    action: Action
    content: str | None = None
    start_line: int | None = None
    end_line: int | None = None
    old_text: str | None = None
    new_text: str | None = None
    regex: bool = False

    def required(self, name: str, value: T | None) -> T:
        if value is None:
            raise ToolError(f"The action {self.action} needs {name}. Call it again with that.")
        return value


def apply(workspace: Workspace, path: str, edit: Edit, quota: int) -> str:
    if workspace.plain(path).partition("/")[0] in PYTHON_FOLDERS:  # /forget would not find the words there
        raise ToolError("That folder holds installed Python packages, and only pip writes there. Choose another path.")
    old, encoding = _current(workspace, path, edit.action)
    bom = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
    crlf = 0 < old.count(b"\r\n") == old.count(b"\n")
    body = old.removeprefix(bom)
    new, summary = _edited(body.replace(b"\r\n", b"\n") if crlf else body, edit, crlf)
    if b"\r" in old and b"\n" not in old and edit.action != "write":  # as Excel for the Mac once wrote
        new = new.replace(b"\r\n", b"\r").replace(b"\n", b"\r")
    new = bom + (new.replace(b"\n", b"\r\n") if crlf else new).removeprefix(bom)
    _check_secrets_stay(old, new, edit)
    if encoding != "utf-8":
        new, note = _in_encoding(old, new, encoding, edit.action)
        summary += f" {note}"
    if len(new) > MAX_FILE_BYTES:
        raise ToolError(TOO_BIG)
    write_within(workspace, path, new, quota)
    return f"{summary} The file has {len(new):,} bytes{', and keeps its CRLF line ends' if crlf else ''}."


def _in_encoding(old: bytes, new: bytes, encoding: str, action: Action) -> tuple[bytes, str]:
    """The new text in the file's own encoding, and what to say of that. `old` and `new` are UTF-8."""
    text = new.decode(errors="surrogateescape")
    if (narrow := _NARROWER.get(encoding)) and _encoded(old.decode(errors="surrogateescape"), narrow) is not None:
        encoding = narrow  # what only the wider one has would be garbage to the program that wrote the file
    if (data := _encoded(text, encoding)) is None:
        fault = "which lacks some of the new characters"
    elif charsets.decode_exactly(data, charsets.encoding_of(data)) != text:
        fault = "and after this edit would be taken for another encoding"
    else:
        return data, f"It stays in {encoding}."
    if action == "write":
        return new, f"It is now in UTF-8: it was in {encoding}, {fault}."
    raise ToolError(f"Nothing was written: the file is in {encoding}, {fault}. Write a new file, which will be UTF-8.")


def _encoded(text: str, encoding: str) -> bytes | None:
    try:
        return text.encode(encoding, "surrogateescape")
    except UnicodeError:
        return None


def _check_secrets_stay(old: bytes, new: bytes, edit: Edit) -> None:
    """Refuse an edit that would write a mask in a key's place. The model reads a key as that mask."""
    if MASK not in f"{edit.content} {edit.new_text}":
        return
    masks = [data.count(MASK.encode()) for data in (old, new)]
    with_keys = [redact(data.decode(errors="replace")).count(MASK) for data in (old, new)]
    keys_before, keys_after = with_keys[0] - masks[0], with_keys[1] - masks[1]
    if keys_before and (keys_after < keys_before or masks[1] > masks[0]):
        raise ToolError(
            f"Nothing was written: {MASK} stands for a key in this file that you are not shown, and would replace it. "
            f"Change only the text around it, with replace_text or replace_lines, and leave {MASK} out."
        )


def _current(workspace: Workspace, path: str, action: Action) -> tuple[bytes, str]:
    """The file's text as UTF-8, and the encoding that it is stored in."""
    try:
        with workspace.open(path) as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except Missing:
        if action not in ("write", "append"):
            raise
        data = b""
    if is_document(data[: charsets.SNIFFED_BYTES], workspace.plain(path)):
        raise ToolError(
            "Nothing was written: plain text would corrupt a PDF or Office file. "
            "Write a .md, .txt or .csv file instead, or make the document with a program, through exec."
        )
    if len(data) <= MAX_FILE_BYTES and not charsets.is_binary(data, encoding := charsets.encoding_of(data)):
        text = charsets.decode_exactly(data, encoding)
        if text is not None:
            return text.encode(errors="surrogateescape"), encoding
    if action == "write":
        return b"", "utf-8"
    raise ToolError(TOO_BIG if len(data) > MAX_FILE_BYTES else "The file is binary or damaged. Use exec to change it.")


def _edited(old: bytes, edit: Edit, crlf: bool) -> tuple[bytes, str]:
    def given(name: str, text: str | None) -> str:
        text = edit.required(name, text)
        return text.replace("\r\n", "\n") if crlf else text

    if edit.action == "replace_text":
        return _replace_text(old, given("old_text", edit.old_text), given("new_text", edit.new_text), edit.regex)
    content = b"" if edit.action == "delete_lines" else given("content", edit.content).encode()
    if edit.action == "write":
        return content, "Written."
    if edit.action == "append":
        return old + content, "Appended."
    first = edit.required("start_line", edit.start_line)
    return _splice(old, first, None if edit.action == "insert" else edit.end_line or first, content)


def _splice(old: bytes, first: int, last: int | None, content: bytes) -> tuple[bytes, str]:
    """Put `content` in place of lines `first` to `last` or, without `last`, before line `first`."""
    text = _with_line_end(old)
    total = text.count(b"\n")
    if last is not None and last < first:
        raise ToolError(f"end_line ({last}) is before start_line ({first}). Swap them.")
    if (last := last or first - 1) > total:
        raise ToolError(f"The file has only {total} lines. Read it again, then correct the line numbers.")
    new = text[: _end_of(text, first - 1)] + _with_line_end(content) + text[_end_of(text, last) :]
    if text != old and (last < total or not content.endswith(b"\n")):
        new = new.removesuffix(b"\n")
    added = _with_line_end(content).count(b"\n")
    return new, f"At line {first}: {last - first + 1} removed, {added} added."


def _with_line_end(text: bytes) -> bytes:
    return text if not text or text.endswith(b"\n") else text + b"\n"


def _end_of(text: bytes, line: int) -> int:
    skip_lines(file := BytesIO(text), line)
    return file.tell()


def _replace_text(old: bytes, wanted: str, replacement: str, regex: bool) -> tuple[bytes, str]:
    if not wanted:
        raise ToolError("old_text is empty. Give the text to replace.")
    text = old.decode(errors="surrogateescape")
    if regex:
        text, count = patterns.replace(wanted, replacement, text)
    else:
        count = text.count(wanted)
        if len(text) + count * (len(replacement) - len(wanted)) > MAX_FILE_BYTES:
            raise ToolError(TOO_BIG)
        text = text.replace(wanted, replacement)
    if not count:
        raise ToolError("old_text is not in the file, so nothing changed. Read the file and copy the text exactly.")
    return text.encode(errors="surrogateescape"), f"Matches replaced: {count}."
