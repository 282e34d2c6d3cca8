"""The updates that people have given."""

from datetime import date

from pydantic import BaseModel

from bot import Origin, Tx

MIGRATIONS = (
    """
    CREATE TABLE standup_updates (
        conversation_id INTEGER NOT NULL,
        day TEXT NOT NULL,
        person TEXT NOT NULL,
        name TEXT NOT NULL,
        text TEXT NOT NULL,
        turn INTEGER, -- the turn that recorded it, by which /forget finds it
        PRIMARY KEY (conversation_id, day, person)
    );
    """,
    # A step that has been released never changes: a later version adds another.
    "ALTER TABLE standup_updates ADD COLUMN blocked INTEGER NOT NULL DEFAULT 0",
)


class Update(BaseModel, frozen=True):
    """What one person said on one day. The fields are the table's columns."""

    conversation_id: int
    day: date
    person: str
    name: str
    text: str
    turn: int | None
    blocked: bool

    @property
    def origin(self) -> Origin:
        return Origin(conversation=self.conversation_id, turn=self.turn, person=self.person)

    def shown(self) -> dict[str, object]:
        """What an export and the HTTP route give."""
        return self.model_dump(mode="json", exclude={"conversation_id", "turn"})


def save(tx: Tx, update: Update) -> None:
    """Store the update, in place of that person's earlier one of the day."""
    tx.execute(
        "REPLACE INTO standup_updates VALUES (:conversation_id, :day, :person, :name, :text, :turn, :blocked)",
        update.model_dump(mode="json"),
    )


def remove(tx: Tx, update: Update) -> None:
    tx.execute(
        "DELETE FROM standup_updates WHERE conversation_id = :conversation_id AND day = :day AND person = :person",
        update.model_dump(mode="json"),
    )


def updates(tx: Tx, conversation_id: int, day: date | None = None) -> list[Update]:
    """The conversation's updates of one day, or of all."""
    rows = tx.execute(
        "SELECT * FROM standup_updates WHERE conversation_id = :id AND (:day IS NULL OR day = :day) ORDER BY day, name",
        {"id": conversation_id, "day": day.isoformat() if day else None},
    )
    return [Update(**dict(zip(Update.model_fields, row, strict=True))) for row in rows]
