"""Where things come from. Whatever is made from something else records what from, when it is made."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel


class Origin(BaseModel, frozen=True):
    """The turn or command that made something: a message, an input, a task, a reminder or a profile entry."""

    conversation: int
    turn: int | None = None
    """None for a command."""
    person: str = ""
    """The address of the person on whose behalf it was made."""


@dataclass(frozen=True, slots=True)
class Note:
    """What `Feature.note` or `turn_note` returns when its text holds words that are not its own."""

    text: str
    sources: tuple[int, ...] = ()
    """The keys of the events whose words it holds, in this conversation or another."""
    outside: bool = False
    """It holds outside content: a page, a feed, or a remote agent's or MCP server's answer."""


class Derived(Protocol):
    @property
    def sources(self) -> tuple[int, ...]: ...


def sources_of(parts: Iterable[Derived]) -> tuple[int, ...]:
    """The sources of something that is made of these parts, each once."""
    return tuple(dict.fromkeys(key for part in parts for key in part.sources))
