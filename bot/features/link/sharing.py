"""What two linked chats share: the profile and the time zone."""

from itertools import chain, count
from zoneinfo import ZoneInfo

from bot.core.chat import Conversation
from bot.core.storage import Db
from bot.features.reminders.zones import move_reminders
from bot.store import events, links, people, profiles
from bot.store.profiles import Memory


def join(db: Db, first: Conversation, second: Conversation, default_zone: ZoneInfo) -> bool:
    """`first` keeps its zone, if it chose one. No entry is lost: one whose name is taken gets another.

    Says whether any reminder moved to the shared zone.
    """
    zone = people.chosen_zone(db, first.address) or people.chosen_zone(db, second.address)
    shared = ZoneInfo(zone) if zone else default_zone
    moved = [
        move_reminders(db, chat.address, people.zone(db, chat.address, default_zone), shared)
        for chat in (first, second)
    ]
    barred, brought = profiles.first_source(db, second, ""), _take_personal(db, second)
    links.add(db, first.address, second.address)
    people.set_zone(db, first.address, zone)
    profiles.bar_sources(db, first, "", barred)
    db.announce(profiles.CHANGED, second.id)
    taken = {memory.name: memory for chat in (second, first) for memory in profiles.visible(db, chat)}
    for memory in brought:
        if taken.get(memory.name) == memory:  # both kept it when they were last unlinked
            continue
        names = chain([memory.name], (f"{memory.name[:40].rstrip('-')}-{number}" for number in count(2)))
        name = next(name for name in names if name not in taken)
        taken[name] = memory.model_copy(update={"name": name})
        profiles.put(db, second, taken[name])
    return any(moved)


def part(db: Db, first: Conversation, second: Conversation) -> None:
    """An entry stays with the chat where it was last said; if that is not known, with both."""
    zone, barred = people.chosen_zone(db, first.address), profiles.first_source(db, first, "")
    shared = _take_personal(db, first)
    links.remove(db, first.address)
    for chat, other in (first, second), (second, first):
        people.set_zone(db, chat.address, zone)
        profiles.bar_sources(db, chat, "", barred)
        for memory in shared:
            if not events.get(db, other.id, memory.sources[-1:]):
                profiles.put(db, chat, memory)


def _take_personal(db: Db, chat: Conversation) -> list[Memory]:
    personal = [memory for memory in profiles.visible(db, chat) if memory.scope == "global"]
    profiles.remove(db, chat, [memory.name for memory in personal])
    return personal
