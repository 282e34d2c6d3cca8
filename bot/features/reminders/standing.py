"""Lets another feature's standing work, such as a watch, be listed and cancelled with the reminders."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from bot import Context, Feature, Sender, Tx
from bot.features.reminders import store


@dataclass(frozen=True, slots=True)
class Standing:
    """One line of /reminders: "#7 timing · text"."""

    number: int
    sender: Sender
    """Who set it. They and the group's admins see it, and may cancel it."""
    timing: str
    text: str
    """What it is about. It is shortened for the list, but any of its words can name it."""
    turn: int | None = None
    """The turn that set it, so that erasing that turn also cuts it out of old listings."""


class ListedWithReminders(Feature, ABC):
    """The kind of feature whose standing work is in /reminders and the `reminders` tool."""

    @abstractmethod
    def standing(self, tx: Tx, ctx: Context) -> Sequence[Standing]:
        """Everyone's items in the conversation, worded in `ctx.language`."""

    @abstractmethod
    def cancel_standing(self, tx: Tx, conversation_id: int, number: int) -> None:
        """End an item that `standing` gave. The sender's right to do so has been checked."""

    def new_number(self, tx: Tx) -> int:
        """A number for a new item, which no reminder or other item has had or will have."""
        return store.reserve_id(tx)
