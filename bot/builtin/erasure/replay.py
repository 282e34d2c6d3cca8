"""Repeats erasures for those who missed them: a restored database, and features that were not running.

A third party's feature may work only once a bot has started it. What it misses, in a restore or because it did not
load, is kept as an outline without words, and handed to it at the next start that has it.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Self

from pydantic import BaseModel

from bot import Conversation, Erasure, Event, EventType, Feature, Host, StoreError, Tx
from bot.builtin.backups import Backups, removals
from bot.builtin.backups.removals import Erased
from bot.builtin.erasure import erasing, tracing
from bot.builtin.search import Originals, index, indexing
from bot.bundled import BUNDLED
from bot.kit.text import ERASED
from bot.loading import Broken
from bot.store import events, grants

log = logging.getLogger(__name__)

MIGRATIONS = (
    """
CREATE TABLE postponed_erasures (id INTEGER PRIMARY KEY AUTOINCREMENT, outline TEXT NOT NULL);

-- Format 13 kept them in one value.
INSERT INTO postponed_erasures (outline)
SELECT listed.value FROM state, json_each(state.value) listed WHERE owner = 'backups' AND state.key = 'postponed';
DELETE FROM state WHERE owner = 'backups' AND key = 'postponed';
""",
)


def repeat_erasures(tx: Tx, features: Sequence[Feature], erasures: Sequence[Erased]) -> int:
    """Carry out in a restored database those that it does not know of, and say how many of them found something."""
    known, count = removals.ids(tx), 0
    bundled = [each for each in features if _is_bundled(each) and not isinstance(each, Backups)]
    taking_part = [*bundled, _Postponing(with_files=_any_broken(features))]
    for erased in erasures:
        if erased.id not in known and (conversation := tx.find_conversation(erased.address)):
            removals.remove_waiting(tx, conversation.id, erased)
            count += _repeat(tx, taking_part, conversation, erased)
            removals.note_fragments(tx)
        removals.add(tx, erased)
    return count


def repeat_revocations(tx: Tx, addresses: Sequence[str]) -> list[str]:
    """Revoke the addresses, unless they are this database's owners. Returns those that it had not revoked."""
    newly = [address for address in addresses if not grants.statuses(tx, [address]) & {"owner", "revoked"}]
    grants.put(tx, newly, "revoked")
    return newly


def _repeat(tx: Tx, features: Sequence[Feature], conversation: Conversation, erased: Erased) -> bool:
    stored = index.keys_of(tx, conversation.id)
    keys = erased.among(stored)
    if erased.keys and not erased.keys_stay:
        _erase_again(tx, features, conversation, erased.keys[:1])  # as the person asked, which finds the same copies
        if rest := list(events.get(tx, conversation.id, keys)):
            _erase_again(tx, features, conversation, rest)
    elif not erased.keys and (erased.keys is None or erased.keys_stay) and keys == stored:
        _erase_again(tx, features, conversation, None)
    elif keys:  # of an older version's erasure, or in a backup that has events from after a /forget all
        _erase_again(tx, features, conversation, keys)
    return bool(keys)


def _erase_again(tx: Tx, features: Sequence[Feature], conversation: Conversation, keys: Sequence[int] | None) -> None:
    """Erase these messages, or with None everything, with no bot running."""
    for each in index.with_work(tx):  # quotes are found through the index, in other conversations too
        while documents := indexing.prepare(tx, Originals(features), each):
            index.add(tx, each, documents)
    if keys is None:
        erasing.forget(tx, features, tracing.trace_everything(tx, features, conversation).erasures)
    elif messages := [message for key in keys if (message := tracing.message_at(tx, conversation.id, key))]:
        erasing.forget(tx, features, tracing.trace(tx, features, conversation, messages).erasures)
    index.merge_all(tx)


class _Outline(BaseModel, frozen=True):
    """An erasure that some third party's feature has yet to hear of. It holds no words."""

    conversation: int
    everything: bool
    events: list[tuple[EventType, int, int, int | None]]
    """The type, time, key and turn of each."""
    keys: frozenset[int]
    turns: frozenset[int]
    emptied: int | None
    expired: bool = False
    had_words: bool = False
    with_files: bool = False
    """Whether `erase_files` is owed too. A restore brings no files back."""
    heard_by: frozenset[str] = frozenset()
    """The features that have had it. One that cannot be imported has no name yet, so it is these that are listed."""

    @classmethod
    def of(cls, erasure: Erasure, with_files: bool, heard_by: frozenset[str] = frozenset()) -> Self:
        return cls(
            conversation=erasure.conversation.id,
            everything=erasure.everything,
            events=[(event.type, event.time, event.key, event.turn) for event in erasure.events],
            keys=erasure.keys,
            turns=erasure.turns,
            emptied=erasure.emptied,
            expired=erasure.expired,
            had_words=erasure.words is not None,
            with_files=with_files,
            heard_by=heard_by,
        )

    def erasure(self, tx: Tx) -> Erasure:
        return Erasure(
            tx.conversation(self.conversation),
            [Event(kind, time, "", key, turn) for kind, time, key, turn in self.events],
            self.everything,
            self.expired,
            keys=self.keys,
            turns=self.turns,
            emptied=self.emptied,
            words=_LostWords(self.keys) if self.had_words else None,
        )


@dataclass(frozen=True, slots=True)
class _LostWords:
    """`ErasedWords` once the words are gone. A copy is known only by its sources, and goes whole."""

    keys: frozenset[int]

    def cut(self, text: str, written: int | None) -> str:
        return text

    def cut_copy(self, text: str, sources: Sequence[int]) -> str:
        return text if self.keys.isdisjoint(sources) else ERASED

    def cut_quote(self, quote: str) -> str:
        return quote


class _Postponing(Feature):
    """Stands in for third parties' features during a restore."""

    def __init__(self, with_files: bool) -> None:
        super().__init__("postponing")
        self._with_files = with_files

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        _save(tx, _Outline.of(erasure, self._with_files))


def postpone_for_broken(tx: Tx, erasure: Erasure, features: Sequence[Feature]) -> None:
    """Keep the erasure for later if an installed feature has failed to load."""
    if _any_broken(features):
        heard_by = frozenset(each.name for each in _third_parties(features))
        _save(tx, _Outline.of(erasure, with_files=True, heard_by=heard_by))


async def finish_postponed(host: Host) -> None:
    """Hand third parties' features the erasures that they have missed. One that fails has them at the next start."""
    postponed, features = await host.store.read(_load), _third_parties(host.features)
    names, has_erased = {each.name for each in features}, False
    for row_id, outline in postponed.items():
        for feature in [each for each in features if each.name not in outline.heard_by]:
            heard = outline.model_copy(update={"heard_by": outline.heard_by | {feature.name}})
            try:
                if outline.with_files:
                    await feature.erase_files(host, await host.store.read(outline.erasure))
                await host.store.persist(_erase_rows, feature, heard, row_id)
            except StoreError:
                raise
            except Exception:
                log.exception("The feature %s failed to erase what it had missed.", feature.name)
            else:
                outline, has_erased = heard, True
        if names <= outline.heard_by and not _any_broken(host.features):
            await host.store.persist(_delete, row_id)
    if has_erased:
        await host.feature(Backups).scrub()
        await host.feature(Backups).remove_fragments()


def _erase_rows(tx: Tx, feature: Feature, outline: _Outline, row_id: int) -> None:
    feature.erase_rows(tx, erasure := outline.erasure(tx))
    _save(tx, outline, row_id)
    if not erasure.expired:
        removals.owe_again(tx, erasure.conversation)  # the copies kept what the live database still had
        removals.note_fragments(tx)


def _load(tx: Tx) -> dict[int, _Outline]:
    rows = tx.execute("SELECT id, outline FROM postponed_erasures ORDER BY id")
    return {row_id: _Outline.model_validate_json(outline) for row_id, outline in rows}


def _save(tx: Tx, outline: _Outline, row_id: int | None = None) -> None:
    tx.execute("INSERT OR REPLACE INTO postponed_erasures VALUES (?, ?)", (row_id, outline.model_dump_json()))


def _delete(tx: Tx, row_id: int) -> None:
    tx.execute("DELETE FROM postponed_erasures WHERE id = ?", (row_id,))


def _third_parties(features: Sequence[Feature]) -> list[Feature]:
    """The features that have loaded and do not come with Cardloop."""
    return [each for each in features if not _is_bundled(each) and not isinstance(each, Broken)]


def _is_bundled(feature: Feature) -> bool:
    return type(feature) in _bundled_classes()


@cache
def _bundled_classes() -> frozenset[type]:
    return frozenset(map(resolve_name, BUNDLED))


def _any_broken(features: Sequence[Feature]) -> bool:
    return any(isinstance(each, Broken) for each in features)
