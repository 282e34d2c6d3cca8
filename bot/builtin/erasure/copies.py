"""Works out what goes with a message, and where its words have been copied. It reads only what refers to them."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import PurePosixPath

from bot.builtin.erasure import store
from bot.builtin.erasure.bursts import other_messages
from bot.builtin.erasure.wording import PHRASE_WORDS, Phrase, Reach, Wording, spelled, strings_in
from bot.builtin.search import queries
from bot.builtin.search.originals import is_copy
from bot.builtin.search.queries import LATEST
from bot.core.chat import Conversation
from bot.core.events import Event, EventType, InputDetails, OutputDetails, ResultDetails, StepDetails
from bot.core.feature import ErasedWords, Erasure, Feature
from bot.core.storage import Tx
from bot.kit.cards import original
from bot.kit.terms import all_terms, telling_terms
from bot.kit.text import ERASED
from bot.kit.vocabulary import words_of
from bot.store import archives, conversations, events, groups, provenance
from bot.store.provenance import Found

MAX_LOOKED_UP = 4000
"""Phrases. Those beyond it, in a long document, count only in a turn that was handed the document."""
MAX_HOLDERS = 200
LONG_QUOTE = 12
"""Fewer characters than this may be the same by chance."""
_MODELS_OWN = (EventType.STEP, EventType.OUTPUT)


@dataclass(frozen=True, slots=True)
class Traced:
    erasures: list[Erasure]
    """One for each conversation that loses anything, the message's own first."""
    answers: int
    """Other turns' answers that repeated the message, and go whole."""


def message_at(tx: Tx, conversation_id: int, key: int) -> Event | None:
    """The event or, if it has expired, as much of it as its card tells."""
    if event := events.get(tx, conversation_id, [key]).get(key):
        return event
    archive = archives.get(tx, conversation_id)
    for card in *archive.cards, *archive.uncondensed:
        if card.key == key:
            return Event(EventType.INPUT, key, card.words, key, card.turn, sender=card.sender)
    if rest := events.of_turn(tx, conversation_id, key):
        return Event(EventType.INPUT, key, "", key, key, sender=rest[0].sender)
    is_cited = key in archive.sunk_keys or any(here == conversation_id for here, _ in provenance.made_from(tx, key))
    return Event(EventType.INPUT, key, "", key) if is_cited else None


def trace(tx: Tx, features: Sequence[Feature], conversation: Conversation, messages: Sequence[Event]) -> Traced:
    """Trace the erasure of these messages. The search index must be up to date."""
    traced = _Trace(tx, features, conversation, [(conversation.id, event) for event in messages]).result()
    home, *elsewhere = traced.erasures
    return Traced([replace(home, named=messages[0].key), *elsewhere], traced.answers)


def trace_everything(tx: Tx, features: Sequence[Feature], conversation: Conversation) -> Traced:
    """Trace the erasure of a whole conversation, and so of what others hold of it."""
    here = conversation.id
    spread = [*((here, event) for event in provenance.used_elsewhere(tx, here)), *provenance.news_elsewhere(tx, here)]
    _, *elsewhere = _Trace(tx, features, conversation, spread, emptied=here).result().erasures
    return Traced([Erasure(conversation, everything=True), *elsewhere], 0)


@dataclass(frozen=True, slots=True)
class _Elsewhere:
    """Another conversation has the words only where they were handed to it. Anywhere else it has them by chance."""

    words: ErasedWords
    turns: frozenset[int]

    def cut(self, text: str, written: int | None) -> str:
        return self.words.cut(text, written) if written in self.turns else text

    def cut_copy(self, text: str, sources: Sequence[int]) -> str:
        return self.words.cut_copy(text, sources)

    def cut_quote(self, quote: str) -> str:
        return quote


class _Trace:
    """Implements `ErasedWords`."""

    def __init__(
        self, tx: Tx, features: Sequence[Feature], home: Conversation, messages: Found, emptied: int | None = None
    ) -> None:
        self._emptied = emptied
        self._tx, self._home = tx, home
        self._gone: dict[int, tuple[int, Event]] = {}
        """By key, with its conversation."""
        self._turns: set[int] = set()
        self._rewritten: dict[int, tuple[int, Event, Event]] = {}
        self._fetching: set[int] = set()
        """Turns that were handed the words: by a tool, a note or a quote."""
        self._repeating: set[int] = set()
        """Turns in which the model wrote them, or was shown the work of such a turn."""
        self._shown: list[tuple[int, int]] = []
        """The spans of keys during which they were in the context."""
        self._waiting: list[tuple[int, int]] = []
        self._read: dict[int, Event] = {}
        self._answers: dict[tuple[int | None, str], str] = {}
        """For the turn and text of each answer that loses words, whom it was for."""

        said = self._take(messages)
        self._first = min((event.turn or event.key for event in said), default=LATEST)
        self._senders = {event.sender for event in said}
        keys = self._gone.keys() | self._turns
        drawn = [text for feature in features for text in feature.drawn_from(tx, home, self._gone.keys())]
        self._is_shown_still = bool(drawn)
        self._held = [*drawn, *(text for feature in features for text in feature.kept_from(tx, home, keys))]
        """What features have made of the message."""
        names = [PurePosixPath(file.name).stem for event in said for file in event.attachments]
        answers = [event for here, event in self._gone.values() if here == home.id and event.type in _MODELS_OWN]
        texts = [*(event.content for event in said), *names, *self._held, *self._files_read(said), *self._listed()]
        self._own = Wording(texts, answers=[event.content for event in answers])
        self._said_by_others = {
            phrase: self._first_said_by_another(phrase) for phrase in islice(self._own.phrases, MAX_LOOKED_UP)
        }
        self._find_copies([*said, *answers])

    def result(self) -> Traced:
        gone: defaultdict[int, list[Event]] = defaultdict(list, {self._home.id: []})
        rewritten: defaultdict[int, list[tuple[Event, Event]]] = defaultdict(list)
        for _, (here, event) in sorted(self._gone.items()):
            gone[here] += events.get(self._tx, here, [event.key]).values()  # without those that have expired
        for _, (here, before, after) in sorted(self._rewritten.items()):
            rewritten[here].append((before, after))
        keys = frozenset(self._gone)
        shared = Erasure(self._home, keys=keys, turns=frozenset(self._turns), emptied=self._emptied)
        queued = store.with_queued(self._tx, self._home.id, keys | self._rewritten.keys())
        erasures = [
            replace(
                shared,
                conversation=conversations.get(self._tx, here),
                events=gone[here],
                rewritten=rewritten[here],
                words=self if here == self._home.id else _Elsewhere(self, frozenset(self._fetching | self._repeating)),
            )
            for here in dict.fromkeys([*gone, *rewritten, *queued])
        ]
        answers = [after for _, _, after in self._rewritten.values() if after.type is EventType.OUTPUT]
        return Traced(erasures, sum(answer.content == ERASED for answer in answers))

    def cut(self, text: str, written: int | None) -> str:
        if written is None or written in self._gone or written in self._turns:
            return self._cut(text, written or LATEST, Reach.LOOKUP)
        event = self._read.get(written)
        turn = (event and event.turn) or written
        is_answer = (turn, text) in self._answers  # it is still waiting to be sent
        return self._cut(text, written, self._reach(written, [turn], self._answers[turn, text] if is_answer else None))

    def cut_copy(self, text: str, sources: Sequence[int]) -> str:
        gone = [original(self._gone[key][1]) for key in sources if key in self._gone]
        changed = [self._rewritten[key][1:] for key in sources if key in self._rewritten]
        gone += [before.content for before, after in changed if after.content == ERASED != before.content]
        if gone and len(gone) == len(set(sources)):
            return ERASED
        if not (gone or changed):
            return text
        kept = [self._rewritten[key][2] if key in self._rewritten else self._read.get(key) for key in sources]
        others = "".join(spelled(words_of(original(each))) for each in kept if each and each.key not in self._gone)

        def is_its_alone(phrase: Phrase, _: Reach) -> bool:
            return spelled(phrase) not in others

        copied = Wording([*gone, *self._held], verbatim=True)
        if gone and copied.cut(text) == text == self._own.cut(text):
            return ERASED  # it holds them in some form that cannot be recognised
        return self._own.cut(copied.cut(text, is_its_alone), is_its_alone)

    def cut_quote(self, quote: str) -> str | None:
        return self._without_quoted(quote, LATEST)

    def _reach(self, written: int, turns: Sequence[int | None], said_to: str | None = None) -> Reach:
        """What counts as a copy in a text of these turns. `said_to` is for what the model said to a person."""
        if not self._fetching.isdisjoint(turns):
            return Reach.LOOKUP
        was_shown = self._is_shown_still or any(start <= written <= end for start, end in self._shown)
        if not was_shown and self._repeating.isdisjoint(turns):
            return Reach.ANY_TURN
        if said_to is None:
            return Reach.CONTEXT
        return Reach.OWN_ANSWERS if said_to in self._senders else Reach.ANSWERS

    def _cut(self, text: str, written: int, reach: Reach) -> str:
        def counts(phrase: Phrase, needed: Reach) -> bool:
            if phrase not in self._said_by_others:
                return reach is Reach.LOOKUP
            others = self._said_by_others[phrase]
            return needed <= reach and (others is None or written < others)

        return self._own.cut(text, counts) if written >= self._first else text

    def _take(self, messages: Found) -> list[Event]:
        """Doom the messages, their edits, their turns and the news of those turns' work. Returns what was said."""
        tx, home = self._tx, self._home.id
        said: dict[int, Event] = {}
        pending = list(messages)
        while pending:
            here, event = pending.pop()
            if event.key in self._gone:
                continue
            self._gone[event.key] = here, event
            if here == home and (event.is_persons or messages == [(here, event)]):
                said[event.key] = event
                pending += [(here, version) for version in groups.versions(tx, here, event)]
            if not event.turn or event.turn in self._turns:
                continue
            turn = events.of_turn(tx, here, event.turn)
            news = [other for other in turn if other.source not in (None, "agent") and other.key not in self._gone]
            if _started_by(event) in self._turns and any(_started_by(other) not in self._turns for other in news):
                self._fetching.add(event.turn)  # it also answers news of other work, and so stays
                self._wait(here, turn)
                continue
            self._turns.add(event.turn)
            staying = other_messages(event, turn)
            pending += [(here, other) for other in turn if other.key not in staying]
            pending += provenance.news_of(tx, here, event.turn)
        return list(said.values())

    def _files_read(self, said: Iterable[Event]) -> list[str]:
        """What tools have read from the files that came with the message."""
        found = [
            event for message in said if message.attachments for _, event in provenance.made_from(self._tx, message.key)
        ]
        return [event.content for event in found if _is_tools_own(event) and len(event.details.sources) == 1]

    def _listed(self) -> list[str]:
        """The lines from the erased turns' calls that a tool has since listed, such as a job's command."""
        found = [event for turn in self._turns for _, event in provenance.made_from(self._tx, turn)]
        listings = [event.content for event in found if _is_tools_own(event) and event.key not in self._gone]
        shown = spelled(words_of(" ".join(listings)))
        calls = [call for _, event in self._gone.values() for call in event.calls] if listings else []
        lines = [text for call in calls for text in strings_in(call.arguments) if "\n" not in text]
        return [line for line in lines if spelled(words_of(line)[:PHRASE_WORDS]) in shown]  # a listing may clip it

    def _first_said_by_another(self, phrase: Phrase) -> int | None:
        """From which key on the phrase is no longer the message's alone: it came up before, or a person repeats it."""
        spellings = {phrase, self._own.grouped.get(phrase, phrase)}
        return min(filter(None, map(self._first_spelled_by_another, spellings)), default=None)

    def _first_spelled_by_another(self, phrase: Phrase) -> int | None:
        if len(phrase) > 1 and any(self._is_unheard_of(word) for word in phrase):
            return None
        terms = [term for word in phrase for term in all_terms(word)]
        keys = [
            key for key in queries.holding_all(self._tx, self._home.id, terms, MAX_HOLDERS) if key not in self._gone
        ]
        for key in keys:
            event = self._event(self._home.id, key)
            is_independent = event and (key < self._first or event.is_persons)
            if event and is_independent and spelled(phrase) in spelled(words_of(original(event))):
                return event.turn or key
        return None

    def _is_unheard_of(self, word: str) -> bool:
        keys = queries.holding_all(self._tx, self._home.id, all_terms(word), len(self._gone) + 1)
        return self._gone.keys() >= set(keys)

    def _find_copies(self, said: Sequence[Event]) -> None:
        tx, home = self._tx, self._home.id
        archive = archives.get(tx, home)
        self._is_shown_still |= any(card.key in self._gone for card in archive.cards)
        for event in said:
            self._follow_context(event)
        for key in list(self._gone):
            self._follow_sources(key)
        own = [phrase for phrase, others in self._said_by_others.items() if others is None or others > self._first]
        found: set[int] = set()
        for phrase in own:
            if len(phrase) == 1 or self._is_shown_still:
                terms = [term for word in phrase for term in all_terms(word)]
                found.update(queries.holding_all(tx, home, terms, MAX_HOLDERS, after=self._first))
        for _, event in self._gone.values():
            if event.type in (EventType.INPUT, EventType.OUTPUT):
                terms = (telling_terms(event.content) or all_terms(event.content))[:MAX_LOOKED_UP]
                found.update(queries.quoting(tx, home, terms, MAX_HOLDERS, after=event.key))
        self._wait(home, events.get(tx, home, found).values())
        while self._waiting:
            key, here = heapq.heappop(self._waiting)
            if key not in self._gone:
                self._visit(here, self._read[key])

    def _visit(self, here: int, event: Event) -> None:
        after, is_new = self._without_words(event), event.key not in self._rewritten
        if after == event:
            return
        self._rewritten[event.key] = here, event, after
        if event.type in _MODELS_OWN:
            self._answers[event.turn, event.content] = event.sender
        if not is_new:
            return
        self._follow_sources(event.key)
        if event.quote != after.quote:
            self._mark(self._fetching, here, event.turn)
        elif event.type in _MODELS_OWN:
            self._mark(self._repeating, here, event.turn)
        if event.turn and event.calls != after.calls:  # a listing of the turn's reminders or jobs has the words too
            for there, listing in provenance.made_from(self._tx, event.turn):
                if _is_tools_own(listing):
                    self._mark(self._repeating, there, listing.turn)
        if here == self._home.id and self._own.cut(original(event)) != original(event):
            self._follow_context(event)

    def _without_words(self, event: Event) -> Event:
        details, was_fetched = event.details, event.turn in self._fetching
        turns = [event.turn, _started_by(event)]
        cut = partial(self._cut, written=event.key, reach=self._reach(event.key, turns))
        cut_said = partial(self._cut, written=event.key, reach=self._reach(event.key, turns, event.sender))
        content = self.cut_copy(event.content, details.sources)
        if _is_tools_own(event) and any(
            key in self._gone and self._gone[key][1].attachments for key in details.sources
        ):
            content = ERASED
        changes: dict[str, object] = {"sources": tuple(key for key in details.sources if key not in self._gone)}
        match details:
            case InputDetails():
                content = cut(content) if details.origin or details.source == "agent" else content
                changes["quote"] = details.quote and self._without_quoted(details.quote, event.key)
            case StepDetails():
                content = cut_said(content)
                changes["calls"] = tuple(replace(call, arguments=cut(call.arguments)) for call in details.calls)
            case ResultDetails():
                if not details.outside or event.turn in self._repeating:  # or else a page has them by chance
                    content, changes["confirmation"] = cut(content), cut(details.confirmation)
            case OutputDetails():
                # An answer about the message is likely to say the rest in other words.
                if (content := cut_said(content)) != event.content and (was_fetched or details.starred):
                    content, changes["starred"] = ERASED, False
        return replace(event, content=content, details=details.model_copy(update=changes))

    def _without_quoted(self, quote: str, key: int) -> str | None:
        """A quote may be a part of the message, and has lost its formatting."""
        words, rest = spelled(words_of(quote)), self._cut(quote, key, Reach.LOOKUP)
        earlier = [event for _, event in self._gone.values() if event.key < key and event.type is not EventType.RESULT]
        if any(words in spelled(words_of(event.content)) for event in earlier):
            return None if len(quote) >= LONG_QUOTE or rest != quote else quote
        return rest

    def _follow_sources(self, key: int) -> None:
        for here, event in provenance.made_from(self._tx, key):
            self._read |= provenance.sources_of(self._tx, event.key)
            self._wait(here, [event])
            self._mark(self._fetching, here, event.turn)

    def _follow_context(self, event: Event) -> None:
        """Look through what was written while the event was in the context."""
        start, end = event.key, provenance.shown_until(self._tx, event.key)
        for first, last in self._shown:
            start = last if first <= start <= last else start
        if start < end:
            self._shown.append((start, end))
            self._wait(self._home.id, provenance.written_between(self._tx, self._home.id, event, start, end))

    def _mark(self, turns: set[int], here: int, turn: int | None) -> None:
        """Add the turn, and look again at its events and at the news of its work."""
        if turn and turn not in turns and turn not in self._turns:
            turns.add(turn)
            self._wait(here, events.of_turn(self._tx, here, turn))
            for there, news in provenance.news_of(self._tx, here, turn):
                self._wait(there, [news])
                self._mark(turns, there, news.turn)

    def _wait(self, here: int, found: Iterable[Event]) -> None:
        for event in found:
            self._read[event.key] = event
            heapq.heappush(self._waiting, (event.key, here))

    def _event(self, here: int, key: int) -> Event | None:
        if key not in self._read:
            self._read |= events.get(self._tx, here, [key])
        return self._read.get(key)


def _is_tools_own(event: Event) -> bool:
    """Whether it is a result that may hold the contents of a message's file. Recall gives only the file's name."""
    return event.type is EventType.RESULT and not is_copy(event)


def _started_by(event: Event) -> int | None:
    """For news of deferred work, the turn that started the work."""
    return origin.turn if isinstance(event.details, InputDetails) and (origin := event.details.origin) else None
