"""How messages, files and streaming answers look in a terminal.

Whatever a model, a tool or a person wrote goes through `harmless`.
"""

import asyncio
import re
from pathlib import Path

from markdown_it import MarkdownIt
from pathvalidate import sanitize_filename
from platformdirs import user_downloads_path
from rich.console import Group, RenderableType
from rich.markdown import Markdown
from rich.text import Text

from bot import File, Language, Outgoing, Words
from bot.kit.stream import ApprovalRequest, ToolDispatch, ToolResult
from bot.kit.text import clip

APPROVAL = Words("Approval needed: {call}", "需要批准：{call}")
ALLOW = Words("Allow? [y/n] ", "是否允许？[y/n] ")
DECISIONS = dict.fromkeys(("y", "yes", "是", "好"), True) | dict.fromkeys(("n", "no", "否", "不"), False)

# Control characters start escape sequences, bidirectional overrides disguise a command, and surrogates cannot be sent.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Without HTML, because rich would drop it, and with it any <placeholder> in an answer.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])

SAVED = Words("Saved {path}", "已保存到 {path}")
NOT_SAVED = Words(
    "Cannot save {name} in {folder}: {why}. Put that right, then ask for the file again.",
    "无法把 {name} 保存到 {folder}：{why}。请解决后重新索取该文件。",
)


def harmless(text: str) -> str:
    """Replace the characters that could steer the terminal or disguise the text."""
    return _HARMFUL.sub("\ufffd", text.replace("\r\n", "\n"))


def line(text: str, style: str = "") -> Text:
    return Text(harmless(text), style)


def markdown(text: str) -> Markdown:
    rendered = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    rendered.parsed = _PARSER.parse(harmless(text))
    for token in (child for block in rendered.parsed for child in block.children or ()):
        token.content = harmless(token.content)  # the parser has decoded entities such as &#x202e;
        if token.type == "softbreak":
            token.type = "hardbreak"  # in a chat, a new line is meant as one
    return rendered


def finished_length(text: str) -> int:
    """How much of a growing Markdown text is whole blocks, which nothing that follows can change."""
    lines = text.split("\n")[:-1]  # an unfinished line may yet turn out to continue the block before it
    tokens = _PARSER.parse(harmless("\n".join(lines)))
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return sum(len(whole) + 1 for whole in lines[: starts[-1]]) if len(starts) > 1 else 0


def hints(message: Outgoing) -> list[str]:
    """What to type in place of each of the message's buttons."""
    return [f"{button.label}: {button.command}" for row in message.buttons for button in row]


def posted(message: Outgoing) -> RenderableType:
    body = markdown(message.text) if message.markdown else line(message.text)
    return Group(body, *(line(f"  {hint}", "dim") for hint in hints(message)))


def tool_call(event: ToolDispatch) -> Text:
    return line(f"→ {event.name} {_brief(event.arguments)}", "dim")


def tool_result(event: ToolResult) -> Text:
    return line(f"{'✗' if event.error else '✓'} {event.name} {_brief(event.output)}", "red" if event.error else "dim")


def approval(event: ApprovalRequest, language: Language) -> Text:
    """The call that awaits approval. It is never shortened: what is approved must be what was seen."""
    return line(APPROVAL(language, call=f"{event.name} {event.arguments}"), "yellow")


def _brief(text: str) -> str:
    return clip(" ".join(text.split()), 100)


class Draft:
    """An answer as it streams. Its finished blocks are printed for good; the rest is redrawn above the prompt."""

    def __init__(self) -> None:
        self._printed = ""
        self.tail = ""

    def add(self, text: str) -> str:
        """Add text, and return the blocks that it finished."""
        self.tail += text
        length = finished_length(self.tail) if "\n" in text else 0
        finished, self.tail = self.tail[:length], self.tail[length:]
        self._printed += finished
        return finished

    def finish(self, answer: str | None = None) -> str:
        """Return what is still to print, and start afresh. An answer that is not what was streamed is given whole."""
        rest = self.tail if answer is None else answer.lstrip().removeprefix(self._printed.lstrip())
        self._printed = self.tail = ""
        return rest


async def with_file_saved(message: Outgoing, language: Language) -> Outgoing:
    """Save the message's file, which a terminal cannot show, and return a message that says where it is."""
    if not (file := message.file):
        return message
    folder = user_downloads_path() / "cardloop"
    try:
        outcome = SAVED(language, path=await asyncio.to_thread(_save, file, folder))
    except OSError as error:
        outcome = NOT_SAVED(language, name=file.name, folder=folder, why=error.strerror)
    # Not as Markdown, which would swallow a path's underscores.
    return message.model_copy(update={"text": f"{message.text}\n{outcome}".strip(), "markdown": False, "file": None})


def _save(file: File, folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = wanted = folder / (sanitize_filename(file.name, "_", max_len=240).lstrip(".") or "file")
    copies = 1
    while path.exists():
        copies += 1
        path = wanted.with_stem(f"{wanted.stem}-{copies}")
    with path.open("xb") as saved:
        saved.write(file.data)
    return path
