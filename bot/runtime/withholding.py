"""Takes content out of a conversation's context, and leaves a remark in its place. The events stay stored."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bot.context import archive as rolling
from bot.context.compaction import Policy
from bot.core.events import Entry, format_key
from bot.core.host import Context
from bot.core.model import Message
from bot.core.storage import Db
from bot.store import archives, projection

LEFT_OUT = "(Left out, because it could not be processed.)"
RESULT_LEFT_OUT = "(The tool ran, but the model's provider refused its result. Do not fetch it again. Say so instead.)"


@dataclass(frozen=True, slots=True)
class Part:
    """The least that can be withheld: a message, its note, a card, the summaries, or a line of the system prompt."""

    kind: Literal["message", "note", "card", "summaries", "line"]
    key: int = 0


def parts_of(entries: Iterable[Entry]) -> list[Part]:
    parts = []
    for entry in entries:
        parts += [Part("message", entry.key), Part("note", entry.key)] if entry.note else [Part("message", entry.key)]
    return parts


def without_message(entry: Entry) -> Entry:
    """The entry with none of its words. A call and its result still pair up, as providers demand."""
    message = entry.message
    if message.role == "tool":
        return replace(entry, message=replace(message, text=RESULT_LEFT_OUT))
    if message.role == "assistant":
        calls = tuple(replace(call, arguments="{}") for call in message.calls)
        return replace(entry, message=Message("assistant", "" if calls else LEFT_OUT, calls))
    if entry.chain:
        return replace(entry, message=Message("user", LEFT_OUT), chain=replace(entry.chain, remarks=(), calls=()))
    # The heading goes too, since it holds a name, which anyone chooses.
    return replace(entry, message=Message("user", LEFT_OUT), heading=f"[evt_{format_key(entry.key)}|left out]")


def withhold(db: Db, ctx: Context, parts: Collection[Part]) -> None:
    here = ctx.conversation.id
    entries = projection.load(db, here)
    projection.change(db, here, entries, _without(entries, parts))
    if archived := [part for part in parts if part.kind in ("card", "summaries")]:
        archive = rolling.without(archives.get(db, here), {part.key for part in archived})
        archives.put(db, here, archive, rolling.render(archive, Policy.of(ctx.agent, ctx.budget, 0).block))


def _without(entries: Sequence[Entry], parts: Collection[Part]) -> Iterable[Entry]:
    for entry in entries:
        kept = without_message(entry) if Part("message", entry.key) in parts else entry
        # Not blank, or the turn would gather the same note again.
        yield replace(kept, note=LEFT_OUT) if Part("note", entry.key) in parts else kept
