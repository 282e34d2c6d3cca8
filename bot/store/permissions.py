"""What people have allowed "always in this chat"."""

from pydantic import BaseModel

from bot.core.storage import Tx
from bot.core.words import Words
from bot.store import state

_OWNER, _KEY = "permissions", "given"


class Given(BaseModel, frozen=True):
    name: str
    label: Words
    person: str | None = None
    """Whose calls it covers. None if an owner gave it, for everyone's."""


def given(tx: Tx, conversation_id: int) -> list[Given]:
    stored = state.get(tx, conversation_id, _OWNER, _KEY)
    return [Given.model_validate(each) for each in stored] if isinstance(stored, list) else []


def give(tx: Tx, conversation_id: int, permission: Given) -> None:
    kept = [
        each for each in given(tx, conversation_id) if (each.name, each.person) != (permission.name, permission.person)
    ]
    _put(tx, conversation_id, [*kept, permission])


def take_back(tx: Tx, conversation_id: int, person: str | None) -> list[Given]:
    """Remove one person's permissions, or with None all of them, and return those that were removed."""
    before = given(tx, conversation_id)
    removed = [each for each in before if person is None or each.person == person]
    _put(tx, conversation_id, [each for each in before if each not in removed])
    return removed


def _put(tx: Tx, conversation_id: int, permissions: list[Given]) -> None:
    state.put(tx, conversation_id, _OWNER, _KEY, [each.model_dump(mode="json") for each in permissions] or None)
