"""What two linked chats share: the time zone, and whatever features keep for the person."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from zoneinfo import ZoneInfo

from bot.builtin.timezone import announce_zone
from bot.core.chat import Conversation
from bot.core.feature import Feature
from bot.core.storage import Tx
from bot.core.words import Words
from bot.store import links, people


class FollowsLinks(Feature, ABC):
    """The kind of feature that keeps data under `Person.id`, which changes when two chats are linked or parted.

    Each method gives a context manager, and the change is made inside it.
    """

    @abstractmethod
    def linking(self, tx: Tx, first: Conversation, second: Conversation) -> AbstractContextManager[None]:
        """`second` takes on the id of `first`."""

    @abstractmethod
    def parting(self, tx: Tx, first: Conversation, second: Conversation) -> AbstractContextManager[None]: ...


def join(tx: Tx, features: Sequence[Feature], first: Conversation, second: Conversation) -> list[Words]:
    """Link two chats. `first` keeps its zone, if it chose one. Returns what features say of the shared zone."""
    zone = people.chosen_zone(tx, first.address) or people.chosen_zone(tx, second.address)
    shared = ZoneInfo(zone) if zone else tx.person(first.address).zone
    said = [
        line
        for chat in (first, second)
        for line in announce_zone(tx, features, chat.address, tx.person(chat.address).zone, shared)
    ]
    with ExitStack() as followers:
        for feature in features:
            if isinstance(feature, FollowsLinks):
                followers.enter_context(feature.linking(tx, first, second))
        links.add(tx, first.address, second.address)
        people.set_zone(tx, first.address, zone)
    return list(dict.fromkeys(said))


def part(tx: Tx, features: Sequence[Feature], first: Conversation, second: Conversation) -> None:
    """Undo a link. Both chats keep the zone."""
    zone = people.chosen_zone(tx, first.address)
    with ExitStack() as followers:
        for feature in features:
            if isinstance(feature, FollowsLinks):
                followers.enter_context(feature.parting(tx, first, second))
        links.remove(tx, first.address)
        for chat in first, second:
            people.set_zone(tx, chat.address, zone)
