import json

import pytest

from bot.core.events import Event, EventType
from bot.store import conversations, events


class Past:
    """Writes history as an import does, and reads it through the tool."""

    async def add(self, person, *texts, days_ago=30, speaker="Ana", **fields):
        """The messages are three hours apart, so that none is another's neighbour."""

        def write(db):
            here = conversations.ensure(db, person.address, person.group).id
            start = db.clock.now_ms() - days_ago * 86_400_000
            return [
                events.append(db, here, Event(EventType.INPUT, start + n * 10_800_000, text, speaker=speaker, **fields))
                for n, text in enumerate(texts)
            ]

        return await person.scenario.host.store.write(write)

    async def recall(self, person, **arguments):
        return json.loads(await person.use("recall", **arguments))

    async def search(self, person, query="", **arguments):
        return [entry["content"] for entry in (await self.recall(person, query=query, **arguments))["entries"]]


@pytest.fixture
def past():
    return Past()
