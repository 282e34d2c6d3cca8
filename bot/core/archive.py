"""What stands in for the events that have left a conversation's context."""

from pydantic import BaseModel


class Card(BaseModel, frozen=True):
    key: int
    line: str
    starred: bool = False
    words: str = ""
    """The part of `line` that comes from the event's text. These four let /forget reach a card whose event expired."""
    words_at: int = 0
    """Where in `line` they begin."""
    turn: int | None = None
    sender: str = ""


class Archive(BaseModel, frozen=True):
    events: int = 0
    """How many have left, in all."""
    cards: tuple[Card, ...] = ()
    earlier: int = 0
    """How many cards have sunk out of sight."""
    sunk_keys: tuple[int, ...] = ()
    digest: str = ""
    condensed: str = ""
    """One line, with keys, for the cards that have sunk."""
    undigested: tuple[int, ...] = ()
    uncondensed: tuple[Card, ...] = ()
