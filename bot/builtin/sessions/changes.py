"""Tells a page how its timeline differs from what it last drew."""

import hashlib
from collections.abc import Mapping, Sequence

from cachetools import LRUCache
from pydantic import BaseModel

from bot.builtin.sessions.items import Item

MAX_ITEMS_REMEMBERED = 50_000


class Difference(BaseModel, frozen=True):
    cursor: str
    """Names this state. The same items give the same cursor, in any tab and after any restart."""
    order: list[str]
    """The ids of all the items. Whatever else the page shows has gone."""
    changed: list[Item]


class Cursors:
    """Remembers what recent cursors stood for, as hashes, so that it keeps nobody's words."""

    def __init__(self) -> None:
        self._known: LRUCache[str, Mapping[str, bytes]] = LRUCache(MAX_ITEMS_REMEMBERED, lambda known: len(known) + 1)

    def since(self, cursor: str, items: Sequence[Item], also: object) -> Difference:
        """The difference from that cursor's state. For a cursor that is not known, it is a whole snapshot."""
        hashes = {item.id: hashlib.blake2s(ascii(item).encode(), digest_size=12).digest() for item in items}
        earlier = self._known.get(cursor, {})
        now = hashlib.blake2s(b"".join([repr(also).encode(), *hashes.values()]), digest_size=12).hexdigest()
        if len(hashes) < MAX_ITEMS_REMEMBERED:
            self._known[now] = hashes
        changed = [item for item in items if now != cursor and earlier.get(item.id) != hashes[item.id]]
        return Difference(cursor=now, order=list(hashes), changed=changed)
