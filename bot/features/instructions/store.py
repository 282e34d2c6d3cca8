"""The stored instructions. Each belongs to a private chat, to a group with its topics, or to every chat."""

from dataclasses import dataclass

from bot import Conversation, Origin, Tx

CHANGED = "instructions.changed"
EVERYWHERE = 0
"""Stands for a conversation's id in the instructions that hold in every chat."""

MIGRATIONS = (
    """
    CREATE TABLE instructions (
        id INTEGER PRIMARY KEY,
        conversation_id INTEGER NOT NULL, -- where it holds; 0 is everywhere
        text TEXT NOT NULL,
        given_in INTEGER NOT NULL, -- the conversation in which it was given
        turn INTEGER, -- NULL if it was typed after the command
        person TEXT NOT NULL
    );
    CREATE INDEX instructions_by_conversation ON instructions (conversation_id);
    CREATE INDEX instructions_by_origin ON instructions (given_in);
    """,
)


@dataclass(frozen=True, slots=True)
class Instruction:
    id: int
    text: str
    origin: Origin


def holder_of(tx: Tx, conversation: Conversation) -> int | None:
    """The conversation that keeps this one's instructions: itself, or for a topic its group, if that has one yet."""
    holder = tx.find_conversation(conversation.group) if conversation.group else conversation
    return holder.id if holder else None


def held_by(tx: Tx, holder: int | None) -> list[Instruction]:
    return _where(tx, "conversation_id = ?", holder)


def written_by_model(tx: Tx, conversation_id: int) -> list[Instruction]:
    """Those that the model wrote in this conversation, wherever they hold."""
    return _where(tx, "given_in = ? AND turn IS NOT NULL", conversation_id)


def add(tx: Tx, holder: int, text: str, origin: Origin) -> None:
    row = (holder, text, origin.conversation, origin.turn, origin.person)
    tx.execute("INSERT INTO instructions VALUES (NULL, ?, ?, ?, ?, ?)", row)
    tx.announce(CHANGED, holder)


def reword(tx: Tx, instruction: Instruction, text: str) -> None:
    tx.execute("UPDATE instructions SET text = ? WHERE id = ?", (text, instruction.id))
    tx.announce(CHANGED, EVERYWHERE)


def remove(tx: Tx, instructions: list[Instruction]) -> None:
    for instruction in instructions:
        tx.execute("DELETE FROM instructions WHERE id = ?", (instruction.id,))
        tx.announce(CHANGED, EVERYWHERE)


def _where(tx: Tx, condition: str, value: int | None) -> list[Instruction]:
    query = f"SELECT id, text, given_in, turn, person FROM instructions WHERE {condition} ORDER BY id"
    return [
        Instruction(number, text, Origin(conversation=given_in, turn=turn, person=person))
        for number, text, given_in, turn, person in tx.execute(query, (value,))
    ]
