"""Takes erased words out of what the model is shown of the events that stay."""

from dataclasses import replace

from bot.context import chains, render
from bot.core.events import Entry, Event, EventType, ResultDetails
from bot.core.feature import Erasure
from bot.core.storage import Tx
from bot.runtime import overheard
from bot.store import projection


def cut_from_context(tx: Tx, erasure: Erasure) -> None:
    here = erasure.conversation.id
    rewritten = {after.key: (before, overheard.marked(tx, here, after)) for before, after in erasure.rewritten}
    entries = projection.load(tx, here)
    kept = [_rewritten(entry, *rewritten[entry.key]) if entry.key in rewritten else entry for entry in entries]
    projection.change(tx, here, entries, [_without_words(entry, erasure) for entry in kept])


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
    """What only the entry holds: its note, its folded calls and the model's reasoning."""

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
