"""Puts into words what a message in Telegram's export holds."""

import json
from collections.abc import Iterator
from contextlib import suppress

from bot import Json


def main_text(message: Json) -> object:
    """The message's text or caption, or else its sticker, poll, place or contact."""
    text = message.get("text", "")
    if isinstance(text, list):
        return _inline(text)
    return text or message.get("sticker_emoji") or _shared(message)


def other_lines(message: Json) -> list[str]:
    """All that it shows besides `main_text`."""
    lines = [_shared(message) if message.get("text") else "", *_blocks(message.get("rich_message"))]
    if isinstance(checklist := message.get("todo_list"), dict):
        lines.append(f"[checklist] {_inline(checklist.get('title'))}".strip())
        lines += (f"- {_inline(item)}" for item in _items(checklist.get("answers")))
    invoice = _invoice(message.get("invoice_information"))
    has_point = isinstance(message.get("location_information"), dict)
    labelled = {
        "audio": (message.get("performer"), message.get("title")),
        "address": (None if has_point else message.get("place_name"), message.get("address")),
        "game": (message.get("game_title"), message.get("game_description"), message.get("game_link")),
        "invoice": (invoice.get("title"), invoice.get("description")),
    }
    lines += (
        f"[{label}] {' - '.join(map(str, filter(None, parts)))}" for label, parts in labelled.items() if any(parts)
    )
    if buttons := [_button(button) for row in _items(message.get("inline_bot_buttons")) for button in _items(row)]:
        lines.append(f"[buttons] {' / '.join(buttons)}")
    return [line for line in lines if line]


def _shared(message: Json) -> str:
    match message:
        case {"poll": {"question": question, "answers": [*answers]}}:
            return f"[poll] {_inline(question)}: {' / '.join(map(_inline, answers))}"
        case {"location_information": {"latitude": latitude, "longitude": longitude}}:
            return f"[location] {latitude}, {longitude} {message.get('place_name', '')}".strip()
        case {"contact_information": {**contact}}:
            return " ".join(["[contact]", *(str(part) for part in contact.values() if part)])
    return ""


def _inline(text: object) -> str:
    """Text that may be formatted: a string, a piece with `text` and perhaps a link, or a list of these."""
    if isinstance(text, list):
        return "".join(map(_inline, text))
    if isinstance(text, dict):
        words = _inline(text.get("text", text.get("source")))  # a formula has only its source
        return f"{words} ({text['href']})" if text.get("href") else words
    return "" if text is None else str(text)


def _blocks(node: object) -> Iterator[str]:
    """The lines of a rich message, whose paragraphs, lists and tables nest."""
    if isinstance(node, dict):
        yield _inline(node)
        node = [value for key, value in node.items() if key != "text"]
    for child in _items(node):
        yield from _blocks(child)


def _button(button: object) -> str:
    match button:
        case {"data": str(data)} if data:  # an address, a query or text to copy. A callback's is not for people
            return f"{_inline(button)} ({data})"
    return _inline(button)


def _invoice(value: object) -> Json:
    if isinstance(value, str):  # the exporter writes this one object as a string
        with suppress(ValueError):
            value = json.loads(value)
    return value if isinstance(value, dict) else {}


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []
