"""What a query asks for: words, a speaker and dates."""

import re
from dataclasses import dataclass
from datetime import datetime

from bot import Tx
from bot.builtin.search import queries
from bot.features.recall.dates import Period, named_periods
from bot.kit.terms import all_terms, fold, telling_terms

MAX_QUERY = 2000
MAX_TERMS = 64


@dataclass(frozen=True, slots=True)
class Query:
    terms: list[str]
    speaker_names: frozenset[str]
    """Of the one person whom it names, if it names just one. "Ana" may have been imported as "Ana Lima"."""
    periods: list[Period]
    as_spoken: str
    """The query as that person would put it, which is nearer in meaning to what they wrote."""


def understand(tx: Tx, conversation_id: int, text: str, now: datetime) -> Query:
    first = queries.first_time(tx, conversation_id) or 0
    folded = fold(text)
    periods, words = named_periods(
        folded, now, first_year=datetime.fromtimestamp(max(first, 0) / 1000, now.tzinfo).year
    )
    named = {name: found for name in queries.speakers(tx, conversation_id) if (found := _mention(name, words))}
    one_person = sorted(named, key=len, reverse=True) if len({fold(name).split()[0] for name in named}) == 1 else []
    for name in one_person:
        folded = named[name].sub(lambda match: "my" if match[1] else "i", folded)
    without_names = words
    for pattern in named.values():
        without_names = pattern.sub(" ", without_names)
    # A query that is nothing but a name, a date or small words means those very words.
    terms = telling_terms(without_names) or telling_terms(words) or all_terms(text)
    return Query(terms[:MAX_TERMS], frozenset(one_person), periods, folded)


def _mention(name: str, words: str) -> re.Pattern[str] | None:
    """A pattern for the whole name or its first word, if `words` has either."""
    whole = fold(name).split()
    if not whole or whole[0] not in words or len(whole[0]) < 2 or not telling_terms(whole[0]):
        return None
    either = f"{re.escape(' '.join(whole))}|{re.escape(whole[0])}"
    pattern = re.compile(f"(?<![a-z0-9])(?:{either})(?![a-z0-9])(['’]s)?")
    return pattern if pattern.search(words) else None
