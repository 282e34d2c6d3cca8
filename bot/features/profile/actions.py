"""The changes that extraction may ask for. Whatever is in doubt is left out."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from bot import Event, Tx
from bot.features.profile import store
from bot.features.profile.entries import Editor, NotKept, name_for
from bot.features.profile.store import Priority
from bot.kit.text import parse_key

MAX_ACTIONS = 40


class Action(BaseModel, frozen=True):
    type: Literal[
        "set_cardinal",
        "add_central",
        "remove_central",
        "add_secondary",
        "set_requirement",
        "remember",
        "update",
        "forget",
        "skip",
    ]
    name: str | None = None
    fact: str | None = None
    trait: str | None = None
    traits: list[str] | None = Field(default=None, max_length=MAX_ACTIONS)
    source: str | None = None


class _Reply(BaseModel):
    actions: list[Action] = Field(max_length=MAX_ACTIONS)


_LAYERS: dict[str, Priority] = {
    "set_cardinal": "cardinal",
    "add_secondary": "secondary",
    "set_requirement": "requirement",
    "remember": "key_fact",
}


def parse(reply: str) -> list[Action] | None:
    """None if any of it is malformed. Models like to put a code fence or a remark around their JSON."""
    try:
        return _Reply.model_validate_json(reply[reply.find("{") : reply.rfind("}") + 1]).actions
    except ValidationError:
        return None


def apply(tx: Tx, editor: Editor, action: Action, said: Sequence[Event]) -> None:
    """An action that names no source cites all that was said. One that names anything else is invented."""
    sources = [event for event in said if not action.source or event.key == parse_key(action.source)]
    if not sources:
        return
    name, text = action.name or "", action.fact or action.trait or ""
    traits = action.traits or [text]

    def remember(name: str, text: str, priority: Priority | None) -> None:
        with suppress(NotKept):
            editor.remember(tx, name, text, sources, priority, scope=None)

    match action.type:
        case "add_central":
            for trait in traits:
                if not editor.find(tx, trait):
                    remember(trait, trait, "central")
        case "remove_central":
            names = set(map(name_for, [name, *traits]))
            central = [memory for memory in editor.own(tx) if memory.priority == "central"]
            gone = [memory.name for memory in central if names & {memory.name, name_for(memory.text)}]
            store.remove(tx, editor.conversation, gone)
        case "update" if editor.find(tx, name):
            remember(name, text, None)
        case "forget" if memory := editor.find(tx, name):
            store.remove(tx, editor.conversation, [memory.name])
        case kind if kind in _LAYERS:
            remember(name, text, _LAYERS[kind])
