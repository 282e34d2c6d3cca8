"""How text looks in a terminal. Whatever a model, a tool or a person wrote goes through `harmless`."""

import re

from markdown_it import MarkdownIt
from rich.console import Group, RenderableType
from rich.markdown import Markdown
from rich.text import Text

from bot import Language, Outgoing, Words
from bot.kit.stream import ApprovalRequest, ToolDispatch, ToolResult
from bot.kit.text import clip

APPROVAL = Words("Approval needed: {call}", "需要批准：{call}")
ALLOW = Words("Allow? [y/n] ", "是否允许？[y/n] ")
DECISIONS = dict.fromkeys(("y", "yes", "是", "好"), True) | dict.fromkeys(("n", "no", "否", "不"), False)

# Control characters start escape sequences, bidirectional overrides disguise a command, and surrogates cannot be sent.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Without HTML, because rich would drop it, and with it any <placeholder> in an answer.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


def harmless(text: str) -> str:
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
    """A terminal has no buttons, so it shows what to type."""
    return [f"{button.label}: {button.command}" for row in message.buttons for button in row]


def posted(message: Outgoing) -> RenderableType:
    body = markdown(message.text) if message.markdown else line(message.text)
    return Group(body, *(line(f"  {hint}", "dim") for hint in hints(message)))


def tool_call(event: ToolDispatch) -> Text:
    return line(f"→ {event.name} {_brief(event.arguments)}", "dim")


def tool_result(event: ToolResult) -> Text:
    return line(f"{'✗' if event.error else '✓'} {event.name} {_brief(event.output)}", "red" if event.error else "dim")


def approval(event: ApprovalRequest, language: Language) -> Text:
    """Never shortened: what is approved must be what was seen."""
    return line(APPROVAL(language, call=f"{event.name} {event.arguments}"), "yellow")


def _brief(text: str) -> str:
    return clip(" ".join(text.split()), 100)
