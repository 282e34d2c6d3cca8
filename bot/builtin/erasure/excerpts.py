"""Marks where other events repeat one that expires, so that /forget can still learn its words from them."""

from collections.abc import Iterable, Sequence

from bot import Event, Tx
from bot.builtin.erasure import store
from bot.builtin.erasure.wording import Wording
from bot.kit.history import original
from bot.store import events


def mark(tx: Tx, expiring: Sequence[Event]) -> None:
    """Mark each event's words in the turns that were handed it, and drop the marks in the events themselves."""
    for source in expiring:
        holders = store.ever_made_from(tx, source.key)
        turns = {(conversation_id, holder.turn) for conversation_id, holder in holders if holder.turn}
        handed = [*(holder for _, holder in holders), *(each for turn in turns for each in events.of_turn(tx, *turn))]
        if later := {each.key: each for each in handed if each.key > source.key and not each.is_persons}:
            _mark(tx, source.key, original(source), later.values())
    tx.executemany("DELETE FROM excerpts WHERE key = ?", [(event.key,) for event in expiring])


def move(tx: Tx, before: Event, after: Event) -> None:
    """Mark an event again after words were cut out of it."""
    rows = tx.execute("DELETE FROM excerpts WHERE key = ? RETURNING source, start, stop", (before.key,)).fetchall()
    for source, start, stop in rows:
        _mark(tx, source, original(before)[start:stop], [after])


def words_of(tx: Tx, key: int) -> list[str]:
    """What other events still have of the expired one, longest first."""
    rows = tx.execute("SELECT key, start, stop FROM excerpts WHERE source = ?", (key,)).fetchall()
    texts = {event.key: original(event) for event in store.with_keys(tx, {holder for holder, _, _ in rows})}
    found = dict.fromkeys(texts[holder][start:stop] for holder, start, stop in rows if holder in texts)
    return sorted(found, key=len, reverse=True)


def _mark(tx: Tx, source: int, text: str, holders: Iterable[Event]) -> None:
    wordings = Wording([text], verbatim=True), Wording([text])
    rows = [(source, each.key, *span) for each in holders for one in wordings for span in one.find(original(each))]
    tx.executemany("INSERT INTO excerpts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET stop = max(stop, ?4)", rows)
