"""Takes out of a model's text what was never meant for the person: reasoning, copied headings and tool markup.

What stands in code is an example, and stays.
"""

import json
import re
import secrets
from collections.abc import Container, Iterable
from dataclasses import dataclass

from pydantic_core import from_json

from bot.agent import silence
from bot.core.model import ToolCall
from bot.kit.stream import Emit, Retrying, StreamEvent, TextDelta

CONFIRMATION_MARK = "🔖"
"""It begins the lines in which the bot itself confirms a deed, so no line of a model's may begin with it."""

_CALL_STARTS = (
    *("<tool_call", "<tools>", "<function_call", "<function=", "<invoke name=", "<minimax:tool_call", "[TOOL_CALLS]"),
    *("<｜DSML｜", "<|DSML|", "<｜tool▁call", "<|tool_call", "<|python_tag|>"),
)
_THOUGHT_STARTS, _THOUGHT_ENDS = ("<think>", "<thinking>"), ("</think>", "</thinking>")
_CODE = re.compile(r"(?ms)^[ \t]*(```+|~~~+).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`|(?<=\w )<\w+>(?=[.,]| [^\W\d])")
"""A block, a span, or a tag that a sentence names."""
_CLOSED_CODE = re.compile(r"(?ms)^[ \t]*(```+|~~~+).*?^[ \t]*\1[ \t]*$|`[^`\n]+`")
_CALL_START = re.compile("|".join(map(re.escape, _CALL_STARTS)))
_TAGGED_JSON = re.compile(r"(?s)<(tool_call|tools|function_call)>(.*?)(?:</\1>|\Z)")
_WHOLLY_FENCED = re.compile(r"(?s)```\w*\n(.*)\n```")
_OBJECT_START = re.compile(r'(?m)^[ \t]*(?=(?:\[\s*)?\{\s*")')
_CALL_OPENING = re.compile(r'[\[\s]*\{\s*"name"\s*:\s*"[\w.-]+"\s*,\s*"(?:arguments|parameters)"\s*:\s*\{')
_NAMED_OBJECT = re.compile(r"""(?m)^[ \t]*\[?(\w+)(?:\] ?|\(| )\{\s*["']?\w+["']?:""")
"""A call written as `[remind] {text: …}`."""
_OPENING_THOUGHT = re.compile(r"(?s)\A<(think(?:ing)?)>.*?</\1>")
_THOUGHT_END = re.compile(r"""(?<![ "'“(（])</think(?:ing)?>|</think(?:ing)?>(?=[ \t]*\n)""")
_ABOUT_THOUGHTS = re.compile(r"(?i)</?think|\bthink(ing)? tag")
_ABOUT_CALLS = re.compile(
    r"(?is)DSML|<tools>|tool_call|function_call|\A(?=.*(?:\b(?:tool|function)[ -]?call|工具调用|函数调用))"
    r"(?=.*(?:example|sample|look|show|format|syntax|markup|json|示例|例子|格式|什么样))"
)
_STAMP = r"\d{4}-\d\d-\d\d \w{3} \d\d:\d\d [+-]\d\d:\d\d"
_HEADING = re.compile(rf"\[(?:evt_\w*|{_STAMP})\|[^\]\n]{{0,300}}\](?:[ \t]*\n|[ \t]?)|\A\s*{_STAMP} [^\n:]{{1,80}}: ")
_CORRECTION = re.compile(r"<system>:[^\n]*\n*")
"""A line like those with which the bot asks a model to try again."""
_MARK = re.compile(rf"(?m)^[ \t>*_-]*(?P<cut>(?:{CONFIRMATION_MARK}[ \t]*)+)(?=\S)")
_KEY = re.compile(r"(?<=[\[→])evt_(?=[0-9a-f]+[\]→])")
_END_TOKEN = re.compile(r"(?:<\|(?:im_end|eot_id|endoftext|end)\|>|<end_of_turn>)\Z")


@dataclass(frozen=True, slots=True)
class Cleaned:
    text: str
    calls: tuple[ToolCall, ...] = ()
    """Those that it wrote as text."""
    garbled: bool = False
    """It wrote a call as text in a form that cannot be run."""


def clean(text: str, request: str, tools: Container[str], notes: Iterable[str] = ()) -> Cleaned:
    """Take leaked markup and reasoning out of a completion.

    `request` is what the person wrote: if that asks about such markup, the markup is their answer.

    `notes` are those that the model was shown.
    """
    text = _without_headings(_END_TOKEN.sub("", text.strip()), notes)
    if not _ABOUT_THOUGHTS.search(request):
        text = _without_reasoning(text)
    text = _without_headings(text, ())  # reasoning may have stood before one
    if "<system>" not in request:
        text = _without(_CORRECTION, text).strip()
    if _ABOUT_CALLS.search(request):
        return Cleaned(text)
    fenced = _WHOLLY_FENCED.fullmatch(text)
    if fenced and (calls := _json_calls(fenced[1])) and all(call.name in tools for call in calls):
        return Cleaned("", calls)
    if not (start := _CALL_START.search(_without_code(text))):
        return _without_bare_calls(text, tools)
    words, markup = text[: start.start()], text[start.start() :]
    found = [_json_calls(match[2]) for match in _TAGGED_JSON.finditer(markup)]
    rest = _TAGGED_JSON.sub("", markup)
    if not all(found) or _CALL_START.search(_without_code(rest)):
        return Cleaned(words.strip(), garbled=True)
    return Cleaned(f"{words.strip()}\n\n{rest.strip()}".strip(), tuple(call for calls in found for call in calls))


def without_marker(text: str, said: str) -> str:
    """Take `NO_REPLY` out. It stays within a longer text if the person, who wrote `said`, spoke of it."""
    if silence.WHOLE.fullmatch(text):
        return ""
    return text if "REPLY" not in text or silence.MARKER in said else _without(silence.WITHIN, text).strip()


def _without_bare_calls(text: str, tools: Container[str]) -> Cleaned:
    """Take out each JSON call that begins a line."""
    for named in _NAMED_OBJECT.finditer(_without_code(text)):
        if named[1] in tools:
            return Cleaned(text[: named.start()].strip(), garbled=True)
    words, calls, done = [], list[ToolCall](), 0
    for start in (match.end() for match in _OBJECT_START.finditer(_without_code(text))):
        if start < done:
            continue
        try:
            end = json.JSONDecoder().raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            end = start
        if (found := _json_calls(text[start:end])) and all(call.name in tools for call in found):
            words.append(text[done:start].strip())
            calls += found
            done = end
        elif _CALL_OPENING.match(text, start):
            return Cleaned(text[:start].strip(), garbled=True)
    return Cleaned("\n\n".join(filter(None, [*words, text[done:].strip()])), tuple(calls))


def _without_code(text: str, code: re.Pattern[str] = _CODE) -> str:
    """The text with its code blanked out, at the same length, so that a position in it is one in `text`."""
    return code.sub(lambda match: "x" * len(match[0]), text)


def _without_reasoning(text: str) -> str:
    """Take the model's reasoning out of its text.

    A template may open the reasoning itself, so that the text holds only its end.
    """
    if "</think" not in text:
        return text
    text = _OPENING_THOUGHT.sub("", text).lstrip()
    prose = _without_code(text, _CLOSED_CODE)  # reasoning may leave a block open
    if not (ends := list(_THOUGHT_END.finditer(prose))):
        return text
    is_mention = any(0 < prose.find(start) < ends[0].start() for start in _THOUGHT_STARTS)
    return text if is_mention else text[ends[-1].end() :]


def _without_headings(text: str, notes: Iterable[str]) -> str:
    if "[note] " in text:
        for note in filter(None, notes):
            text = text.replace(f"[note] {note}", "").replace(f"[note] {note.splitlines()[0]}", "")
    for pattern in _HEADING, _HEADING, _MARK, _KEY:  # an old heading has two parts
        text = _without(pattern, text)
    return text.strip()


def _without(pattern: re.Pattern[str], text: str) -> str:
    """Cut each match outside code, or its named group if it has one."""
    if pattern.search(text):
        for match in reversed(list(pattern.finditer(_without_code(text)))):
            start, end = match.span(match.lastgroup or 0)
            text = text[:start] + text[end:]
    return text


def _json_calls(text: str) -> tuple[ToolCall, ...]:
    if not text.lstrip().startswith(("{", "[")):
        return ()
    try:
        parsed = from_json(text, allow_inf_nan=False)
    except ValueError:
        return ()
    calls = []
    for each in parsed if isinstance(parsed, list) else [parsed]:
        match each.get("function", each) if isinstance(each, dict) else None:
            case {"name": str(name), "arguments": given, **rest} | {"name": str(name), "parameters": given, **rest} if (
                "description" not in rest  # that would be a tool's definition
            ):
                arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
                calls.append(ToolCall(f"call_{secrets.token_hex(12)}", name, arguments))
            case _:
                return ()
    return tuple(calls)


class Preview:
    """Passes a step's events on, holding text back from the first sign of a leak until the step has been cleaned."""

    _SIGNS = (
        *(*_CALL_STARTS, *_THOUGHT_STARTS, *_THOUGHT_ENDS),
        *("[evt_", "[note]", "<system>", CONFIRMATION_MARK, "\n{", silence.MARKER, "NO\\_REPLY"),
    )
    _SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
    _BEGINNINGS = frozenset(sign[:length] for sign in _SIGNS for length in range(1, len(sign)))
    _LONGEST_SIGN = max(map(len, _SIGNS))
    _ODD_START = re.compile(r"\{|\[\s*[{\d]|```(json)?\s*[\[{]|\d{4}-\d\d-|\W*(?i:no\\?_)")
    _MAY_START_ODDLY = re.compile(r"\[?\s*|`{1,3}(j(s(on?)?)?)?\s*|\d{1,4}(-\d{0,2})?|[*`\x22\[(]*(?i:no?\\?)?")

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._shown: list[str] = []
        self._held, self._stopped = "", False

    def __call__(self, event: StreamEvent) -> None:
        if isinstance(event, Retrying):
            self._shown, self._held, self._stopped = [], "", False
        if not isinstance(event, TextDelta):
            self._emit(event)
        elif not self._stopped:
            self._feed(self._held + event.text)

    def finish(self, cleaned: str) -> None:
        """Show the rest of the step's text. If what was shown turns out not to be part of it, that is withdrawn."""
        shown = "".join(self._shown)
        if not cleaned.startswith(shown.rstrip()):
            self(Retrying("unusable_text", 1, 0))
            shown = ""
        if rest := cleaned[len(shown) :]:
            self._emit(TextDelta(rest))

    def _feed(self, text: str) -> None:
        if not self._shown:
            text = _HEADING.sub("", text).lstrip()
            if self._ODD_START.match(text) or self._MAY_START_ODDLY.fullmatch(text) or text.startswith("[evt_"):
                self._held, self._stopped = text, len(text) > 400  # longer than any heading
                return
        if sign := self._SIGN.search(text):
            safe, self._stopped = sign.start(), True
        else:
            ends = range(max(len(text) - self._LONGEST_SIGN, 0), len(text))
            safe = next((at for at in ends if text[at:] in self._BEGINNINGS), len(text))
        self._held = text[safe:]
        if safe:
            self._shown.append(text[:safe])
            self._emit(TextDelta(text[:safe]))
