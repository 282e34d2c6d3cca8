"""Implements `Tx` over one SQLite connection."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from zoneinfo import ZoneInfo

from pydantic import JsonValue

from bot.context import render
from bot.core.chat import Conversation, Input, Outgoing, Role, Sender
from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.events import Entry, Event, EventType
from bot.core.storage import Job, Parameters, Pending, Person, Tx, Unsent
from bot.store import (
    conversations,
    events,
    exposure,
    grants,
    inbox,
    jobs,
    names,
    outbox,
    people,
    projection,
    state,
    turns,
)
from bot.store.access import Access

_CONTROL = re.compile(r"(?:[\s;]|--.*|/\*(?s:.*?)\*/)*+(BEGIN|COMMIT|END|ROLLBACK|SAVEPOINT|RELEASE)\b", re.IGNORECASE)


@lru_cache(maxsize=1024)
def _checked(sql: str) -> str:
    """Units share a transaction, so one that ended it would commit or undo the others' work."""
    if found := _CONTROL.match(sql):
        raise ValueError(f"A unit of work cannot run {found[1]}. Return to commit it, or raise to undo it.")
    return sql


class Transaction:
    def __init__(self, db: sqlite3.Connection, config: Config, clock: Clock) -> None:
        self._db, self._config, self.clock = db, config, clock
        self.announced: list[tuple[str, int]] = []
        self.last_reads: list[Callable[[], None]] = []
        """Run after the commit's last unit, so that they see just what it will store."""

    def execute(self, sql: str, parameters: Parameters = (), /) -> sqlite3.Cursor:
        return self._db.execute(_checked(sql), parameters)

    def executemany(self, sql: str, rows: Iterable[Parameters], /) -> sqlite3.Cursor:
        return self._db.executemany(_checked(sql), rows)

    def send(self, conversation_id: int, message: Outgoing) -> int:
        return outbox.add(self, conversation_id, message)

    def wake(self, conversation_id: int, item: Input) -> None:
        inbox.add(self, conversation_id, item)

    def schedule(self, job: Job) -> None:
        jobs.put(self, job)

    def unschedule(self, feature: str, conversation_id: int, job_id: str) -> None:
        jobs.remove(self, feature, conversation_id, job_id)

    def jobs(self, feature: str, conversation_id: int | None = None) -> list[Job]:
        return jobs.of_feature(self, feature, conversation_id)

    def announce(self, topic: str, conversation_id: int) -> None:
        self.announced.append((topic, conversation_id))

    def retract(self, topic: str, conversation_id: int) -> None:
        """Take back what this commit has announced so far. Do it last, since undoing the unit does not undo this."""
        self.announced[:] = [each for each in self.announced if each != (topic, conversation_id)]

    def state(self, owner: str, conversation_id: int | None = None) -> "_Values":
        return _Values(self, conversation_id or state.WHOLE_BOT, owner)

    def history(self, conversation_id: int) -> "_History":
        return _History(self, conversation_id)

    def queues(self, conversation_id: int) -> "_Queues":
        return _Queues(self, conversation_id)

    def pending(self) -> list[Pending]:
        return inbox.pending(self)

    def conversation(self, conversation_id: int) -> Conversation:
        return conversations.get(self, conversation_id)

    def conversations(self) -> list[Conversation]:
        return conversations.every(self)

    def platform_name(self, conversation_id: int) -> str:
        return names.kept(self, conversation_id)

    def find_conversation(self, address: str) -> Conversation | None:
        return conversations.find(self, address)

    def open_conversation(self, address: str, group: str | None = None) -> Conversation:
        return conversations.ensure(self, address, group, self._config.language or "en")

    def change_settings(self, conversation_id: int, /, **changes: str | None) -> None:
        conversations.change_settings(self, conversation_id, **changes)

    def aliases(self, address: str) -> set[str]:
        return conversations.aliases(self, address)

    def person(self, address: str) -> Person:
        person_id, other, zone = people.describe(self, address)
        addresses = (address, other) if other else (address,)
        return Person(person_id, addresses, ZoneInfo(zone) if zone else self._config.zone, zone is not None)

    def role(self, sender: Sender, conversation: Conversation) -> Role | None:
        return Access(self._config.access).role(self, sender, conversation.group)

    def owners(self) -> list[str]:
        return Access(self._config.access).owners(self)

    def let_in(self, address: str, *, as_owner: bool = False) -> None:
        if "owner" not in grants.statuses(self, [address]):
            grants.put(self, [address], "owner" if as_owner else "allowed")


@dataclass(frozen=True, slots=True)
class _Values:
    tx: Tx
    conversation_id: int
    owner: str

    def get(self, key: str) -> JsonValue:
        return state.get(self.tx, self.conversation_id, self.owner, key)

    def set(self, key: str, value: JsonValue) -> None:
        state.put(self.tx, self.conversation_id, self.owner, key, value)


@dataclass(frozen=True, slots=True)
class _History:
    tx: Tx
    conversation_id: int

    def get(self, keys: Iterable[int]) -> dict[int, Event]:
        return events.get(self.tx, self.conversation_id, keys)

    def page(self, after: Event | None = None) -> list[Event]:
        return events.page(self.tx, self.conversation_id, after)

    def of_turn(self, turn: int) -> list[Event]:
        return events.of_turn(self.tx, self.conversation_id, turn)

    def leading_to(self, last: Event, limit: int) -> list[Event]:
        return events.leading_to(self.tx, self.conversation_id, last, limit)

    def with_files(self) -> list[Event]:
        return events.with_files(self.tx, self.conversation_id)

    def context(self) -> list[Entry]:
        return projection.load(self.tx, self.conversation_id)

    def open_turn(self) -> int | None:
        return turn.key if (turn := turns.get(self.tx, self.conversation_id)) else None

    def next_key(self) -> int:
        return events.next_key(self.tx)

    def add(self, event: Event, shown_as: str | None = None) -> Entry:
        tx, conversation_id = self.tx, self.conversation_id
        if event.type not in (EventType.INPUT, EventType.OUTPUT):
            raise ValueError("Only an input or an answer can be added. Steps and results come from the turn itself.")
        if self.open_turn() != event.turn:
            raise ValueError("A conversation has one writer. Give the event the open turn, or queue it with `wake`.")
        event = events.append(tx, conversation_id, event)
        shown = event if shown_as is None else replace(event, content=shown_as)
        if event.type is EventType.OUTPUT:
            entry = render.assistant_entry(shown)
        else:
            conversation, configured = tx.conversation(conversation_id), tx.person("").zone
            zone = people.history_zone(tx, conversation, event.sender, configured)
            entry = render.input_entry(shown, zone, conversation.group is not None)
        projection.put(tx, conversation_id, entry)
        return entry

    def hide(self, keys: Iterable[int]) -> None:
        projection.remove(self.tx, self.conversation_id, keys)

    def add_sources(self, key: int, sources: Sequence[int]) -> None:
        events.add_sources(self.tx, key, sources)

    def sources_of_turn(self, turn: int) -> list[int]:
        return events.sources_of_turn(self.tx, self.conversation_id, turn)

    def note_links(self, name: str, fingerprints: Sequence[str] | None) -> None:
        exposure.note_links(self.tx, self.conversation_id, name, fingerprints)


@dataclass(frozen=True, slots=True)
class _Queues:
    tx: Tx
    conversation_id: int

    def waiting(self) -> dict[int, Input]:
        return inbox.waiting(self.tx, self.conversation_id)

    def drop(self, input_ids: Iterable[int]) -> None:
        inbox.remove(self.tx, self.waiting().keys() & set(input_ids))

    def unsent(self) -> list[Unsent]:
        return outbox.unsent(self.tx, self.conversation_id)

    def withdraw(self, message_id: int, *, only_parked: bool = False) -> None:
        outbox.withdraw(self.tx, self.conversation_id, message_id, only_parked)

    def is_blocked(self) -> bool:
        return outbox.is_blocked(self.tx, self.conversation_id)
