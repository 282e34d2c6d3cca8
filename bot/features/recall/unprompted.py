"""Shows the model the old messages that a turn needs. It runs on every turn, so its cost has a fixed ceiling."""

from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import partial
from itertools import groupby

from bot import Context, Event, EventType, Note, Tx
from bot.builtin.search import Index, Scope, Search
from bot.features.recall import ranking
from bot.features.recall.concepts import Concept, look_up
from bot.features.recall.corrections import corrections
from bot.features.recall.need import Need, follows_up, is_remark, need_of
from bot.features.recall.query import Query, names_in, understand
from bot.features.recall.results import focus, is_anothers
from bot.kit.history import original
from bot.kit.terms import all_terms, distinctive_terms, telling_terms
from bot.kit.text import first_line, format_key
from bot.kit.times import to_ms
from bot.kit.tokens import estimate, head
from bot.kit.vocabulary import is_uncommon, is_uncommon_pair

READ_CHARACTERS = 400
MAX_TOKENS = 780
MESSAGE_TOKENS = 300
"""A longer message is shown in part, with its key."""
MAX_PROBED, RARE = 24, 20
FOLLOW_UP_MS = 30 * 60_000
EFFORT = ranking.Effort(postings=8000, hits=25, lenders=10, results=20)


@dataclass(frozen=True, slots=True)
class _Bar:
    """What a message with some need must match, and what it then gets."""

    coverage: float
    """The share of its words' weight that the best old message holds."""
    weight: float
    """That weight itself. One rare word has about 6."""
    plenty: float
    """A weight that is enough however much else was said."""
    share: float
    """Of the tokens."""
    score: float
    """The least that is shown, as a share of the best score."""


_BARS = {
    Need.CERTAIN: _Bar(0, 0, 0, 1, 0.25),
    Need.LIKELY: _Bar(0.27, 1, 12, 1, 0.25),
    Need.POSSIBLE: _Bar(0.55, 6, 24, 0.5, 0.5),
    Need.UNLIKELY: _Bar(0.7, 10, 40, 0.25, 0.7),
}


@dataclass(frozen=True, slots=True)
class Asked:
    """What a person has just said."""

    scope: Scope
    text: str
    name: str
    now: datetime
    tokens: int = MAX_TOKENS


async def note(ctx: Context) -> str | Note:
    said = "\n".join(_ends_of(item.text) for item in ctx.inputs if item.source == "user")[-2 * READ_CHARACTERS :]
    if is_remark(said) and len(distinctive_terms(said)) < 2:
        return ""
    messages = EventType.INPUT, EventType.OUTPUT
    scope = Scope(ctx.conversation.id, ctx.agent.readable_namespaces, messages, asking_turn=ctx.turn, unseen=True)
    asked = Asked(scope, said, ctx.sender.name, ctx.now().astimezone(ctx.zone), min(MAX_TOKENS, ctx.budget // 8))
    if (shown := await ctx.host.store.read(_if_indexed, asked)) is None:
        await ctx.host.feature(Search).indexer.index_batch(scope.conversation_id)
        shown = await ctx.host.store.read(recalled, asked)
    if not shown:
        return ""
    text = ctx.host.prompts.get("recall-note.md", cards=_by_day(shown, ctx.zone))
    return Note(text, tuple(event.key for event, _ in shown), any(is_anothers(ctx, event) for event, _ in shown))


def _ends_of(text: str) -> str:
    """What is asked about a long text stands at its beginning or its end."""
    half = READ_CHARACTERS // 2
    return text if len(text) <= READ_CHARACTERS else f"{text[:half]}\n{text[-half:]}"


def _if_indexed(tx: Tx, asked: Asked) -> list[tuple[Event, str]] | None:
    any_left, unindexed = Index(tx, asked.scope).out_of_context()
    if unindexed:
        return None
    return recalled(tx, asked) if any_left else []


def recalled(tx: Tx, asked: Asked) -> list[tuple[Event, str]]:
    """The messages out of the context that are worth showing, oldest first, each with its line."""
    scope, text = asked.scope, asked.text
    if is_remark(text) and not _shares_rare_words(Index(tx, scope), text):
        return []
    if follows_up(text) and len(distinctive_terms(text)) < 2:
        text = f"{_said_before(tx, asked)}\n{text}"
    query = understand(tx, scope, text, asked.now, asked.name)
    today = to_ms(asked.now.replace(hour=0, minute=0, second=0, microsecond=0))
    is_past = any(end < today for _, end in query.periods)
    if not (telling_terms(text) or is_past):
        return []
    judge = partial(need_of, text, is_about_past_or_member=is_past or query.names_someone)
    total, need = sum(query.speaker_counts.values()), judge(has_known_name=False)
    concepts = look_up(Index(tx, scope), query.terms, total, EFFORT.postings, respell=need >= Need.LIKELY)
    names = all_terms(" ".join(names_in(text)))
    bar = _BARS[need := judge(has_known_name=any(each.keys for each in concepts if each.term in names))]
    if need < Need.CERTAIN and not _clears(need, Index(tx, scope), concepts):
        return []
    if not (ranked := ranking.rank(tx, scope, query, concepts, {}, EFFORT)):
        return []
    best, *others = (event for event, score in ranked if score >= bar.score * ranked[0][1])
    wanted = [best, *corrections(tx, scope, [best, *others[:1]], concepts), *others]
    return _within(wanted, query, int(asked.tokens * bar.share))


def _shares_rare_words(index: Index, text: str) -> bool:
    """Whether an event has two of the text's rare words. Most remarks fail this, and it is quick to find out."""
    terms = [[term] for term in distinctive_terms(text) if _is_telling(term)][:MAX_PROBED]
    found = index.holders(terms, RARE) if len(terms) > 1 else []
    keys = [key for keys in found if len(keys) < RARE for key in keys]
    return len(set(keys)) < len(keys)


def _said_before(tx: Tx, asked: Asked) -> str:
    query = """SELECT substr(content, 1, ?) FROM events WHERE conversation_id = ? AND time > ? AND type = ?
               AND turn != ? AND json_extract(details, '$.source') IS NULL ORDER BY time DESC, key DESC LIMIT 1"""
    scope, since = asked.scope, to_ms(asked.now) - FOLLOW_UP_MS
    rows = tx.execute(query, (READ_CHARACTERS, scope.conversation_id, since, EventType.INPUT.value, scope.asking_turn))
    return "".join(text for (text,) in rows)


def _clears(need: Need, index: Index, concepts: list[Concept]) -> bool:
    """Whether some message in the scope holds enough of what was said."""
    if need < Need.LIKELY and not any(each.keys and _is_telling(each.term) for each in concepts):
        return False
    # Chinese has about twice as many terms as words, and most pairs that nobody has written straddle two words.
    weighed = [
        each if each.term.isascii() else replace(each, weight=each.weight * (0.5 if each.keys else 0.25))
        for each in concepts
    ]
    bar, whole = _BARS[need], sum(each.weight for each in weighed if each.is_asked)
    least = max(bar.weight, min(bar.coverage * whole, bar.plenty))
    enough = [key for key, weight in ranking.weights(weighed).items() if weight >= least]
    return bool(enough and index.among(enough, 1))


def _is_telling(term: str) -> bool:
    return is_uncommon(term) or is_uncommon_pair(term)


def _within(wanted: list[Event], query: Query, tokens: int) -> list[tuple[Event, str]]:
    """As many of the messages as fit, taken in the order given."""
    shown: dict[int, tuple[Event, str]] = {}
    lines, days, longest = set(), set(), min(MESSAGE_TOKENS, tokens * 3 // 4)
    for event in wanted:
        line, day = _line(event, query.terms, longest), event.time // 86_400_000
        cost = estimate(line) + 1 + (0 if day in days else 4)
        if line not in lines and cost <= tokens:
            shown[event.key], tokens = (event, line), tokens - cost
            lines.add(line)
            days.add(day)
    return sorted(shown.values(), key=lambda each: (each[0].time, each[0].key))


def _line(event: Event, terms: list[str], tokens: int) -> str:
    """The message on one line, so that none of it can pass for another's."""
    who = "you" if event.type is EventType.OUTPUT else event.source or first_line(event.speaker, 40) or "User"
    text = " ".join(original(event).split())
    if estimate(text) > tokens:
        start = max(0, focus(text, terms) - tokens // 2)
        text = f"{'…' * bool(start)}{head(text[start:], tokens)}… [recall {format_key(event.key)} for the whole]"
    return f"- {who}: {text}"


def _by_day(shown: list[tuple[Event, str]], zone: tzinfo) -> str:
    days = groupby(shown, lambda each: f"{datetime.fromtimestamp(each[0].time / 1000, zone):%Y-%m-%d %a}")
    return "\n".join(line for day, said in days for line in (day, *(text for _, text in said)))
