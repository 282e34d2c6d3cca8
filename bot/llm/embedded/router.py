"""Tool calls for a model that has none: it is shown examples, and its answer is constrained to one JSON action."""

import json
import re
from collections.abc import Sequence
from itertools import zip_longest
from uuid import uuid4

from bot.core.model import Json, Message, Request, ToolCall, ToolSpec
from bot.core.prompts import Prompts

_CHAT = "chat"
_NOT_FOLLOWED = "I could not follow that, so I have done nothing. Put it like this: {example}"


class Router:
    def __init__(self, tools: Sequence[ToolSpec], prompts: Prompts, text: str) -> None:
        self.tools = [tool for tool in tools if tool.examples and tool.name != _CHAT]
        self._prompts, self._text = prompts, text
        self._named = [tool for tool in self.tools if _is_named(tool, text)]

    def request(self) -> Request:
        signatures = ", ".join(f"{tool.name}({', '.join(_shown_arguments(tool))})" for tool in self.tools)
        system = self._prompts.get("embedded-router.md", tools=signatures)
        messages = [*self._examples(), Message("user", self._text)]
        return Request(system, messages, effort="off", temperature=0, max_output_tokens=200)

    @property
    def schema(self) -> Json:
        """The JSON Schema of the answer.

        One form for each set of arguments that an example uses: left to choose, the model fills in every one.
        """
        forms: dict[tuple[str, ...], Json] = {} if self._named else {(_CHAT,): _form(_CHAT, {})}
        definitions: Json = {}
        for tool in self._named or self.tools:
            definitions |= tool.parameters.get("$defs", {})
            properties = tool.parameters.get("properties", {})
            for _, arguments in tool.examples:
                forms[tool.name, *arguments] = _form(tool.name, {name: properties.get(name, {}) for name in arguments})
        return {"anyOf": list(forms.values()), "$defs": definitions}

    def outcome(self, answer: str) -> ToolCall | str | None:
        """A call, or words for the person. None if the model chose to chat, or ran out of tokens while choosing."""
        try:
            action = json.loads(answer)
        except ValueError:
            return None
        if not (tool := next((tool for tool in self.tools if tool.name == action["tool"]), None)):
            return None
        arguments = action.get("with", {})
        if _numbers(*arguments.values()) - _numbers(self._text):  # such as a time taken from an example
            return _NOT_FOLLOWED.format(example=tool.examples[0][0])
        return ToolCall(f"call_{uuid4().hex[:12]}", tool.name, _dump(arguments))

    def _examples(self) -> list[Message]:
        """The examples, as a chat. Tools and small talk take turns, since the model favours whatever it saw last."""
        chats = [(line, {"tool": _CHAT}) for line in self._prompts.get("embedded-small-talk.md").splitlines()]
        calls = [[(text, _action(tool.name, arguments)) for text, arguments in tool.examples] for tool in self.tools]
        mixed_calls = [call for row in zip_longest(*calls) for call in row if call]
        return [
            message
            for pair in zip_longest(mixed_calls, chats)
            for text, action in filter(None, pair)
            for message in (Message("user", text), Message("assistant", _dump(action)))
        ]


def _is_named(tool: ToolSpec, text: str) -> bool:
    """Whether the text has the tool's name and the next word, as in an example: "remind me".

    Left to chat, the model promises and does not.
    """
    examples = "\n".join(request for request, _ in tool.examples)
    cues = re.findall(rf"\b{tool.name}\w* \w+", examples, re.IGNORECASE)
    return any(re.search(rf"\b{cue}\b", text, re.IGNORECASE) for cue in cues)


def _numbers(*values: object) -> set[str]:
    return {number for value in values for number in re.findall(r"[1-9]\d*", str(value))}


def _shown_arguments(tool: ToolSpec) -> list[str]:
    return list(dict.fromkeys(name for _, arguments in tool.examples for name in arguments))


def _action(name: str, arguments: Json) -> Json:
    return {"tool": name, "with": arguments} if arguments else {"tool": name}


def _form(name: str, arguments: Json) -> Json:
    return _exactly({"tool": {"const": name}} | ({"with": _exactly(arguments)} if arguments else {}))


def _exactly(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
