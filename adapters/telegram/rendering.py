"""Turns an outgoing message into Telegram messages, with nothing lost."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from telegramify_markdown import MessageEntity, convert, split_entities, utf16_len

from bot import Button, File, Outgoing, Sender

MAX_UNITS = 4096
MAX_CAPTION_UNITS = 1024
MAX_PHOTO_BYTES = 10_000_000
MAX_ENTITIES = 100  # Telegram silently drops the rest, links included
# The converter's time grows with the square of these, and no thread would help: it keeps the interpreter's lock.
MAX_MARKS = 4000
MAX_FORMULAS = 200

# The converter would swallow these characters, though a model means them literally. They cross it disguised
# as Unicode noncharacters of the same length, so every entity's offset stays right.
_LITERAL = re.compile(
    r"""(?P<escaped>\\.)
    | <(?=[A-Za-z/!?])(?!https?://)     # List<T>, <b>
    | (?<=[ ])\|\|(?=[ ])               # a || b
    | \$(?=[A-Z_]{2}|[{(])              # $HOME/$USER
    | (?<=\d)\*+(?=\d)                  # 2*3*4
    """,
    re.VERBOSE,
)
_DISGUISES = "\ufdd0\ufdd1\ufdd2\ufdd3"
_HIDE, _SHOW = str.maketrans("<|$*", _DISGUISES), str.maketrans(_DISGUISES, "<|$*")
_ACCOUNT = "tg://user?id="
_MARKS = "*_~`[|>#$\n"
_FENCE = re.compile(r"^ *```[^`\n]*$", re.MULTILINE)
_WORD = re.compile(r"(?<![\\&#\w])[^\W\d_]{2,}")  # but not \alpha or &amp;, which become symbols


@dataclass(frozen=True, slots=True)
class Part:
    text: str
    entities: Sequence[MessageEntity] = ()
    buttons: tuple[tuple[Button, ...], ...] = ()
    reply_to: int | None = None
    edits: int | None = None
    file: File | None = None
    """`text` is then its caption."""
    as_photo: bool = False


def split(message: Outgoing) -> list[Part]:
    parts = render(message.text, markdown=message.markdown, mentions=message.mentions)
    if message.file:
        parts = _with_file(message.file, parts)
    if message.buttons:
        parts = parts or [Part("…")]
        parts[-1] = replace(parts[-1], buttons=message.buttons)
    if parts:
        edits = None if message.file else _message_id(message.edits)
        parts[0] = replace(parts[0], reply_to=_message_id(message.reply_to), edits=edits)
    return parts


def render(source: str, *, markdown: bool, mentions: Sequence[Sender] = ()) -> list[Part]:
    text, entities = _convert(source) if markdown else (source, [])
    return list(_cut(text, [*entities, *_mentions(text, mentions)], MAX_UNITS))


def _mentions(text: str, people: Sequence[Sender]) -> Iterator[MessageEntity]:
    """Link each person's first mention to their account. Telegram finds an @username by itself."""
    for person in people:
        user_id = person.address.partition(":")[2]
        found = re.search(rf"(?<![A-Za-z0-9_]){re.escape(person.mention)}(?![A-Za-z0-9_])", text)
        if found and user_id.isdecimal():
            offset, length = utf16_len(text[: found.start()]), utf16_len(found[0])
            yield MessageEntity(type="text_link", offset=offset, length=length, url=_ACCOUNT + user_id)


def without_formatting(part: Part) -> list[Part]:
    """The part as plain text, for when Telegram refuses its entities.

    Links are listed at the end, which may take another message.
    """
    links = dict.fromkeys(entity.url for entity in part.entities if entity.url and _ACCOUNT not in entity.url)
    *rest, last = render("\n".join([part.text, *links]), markdown=False)
    if part.file and (rest or utf16_len(last.text) > MAX_CAPTION_UNITS):
        return [replace(part, text="", entities=()), *rest, last]
    return [*rest, replace(part, text=last.text, entities=())]


def _with_file(file: File, parts: list[Part]) -> list[Part]:
    """Attach the file, with the text as its caption. Text that is too long for one follows the file."""
    fits = len(parts) == 1 and utf16_len(parts[0].text) <= MAX_CAPTION_UNITS
    caption, *rest = parts if fits else [Part(""), *parts]
    as_photo = file.name.lower().endswith((".jpg", ".jpeg", ".png")) and len(file.data) <= MAX_PHOTO_BYTES
    return [replace(caption, file=file, as_photo=as_photo), *rest]


def _message_id(given: str | None) -> int | None:
    return int(given) if given and given.isdecimal() else None


def _convert(source: str) -> tuple[str, list[MessageEntity]]:
    """Turn Markdown into text and entities. If that would lose words, as a link in a table does, it stays as it is."""
    if any(disguise in source for disguise in _DISGUISES) or _count_marks(source) > MAX_MARKS:
        return source, []
    disguised = _LITERAL.sub(lambda match: match["escaped"] or match[0].translate(_HIDE), source)
    # The LaTeX pass does not spare code, where it would rewrite a regular expression.
    latex = "`" not in source and source.count("\\(") + source.count("\\[") <= MAX_FORMULAS
    try:
        text, entities = convert(disguised, latex_escape=latex)
    except Exception:  # a fault in the converter must not cost the answer
        return source, []
    if disguised != source:
        text = text.translate(_SHOW)
        for entity in entities:
            entity.url = entity.url and entity.url.translate(_SHOW)
            entity.language = entity.language and entity.language.translate(_SHOW)
    if text != source and (not text.strip() or _loses_words(source, text, entities)):
        return source, []
    return text, entities


def _count_marks(source: str) -> int:
    """Count signs of markup and line ends. A block of code costs little, and counts only as its fences."""
    pieces = _FENCE.split(source)
    return len(pieces) + sum(map("".join(pieces[::2]).count, _MARKS))


def _loses_words(source: str, text: str, entities: list[MessageEntity]) -> bool:
    kept = " ".join([text, *(entity.url or entity.language or "" for entity in entities)])
    return any(word not in kept for word in set(_WORD.findall(source)).difference(_WORD.findall(kept)))


def _cut(text: str, entities: list[MessageEntity], limit: int) -> Iterator[Part]:
    for piece, marks in split_entities(text, entities, limit):
        if len(marks) > MAX_ENTITIES and len(piece) > MAX_ENTITIES:
            yield from _cut(piece, marks, utf16_len(piece) * 2 // 3)
        else:
            yield Part(piece, marks)
