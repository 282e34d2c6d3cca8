"""Carries out an erasure: in the features, the history, the context and the queues, and then on disk."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bot import Entry, Erasure, Event, EventType, Feature, Host, Input, Outgoing, ResultDetails, StoreError, Tx
from bot.builtin.backups import Backups
from bot.builtin.erasure import excerpts, store
from bot.builtin.search import Search
from bot.context import chains, render
from bot.core.chat import Piece
from bot.kit.text import ERASED
from bot.runtime import overheard
from bot.runtime.parked import SEPARATOR
from bot.store import inbox, outbox, outlines, projection, turns

log = logging.getLogger(__name__)

MAX_BYTES_WHILE_RUNNING = 100_000_000
"""Nothing is stored while the database is rewritten, so a larger one is left until the next start."""


@dataclass(slots=True)
class Tally:
    """What an erasure has taken."""

    events: int = 0
    copies: int = 0
    unsent: int = 0
    lines: list[str] = field(default_factory=list)
    """What the features say that they removed."""


async def erase_files(host: Host, erasure: Erasure) -> list[str]:
    return [line for feature in host.features if (line := await feature.erase_files(host, erasure))]


def erase_rows(tx: Tx, features: Sequence[Feature], erasure: Erasure) -> Tally:
    conversation_id = erasure.conversation.id
    lines = [line for feature in features if (line := feature.erase_rows(tx, erasure))]
    if erasure.everything:
        return Tally(store.delete_everything(tx, conversation_id), lines=lines)
    if erasure.expired:  # their provenance stays, so that /forget still finds the copies
        outlines.add(tx, erasure.keys)
        excerpts.mark(tx, erasure.events)
    store.delete(tx, conversation_id, erasure.events, traced=erasure.words is not None)
    if not erasure.expired:
        store.drop_provenance(tx, erasure.keys)
    outlines.prune(tx, conversation_id)
    return Tally(len(erasure.events), lines=lines)


def forget(tx: Tx, features: Sequence[Feature], erasures: Sequence[Erasure]) -> Tally:
    """Do all that /forget does in the database."""
    total = Tally()
    for erasure in erasures:
        conversation_id = erasure.conversation.id
        if (turn := turns.get(tx, conversation_id)) and turn.key in erasure.turns:
            turns.end(tx, conversation_id)
        tally = erase_rows(tx, features, erasure)
        if not erasure.everything:
            store.rewrite(tx, conversation_id, [after for _, after in erasure.rewritten])
            for before, after in erasure.rewritten:
                excerpts.move(tx, before, after)
            _cut_from_context(tx, erasure)
        total.events += tally.events
        total.copies += len(erasure.rewritten)
        total.unsent += _clear_queues(tx, erasure)
        total.lines += tally.lines
    return total


async def clean_disk(host: Host, starting: bool = False) -> bool:
    """Remove the stray bytes of erased rows. False if the file is so large that this waits for the next start."""
    backups = host.feature(Backups)
    try:
        await host.feature(Search).purge()
        await backups.scrub()
        if starting or host.config.database.stat().st_size <= MAX_BYTES_WHILE_RUNNING:
            await backups.remove_fragments()
            return True
    except StoreError as error:
        log.warning("The database was not rewritten after an erasure. %s", error)
    return False


def _cut_from_context(tx: Tx, erasure: Erasure) -> None:
    """Take the erased words out of what the model is shown of the events that stay."""
    conversation_id = erasure.conversation.id
    rewritten = {
        after.key: (before, overheard.marked(tx, conversation_id, after)) for before, after in erasure.rewritten
    }
    entries = projection.load(tx, conversation_id)
    kept = [_rewritten(entry, *rewritten[entry.key]) if entry.key in rewritten else entry for entry in entries]
    projection.change(tx, conversation_id, entries, [_without_words(entry, erasure) for entry in kept])


def _rewritten(entry: Entry, before: Event, after: Event) -> Entry:
    """The entry of an event that has lost words. It grows no longer than compaction had left it."""
    message = replace(entry.message, reasoning=None)
    if entry.chain:
        return entry
    if isinstance(after.details, ResultDetails):
        was_whole = message.text == before.content
        length = len(after.content) if was_whole else len(message.text)
        return replace(entry, message=render.result_entry(after, length).message)
    if entry.type is EventType.INPUT:
        return replace(entry, message=replace(message, text=render.input_text(after)))
    calls = zip(message.calls, before.calls, after.calls, strict=False)  # compaction may have left out arguments
    left = tuple(new if shown == old else shown for shown, old, new in calls)
    return replace(entry, message=replace(message, text=after.content, calls=left))


def _without_words(entry: Entry, erasure: Erasure) -> Entry:
    """Cut the words out of what only the entry holds: its note, its folded calls and the model's reasoning."""

    def cut(text: str) -> str:
        return erasure.cut(text, entry.turn or entry.key)

    if entry.note:
        # The input's own key among them says that the note has other words too.
        entry = replace(entry, note=cut(erasure.cut_copy(entry.note, [*entry.sources, entry.key])))
    if chain := entry.chain:
        left = replace(chain, remarks=tuple(map(cut, chain.remarks)), calls=tuple(map(cut, chain.calls)))
        entry = chains.with_chain(entry, left) if left != chain else entry
    if (reasoning := entry.message.reasoning) and cut(reasoning.text) != reasoning.text:
        entry = replace(entry, message=replace(entry.message, reasoning=None))
    return replace(entry, sources=tuple(key for key in entry.sources if key not in erasure.keys))


def _clear_queues(tx: Tx, erasure: Erasure) -> int:
    """Erase from the inbox, the outbox and the open turn, and say how many undelivered messages went."""
    conversation_id = erasure.conversation.id
    if not erasure.everything:
        for row_id, item in inbox.waiting(tx, conversation_id).items():
            if (kept := _input_without(item, erasure)) is None:
                inbox.remove(tx, [row_id])
            elif kept != item:
                store.reword_waiting(tx, row_id, kept)
        if turn := turns.get(tx, conversation_id):
            left = [kept for item in turn.inputs if (kept := _input_without(item, erasure))]
            store.reword_turn(tx, conversation_id, left or [turn.inputs[0].model_copy(update={"text": ERASED})])
    # A ping goes to both queues at once, so one that is still in the inbox came after the command.
    later = {
        item.metadata.get("outbox_id")
        for _, item in inbox.waiting(tx, conversation_id).items()
        if item.source == "notify"
    }
    withdrawn = 0
    for row in outbox.unsent(tx, conversation_id):
        row_id, message, file_name = row.id, row.message, row.file_name
        if erasure.everything:
            rest = message if row_id in later else None
        else:
            rest = None if file_name and _file_goes(message, erasure) else _message_without(message, erasure)
        if rest is None:
            outbox.remove(tx, row_id)
            withdrawn += 1
        elif rest != message:
            outbox.reword(tx, row_id, rest)
    return withdrawn


def _file_goes(message: Outgoing, erasure: Erasure) -> bool:
    """Whether a file that waits to be sent may hold erased words. Nothing can be cut out of one."""
    if message.export:
        return bool(erasure.events or erasure.rewritten)
    return not (erasure.keys | {before.key for before, _ in erasure.rewritten}).isdisjoint(message.sources)


def _input_without(item: Input, erasure: Erasure) -> Input | None:
    versions = {(event.time, event.source_id, event.sender) for event in erasure.events if event.source_id}
    if erasure.takes(item.origin) or (item.time, item.message_id, item.sender.address) in versions:
        return None
    text = erasure.cut_copy(item.text, item.sources)
    text = erasure.cut(text, item.origin.turn) if item.origin and item.origin.turn else text
    addresses = item.addresses if text == item.text else tuple(each for each in item.addresses if each in text)
    return item.model_copy(
        update={
            "text": text,
            "addresses": addresses,
            "scheduled": item.scheduled if text == item.text else item.scheduled and "…",  # it quotes the text
            "quote": erasure.words.cut_quote(item.quote) if item.quote and erasure.words else item.quote,
        }
    )


def _message_without(message: Outgoing, erasure: Erasure) -> Outgoing | None:
    pieces = list(message.pieces) or [Piece(length=len(message.text), origin=message.origin, sources=message.sources)]
    kept, start = [], 0
    for piece in pieces:
        text, start = message.text[start : start + piece.length], start + piece.length + len(SEPARATOR)
        if not erasure.takes(piece.origin):
            text = erasure.cut_copy(text, piece.sources)
            text = erasure.cut(text, piece.origin.turn) if piece.origin else text
            kept.append((text, piece.model_copy(update={"length": len(text)})))
    if not kept or [text for text, _ in kept] == [ERASED]:
        return None
    left = tuple(piece for _, piece in kept) if message.pieces else ()
    return message.model_copy(update={"text": SEPARATOR.join(text for text, _ in kept), "pieces": left})
