"""The rolling block: the digest and the sequence of cards."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from bot.core.events import Archive, Card
from bot.kit.text import format_key
from bot.kit.tokens import estimate, head

T = TypeVar("T")

MAX_EXCERPTS = 24
MAX_TO_CONDENSE = 60
MAX_CONDENSED = 600
_TOKENS_A_KEY = 3
_BRACKETED_KEY = re.compile(r"\[(?:evt_)?([0-9a-f]+)\]")


@dataclass(frozen=True, slots=True)
class BlockLimits:
    tokens: int
    card_characters: int
    keys_listed: int


def with_cards(archive: Archive, new: Sequence[Card], events: int, limits: BlockLimits) -> Archive:
    """The archive after `events` more have left, with as many cards as its limits allow."""
    cards, keys_listed = [*archive.cards, *new], min(limits.keys_listed, limits.tokens // (10 * _TOKENS_A_KEY))
    room = limits.tokens - estimate(render(archive.model_copy(update={"cards": (), "events": 1}), limits)) - 20
    room -= _TOKENS_A_KEY * max(keys_listed - len(archive.sunk_keys), 0)
    # Starred cards sink last, but get at most half the room, or in time they would leave none for what is recent.
    stars = _newest([card for card in cards if card.starred], room // 2, limits.card_characters // 2)
    room -= sum(estimate(card.line) + 1 for card in stars)
    characters = limits.card_characters - sum(len(card.line) + 1 for card in stars)
    kept = {*stars, *_newest([card for card in cards if not card.starred], room, characters)}
    sunk = [card for card in cards if card not in kept]
    changes = {
        "events": archive.events + events,
        "cards": tuple(card for card in cards if card in kept),
        "earlier": archive.earlier + len(sunk),
        "sunk_keys": _last([*archive.sunk_keys, *(card.key for card in sunk)], keys_listed),
        "undigested": _spread([*archive.undigested, *(card.key for card in new)], MAX_EXCERPTS),
        "uncondensed": _spread([*archive.uncondensed, *sunk], MAX_TO_CONDENSE),
    }
    return archive.model_copy(update=changes)


def without(archive: Archive, keys: Collection[int]) -> Archive:
    """The archive without these events.

    Nothing is left that could hold these events' words. A model's summary may hold anyone's, so those go whole.
    """
    return archive.model_copy(
        update={
            "cards": tuple(card for card in archive.cards if card.key not in keys),
            "sunk_keys": tuple(key for key in archive.sunk_keys if key not in keys),
            "undigested": tuple(key for key in archive.undigested if key not in keys),
            "uncondensed": tuple(card for card in archive.uncondensed if card.key not in keys),
            "digest": "",
            "condensed": "",
        }
    )


def render(archive: Archive, limits: BlockLimits) -> str:
    if not archive.events:
        return ""
    lines = [f"<archive> [Compacted {archive.events} historical events]"]
    if archive.digest:
        lines.append(f"〔历史综述〕{head(archive.digest, limits.tokens // 4)}")
    if 0 < estimate(archive.condensed) <= limits.tokens // 5:
        lines.append(f"- {archive.condensed}")
    lines += [card.line for card in archive.cards]
    if archive.earlier:
        lines.append(f"(earlier {archive.earlier} items retrievable)")
    if archive.sunk_keys:
        lines.append(f"recent keys={','.join(map(format_key, archive.sunk_keys))}")
    return "\n".join(lines)


def cards_to_condense(archive: Archive) -> str:
    return "\n".join(
        [*([f"- {archive.condensed}"] if archive.condensed else []), *(c.line for c in archive.uncondensed)]
    )


def is_faithful(condensed: str, archive: Archive) -> bool:
    """Whether a model's line keeps the first, the last and the starred keys of its source, and invents none."""
    source = [*_BRACKETED_KEY.findall(archive.condensed), *(format_key(card.key) for card in archive.uncondensed)]
    needed = {source[0], source[-1], *(format_key(card.key) for card in archive.uncondensed if card.starred)}
    return len(condensed) <= MAX_CONDENSED and needed <= set(_BRACKETED_KEY.findall(condensed)) <= set(source)


def _newest(cards: Sequence[Card], tokens: int, characters: int) -> list[Card]:
    kept = []
    for card in reversed(cards):
        tokens, characters = tokens - estimate(card.line) - 1, characters - len(card.line) - 1
        if tokens < 0 or characters < 0:
            break
        kept.append(card)
    return kept


def _last(items: Sequence[T], count: int) -> tuple[T, ...]:
    return tuple(items[max(len(items) - count, 0) :])


def _spread(items: Sequence[T], count: int) -> tuple[T, ...]:
    """At most `count`, taken evenly, the first and the last among them."""
    if len(items) <= count:
        return tuple(items)
    return tuple(items[index * (len(items) - 1) // (count - 1)] for index in range(count))
