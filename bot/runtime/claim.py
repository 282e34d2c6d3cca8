"""How a turn begins: one transaction takes a batch from the inbox into the history."""

from dataclasses import dataclass
from itertools import takewhile
from zoneinfo import ZoneInfo

from bot.context import render
from bot.core.chat import Conversation, Input, Role
from bot.core.config import Config
from bot.core.events import Entry, Event, EventType, InputDetails
from bot.core.storage import Tx
from bot.kit.links import fingerprints
from bot.runtime import overheard
from bot.runtime.workers import Later
from bot.store import archives, conversations, corrections, events, inbox, people, projection, turns, versions
from bot.store.access import Access
from bot.store.corrections import MAX_BATCH

Rows = list[tuple[int, Input]]


@dataclass(frozen=True, slots=True)
class Claim:
    conversation: Conversation
    turn: turns.OpenTurn
    role: Role | None
    """None if the sender has lost access since."""
    zone: ZoneInfo
    block: str
    entries: list[Entry]


def claim_turn(
    tx: Tx, conversation_id: int, config: Config, access: Access, answers_edits: bool = True
) -> tuple[Claim | None, Later]:
    """The unfinished turn if there is one, else a new one; and when to look at the inbox again."""
    if turn := turns.get(tx, conversation_id):
        turns.note_progress(tx, conversation_id, _newest_step(projection.load(tx, conversation_id), turn.key))
        turns.count_attempt(tx, conversation_id)
        return open_claim(tx, conversation_id, config, access), 0
    if not (waiting := inbox.next_inputs(tx, conversation_id, MAX_BATCH + 1)):
        return None, None
    if answers_edits:
        waiting = [(row_id, versions.edit_as_request(tx, conversation_id, item) or item) for row_id, item in waiting]
    if hold := inbox.seconds_to_hold(waiting, tx.clock.now_ms()):
        return None, hold
    batch, conversation = _next_batch(waiting), conversations.get(tx, conversation_id)
    inbox.remove(tx, (row_id for row_id, _ in batch))
    later = 0 if len(batch) < len(waiting) else None
    if batch[0][1].idle_only and any(item.answer != "none" for _, item in waiting[1:]):
        return None, later
    return _take_in(tx, conversation, tuple(item for _, item in batch), config, access), later


def take_in_unanswered(tx: Tx, conversation_id: int, config: Config, access: Access) -> None:
    """Move into the history the inputs at the head of the inbox that want no turn, unless a turn is open."""
    if turns.get(tx, conversation_id):
        return
    while (waiting := inbox.next_inputs(tx, conversation_id, 1)) and waiting[0][1].answer == "none":
        claim_turn(tx, conversation_id, config, access, answers_edits=False)


def join_turn(tx: Tx, conversation_id: int, config: Config, access: Access) -> Claim | None:
    """Make the messages that wait to join the open turn part of it. Every call of that turn must have its result."""
    turn, rows = turns.get(tx, conversation_id), corrections.waiting(tx, conversation_id).ready
    if turn and rows:
        conversation = conversations.get(tx, conversation_id)
        inbox.remove(tx, [*(row_id for row_id, _ in rows), *corrections.passed_over(tx, conversation_id, rows)])
        turns.extend(tx, conversation_id, (*turn.inputs, *(item for _, item in rows)))
        zone = people.history_zone(tx, conversation, turn.inputs[0].sender.address, config.zone)
        for _, item in rows:
            _record(tx, conversation, _event(item, 0, turn.key, config.entry_agent.memory.path), zone)
    return open_claim(tx, conversation_id, config, access)


def open_claim(tx: Tx, conversation_id: int, config: Config, access: Access) -> Claim | None:
    """The unfinished turn, as stored."""
    if not (turn := turns.get(tx, conversation_id)):
        return None
    conversation = conversations.get(tx, conversation_id)
    zone = people.zone_in(tx, conversation, turn.inputs[0].sender.address, config.zone)
    role = _role(tx, access, conversation, turn.inputs)
    return Claim(
        conversation, turn, role, zone, archives.block(tx, conversation_id), projection.load(tx, conversation_id)
    )


def _newest_step(entries: list[Entry], turn: int) -> int:
    """The key of the turn's latest step or result, or 0. A child agent's do not count, since a crash undoes them."""
    steps = (entry for entry in entries if entry.turn == turn and entry.type is not EventType.INPUT)
    return max((entry.chain.last_key if entry.chain else entry.key for entry in steps), default=0)


def _next_batch(waiting: Rows) -> Rows:
    first = waiting[0][1]
    if _asks_nothing(first):
        return list(takewhile(lambda row: _asks_nothing(row[1]), waiting[:MAX_BATCH]))
    if first.hold_until:  # talk that falls among an album's photos must not split it
        waiting = [row for row in waiting if not row[1].aside]
    return list(takewhile(lambda row: _belong_together(first, row[1]), waiting[:MAX_BATCH]))


def _take_in(
    tx: Tx, conversation: Conversation, inputs: tuple[Input, ...], config: Config, access: Access
) -> Claim | None:
    """Make the inputs events and, if they want an answer, begin their turn."""
    conversation_id, first, agent = conversation.id, inputs[0], config.entry_agent
    shown_in = people.history_zone(tx, conversation, first.sender.address, config.zone)
    if _asks_nothing(first):
        said = [_event(item, 0, None, agent.memory.path) for item in inputs]
        overheard.take_in(tx, conversation, said, shown_in, agent.usual_tokens)
        return None
    role = _role(tx, access, conversation, inputs)
    zone = people.zone_in(tx, conversation, first.sender.address, config.zone)
    turn_key = events.next_key(tx) if first.answer != "none" and role is not None else None
    for item in inputs:
        if item.aside and turn_key:
            versions.withdraw_answer(tx, conversation_id, item)
        key = turn_key if turn_key and item is first else 0  # a turn is named by its first input's key
        _record(tx, conversation, _event(item, key, turn_key, agent.memory.path), shown_in)
    if turn_key is None:
        return None
    turns.begin(tx, conversation_id, turn := turns.OpenTurn(turn_key, inputs))
    return Claim(
        conversation, turn, role, zone, archives.block(tx, conversation_id), projection.load(tx, conversation_id)
    )


def _record(tx: Tx, conversation: Conversation, event: Event, zone: ZoneInfo) -> None:
    shown = overheard.marked(tx, conversation.id, events.append(tx, conversation.id, event))
    projection.put(tx, conversation.id, render.input_entry(shown, zone, in_group=conversation.group is not None))


def _asks_nothing(item: Input) -> bool:
    return bool(item.aside) and item.answer == "none"


def _belong_together(a: Input, b: Input) -> bool:
    if b.aside and a is not b and (not a.aside or a.message_id == b.message_id):
        return False  # a second edit is judged against the first, once that is stored
    return (a.sender.address, a.source, a.answer) == (
        b.sender.address,
        b.source,
        b.answer,
    )


def _role(tx: Tx, access: Access, conversation: Conversation, inputs: tuple[Input, ...]) -> Role | None:
    current = access.role(tx, inputs[0].sender, conversation.group)
    return None if current is None else min(current, *(item.role for item in inputs))


def _event(item: Input, key: int, turn: int | None, namespace: str) -> Event:
    sender, is_said = item.sender, item.source == "user"
    details = InputDetails(
        source=None if is_said else item.source,
        role=item.role.name.lower() if is_said else None,
        username=sender.username if is_said else "",
        quote=item.quote,
        quotes_bot=item.quotes_bot,
        attachments=item.attachments,
        aside=item.aside,
        metadata=item.metadata,
        origin=item.origin,
        sources=item.sources,
        outside=item.outside,
        addresses=fingerprints(item.addresses),
    )
    return Event(
        EventType.INPUT,
        item.time,
        item.text,
        key,
        turn,
        namespace,
        sender.name,
        sender.address,
        item.message_id,
        details,
    )
