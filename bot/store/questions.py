"""Requests for approval that have been put to people. They are stored so that an answer outlasts a restart."""

from typing import Literal

from pydantic import BaseModel

from bot.core.storage import Tx
from bot.core.words import Words
from bot.store import state

_OWNER = "approvals"


class Question(BaseModel, frozen=True):
    """It holds none of the call's arguments, and so nothing that /forget would have to find."""

    id: str
    conversation: int
    turn: int | None
    by_child: bool
    requester: str
    tool: str
    level: Literal["confirm", "approve"]
    offer: tuple[str, Words] | None = None
    """The name and label of the permission that "always" would give."""
    time: int
    key: int
    """Events from this key on came after it."""
    asked_in: frozenset[int] = frozenset()
    delivered_to: frozenset[int] = frozenset()
    """The chats that had received it before a restart had it sent again."""
    verdict: Literal["approved", "rejected", "interrupted"] | None = None


def stored(tx: Tx) -> list[Question]:
    rows = tx.execute("SELECT value FROM state WHERE conversation_id = ? AND owner = ?", (state.WHOLE_BOT, _OWNER))
    return [Question.model_validate_json(value) for (value,) in rows]


def get(tx: Tx, question_id: str) -> Question | None:
    found = state.get(tx, state.WHOLE_BOT, _OWNER, question_id)
    return Question.model_validate(found) if found else None


def put(tx: Tx, question: Question) -> None:
    state.put(tx, state.WHOLE_BOT, _OWNER, question.id, question.model_dump(mode="json"))


def remove(tx: Tx, question_id: str) -> None:
    state.put(tx, state.WHOLE_BOT, _OWNER, question_id, None)
