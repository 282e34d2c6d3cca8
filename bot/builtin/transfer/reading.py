"""Reads a history file of any of the formats as a stream of events."""

import codecs
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import IO, Any

import ijson  # type: ignore[import-untyped]

from bot import CardloopError, Event
from bot.builtin.transfer import records, telegram
from bot.builtin.transfer.records import Said, Times

MAX_LINE = 16_000_000  # characters of a line, and bytes of a message in a JSON document
MAX_PATH = 1000  # of the names that lead to a value in a JSON document, which bounds its nesting


class BadFile(CardloopError):
    def __init__(self, place: str, why: str) -> None:
        super().__init__(f"{place}: {why}. Nothing was imported.")


@dataclass(frozen=True, slots=True)
class HistoryFile:
    """A file of JSON Lines, a JSON array or a Telegram export."""

    file: IO[bytes]
    times: Times
    namespace: str
    adapter: str
    """Begins the addresses of the people in a Telegram export."""
    chat: str | None = None

    def events(self) -> Iterator[Event | Said | None]:
        """The file's events, with None for a service message. Raises `BadFile` at the first fault."""
        from_record = partial(records.with_search_keys, times=self.times, namespace=self.namespace)
        from_message = partial(telegram.from_message, times=self.times, namespace=self.namespace, adapter=self.adapter)
        match self._outline():
            case "chats":
                position = telegram.choose_chat(self._tokens(), self.chat)
                return _converted(telegram.messages_of_chat(self._tokens(), position), from_message)
            case "messages":
                return _converted(ijson.items(self._tokens(), "messages.item"), from_message)
            case "array":
                return _converted(ijson.items(self._tokens(), "item"), from_record)
        return self._lines(from_record)

    def _outline(self) -> str:
        """What the file's first value holds. Of JSON Lines, that is the first line."""
        try:
            for path, kind, _ in self._tokens():
                if kind == "start_array" and path in ("", "messages", "chats.list"):
                    return path.removesuffix(".list") or "array"
                if not path and kind not in ("start_map", "map_key"):
                    break
        except BadFile:
            pass  # read as lines, the fault gets a number
        return "lines"

    def _encoding(self) -> str:
        self.file.seek(0)
        encoding = json.detect_encoding(self.file.read(4))
        self.file.seek(0)
        return encoding

    def _tokens(self) -> telegram.Tokens:
        messages, depth, held = 0, 0, 0
        recoded = codecs.EncodedFile(self.file, "utf-8", self._encoding())

        def read(size: int) -> bytes:
            nonlocal held
            if held > MAX_LINE:
                raise BadFile(f"Message {messages + 1}", f"it has more than {MAX_LINE:,} bytes. Remove it")
            held += len(chunk := recoded.read(size))
            return chunk

        try:
            # In two stages, or ijson would spell out the paths of a whole chunk first: gigabytes, for a run of [.
            for path, kind, value in ijson.parse(ijson.basic_parse(SimpleNamespace(read=read), use_float=True)):
                if (depth := len(path)) > MAX_PATH:
                    break
                if kind == "end_map" and (path == "item" or path.endswith("messages.item")):
                    messages, held = messages + 1, 0
                elif not (path.startswith("item") or "messages.item" in path):
                    held = 0  # what is outside a message is not kept
                yield path, kind, value
        except UnicodeError:
            raise BadFile(f"After message {messages}", "the text is not UTF-8. Save the file as UTF-8") from None
        except ijson.JSONError:
            raise BadFile(f"After message {messages}", "the JSON is broken or cut short. Export it again") from None
        if depth > MAX_PATH:
            raise BadFile(f"Message {messages + 1}", "it is nested too deeply. Remove it")

    def _lines(self, convert: Callable[[Any], Event | Said]) -> Iterator[Event | Said]:
        encoding = self._encoding()
        # Bytes that do not decode are kept until their line is parsed, so that the fault has a number.
        with io.TextIOWrapper(self.file, encoding, errors="surrogateescape") as text:
            try:
                for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
                    if line.strip():
                        yield _convert(f"Line {number}", line, lambda line: convert(_parse_line(line)))
            except UnicodeError:
                raise BadFile("The file", "it is cut short, or is not text. Save it as UTF-8") from None


def _parse_line(line: str) -> Any:
    if len(line) > MAX_LINE:
        raise ValueError(f"it has more than {MAX_LINE:,} characters. Split it into several messages")
    try:
        return json.loads(line.strip().encode(), strict=False)
    except UnicodeError:
        raise ValueError("the text is not UTF-8. Save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, column {error.colno}). Write one whole object a line") from None


def _converted(items: Iterator[Any], convert: Callable[[Any], Event | Said | None]) -> Iterator[Event | Said | None]:
    for number, item in enumerate(items, 1):
        known_as = f" (id {item['id']})" if isinstance(item, dict) and "id" in item else ""
        yield _convert(f"Message {number}{known_as}", item, convert)


def _convert(place: str, item: Any, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert(item)
    except ValueError as error:
        raise BadFile(place, str(error)) from None
    except RecursionError:
        raise BadFile(place, "it is nested too deeply. Remove it") from None
