"""Turns a message's images into links. An app loads an image with nobody's click, and its address can carry data."""

import re

from markdown_it import MarkdownIt

from adapters.splitting import markdown_lines

_CODE = re.compile(r"((?<!`)`++[^`]++`+)")
_IMAGE = re.compile(r"(?<!!)!++\[")
_TAG = re.compile(r"<(?=[A-Za-z][\w-]*+[\s/]|style)", re.IGNORECASE)  # with attributes: List<T> loads nothing
_PARSER = MarkdownIt("commonmark").enable("table")


def without_images(markdown: str) -> str:
    """One whole message, with no Markdown image and no HTML that could load anything. Code stays as it is."""
    if not (_IMAGE.search(markdown) or _TAG.search(markdown)):
        return markdown
    text = "\n".join(line for line, _ in markdown_lines(markdown, _line_without_images))
    return _disarmed(text, "！[") if _may_load(text) else text  # what looked like code may be none to a parser


def _line_without_images(line: str) -> str:
    return "".join(span if index % 2 else _disarmed(span, "[") for index, span in enumerate(_CODE.split(line)))


def _disarmed(text: str, opening: str) -> str:
    return _TAG.sub("＜", _IMAGE.sub(opening, text))


def _may_load(markdown: str) -> bool:
    tokens = (token for block in _PARSER.parse(markdown) for token in (block, *(block.children or ())))
    return any(token.type == "image" or ("html" in token.type and _TAG.search(token.content)) for token in tokens)
