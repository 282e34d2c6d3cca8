"""What the bot knows of its rooms, and above all which of them are private."""

from pydantic import BaseModel

from adapters.matrix.api import list_at, number_at, text_at
from adapters.matrix.state import State
from bot import Json

ROOMS = "rooms/"
MAX_EDITS_KEPT = 50


class Waiting(BaseModel):
    """A message that waits for its key, or behind one that does. The homeserver keeps the message itself."""

    event: str
    sender: str
    since: int
    key: str | None
    """The id of the key that it lacks."""
    private: bool
    """Whether the room was private when it was written."""


class Room(BaseModel):
    id: str
    joined: bool = False
    name: str = ""
    encrypted: bool = False
    """Once true it stays so, whatever the room's state says later."""
    person: str | None = None
    """The first person other than the bot that the room has had."""
    person_is_in: bool = False
    shared_since: int | None = None
    """When anybody else got a way to read the room. It is a group from then on, even if they leave."""
    last_private_message: int = 0
    """When its person last wrote here in private, or invited the bot. 0 if the bot never knew the room as private."""
    creators: list[str] = []
    """Those whose power is unlimited, as it is from room version 12 on."""
    predecessor: str = ""
    waiting: list[Waiting] = []
    edits: dict[str, str] = {}
    """For the latest edits, the message that each changed. A redaction removes that link from the event."""

    @property
    def is_private(self) -> bool:
        return self.person is not None and self.shared_since is None

    def apply(self, event: Json, me: str) -> None:
        """Take in a state event."""
        key, content = event["state_key"], event.get("content")
        match event["type"], key:
            case "m.room.member", _ if key != me:
                membership = text_at(content, "membership")
                self.person = self.person or key
                if key == self.person:
                    self.person_is_in = membership in ("join", "invite")
                else:
                    self.share(event)
            case "m.room.join_rules", "" if text_at(content, "join_rule") != "invite":
                self.share(event)
            case "m.room.history_visibility", "" if text_at(content, "history_visibility") == "world_readable":
                self.share(event)
            case "m.room.third_party_invite", _:
                self.share(event)
            case "m.room.encryption", "":
                self.encrypted = True
            case "m.room.name", "":
                self.name = text_at(content, "name")
            case "m.room.create", "":
                self.predecessor = text_at(content, "predecessor", "room_id")
                if (version := text_at(content, "room_version")).isdecimal() and int(version) >= 12:
                    self.creators = [event["sender"], *map(str, list_at(content, "additional_creators"))]

    def note_edit(self, edit: str, original: str) -> None:
        self.edits = dict([*self.edits.items(), (edit, original)][-MAX_EDITS_KEPT:])

    def share(self, event: Json) -> None:
        """Make it a group from this event on."""
        if self.shared_since is None:
            self.shared_since = number_at(event, "origin_server_ts") or 0


class Rooms:
    """The rooms as of the stored sync position. Each is a copy, which the caller may change."""

    def __init__(self, state: State) -> None:
        self._state = state

    def get(self, room_id: str) -> Room:
        return Room.model_validate(self._state.get(ROOMS + room_id) or {"id": room_id})

    def stored(self) -> dict[str, Json]:
        return self._state.under(ROOMS)

    def of_person(self, person: str) -> list[Room]:
        """The rooms that are or were private with the person, the latest in use first."""
        theirs = (Room.model_validate(each) for each in self.stored().values() if each.get("person") == person)
        private = (room for room in theirs if room.last_private_message)
        return sorted(private, key=lambda room: room.last_private_message, reverse=True)
