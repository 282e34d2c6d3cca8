"""Works out what goes with a message, and where its words have been copied. It reads only what refers to them."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import PurePosixPath

from bot import Conversation, Erasure, Event, EventType, Feature, InputDetails, OutputDetails, ResultDetails, Tx
from bot.builtin.erasure import excerpts, store
from bot.builtin.erasure.wording import PHRASE_WORDS, Phrase, Reach, Wording, spelled, strings_in
from bot.builtin.search import Originals, holders
from bot.builtin.search.queries import LATEST
from bot.core.events import Card, StepDetails
from bot.kit.history import original
from bot.kit.terms import all_terms, telling_terms
from bot.kit.text import ERASED
from bot.kit.vocabulary import words_of
from bot.store import archives, events, groups, outlines
from bot.store.outlines import Found

MAX_LOOKED_UP = 4000
"""Phrases. Those beyond it, in a long document, count only in a turn that was handed the document."""
MAX_HOLDERS = 200
LONG_QUOTE = 12
"""Fewer characters than this may be the same by chance."""
_MODELS_OWN = (EventType.STEP, EventType.OUTPUT)


@dataclass(frozen=True, slots=True)
class Traced:
    """What an erasure will take."""

    erasures: list[Erasure]
    """One for each conversation that loses anything, the message's own first."""
    answers: int
    """Other turns' answers that repeated the message, and go whole."""
    holding: set[int]
    """The conversations whose running turn has been handed the words, and may not have stored them yet."""


def message_at(tx: Tx, conversation_id: int, key: int) -> Event | None:
    """The event or, if it has expired, as much of it as its outline or its card tells."""
    if event := events.get(tx, conversation_id, [key]).get(key) or outlines.get(tx, conversation_id, key):
        return event
    archive = archives.get(tx, conversation_id)
    for card in *archive.cards, *archive.uncondensed:
        if card.key == key:
            return Event(EventType.INPUT, key, card.words, key, card.turn, sender=card.sender)
    if rest := events.of_turn(tx, conversation_id, key):
        return Event(EventType.INPUT, key, "", key, key, sender=rest[0].sender)
    citing = {each for each, _ in store.made_from(tx, key)}
    # A private chat also cites what its person's groups said. A group cites only its own.
    is_own = conversation_id in citing and (len(citing) == 1 or tx.conversation(conversation_id).group)
    is_known = key in archive.sunk_keys or (is_own and not store.is_known(tx, key))
    return Event(EventType.INPUT, key, "", key) if is_known else None


def trace(tx: Tx, features: Sequence[Feature], conversation: Conversation, messages: Sequence[Event]) -> Traced:
    """Trace the erasure of these messages. The search index must be up to date."""
    traced = _Trace(tx, features, conversation, [(conversation.id, event) for event in messages]).result()
    home, *elsewhere = traced.erasures
    return replace(traced, erasures=[replace(home, named=messages[0].key), *elsewhere])


def trace_everything(tx: Tx, features: Sequence[Feature], conversation: Conversation) -> Traced:
    """Trace the erasure of a whole conversation, and so of what others hold of it."""
    conversation_id = conversation.id
    spread = [
        *((conversation_id, event) for event in store.used_elsewhere(tx, conversation_id)),
        *((conversation_id, event) for event in outlines.used_elsewhere(tx, conversation_id)),
        *store.news_elsewhere(tx, conversation_id),
    ]
    traced = _Trace(tx, features, conversation, spread, emptied=conversation_id).result()
    return Traced([Erasure(conversation, everything=True), *traced.erasures[1:]], 0, traced.holding)


@dataclass(frozen=True, slots=True)
class _Elsewhere:
    """`ErasedWords` for another conversation, which has them only where they were handed to it, or else by chance."""

    words: "_Trace"
    turns: frozenset[int]
    was_told: bool
    """An answer there repeated them, so a summary or a quote may too."""
    expired_answers: Collection[int]
    """The keys of the later answers of which only a card is left. They count as summaries."""

    def cut(self, text: str, written: int | None) -> str:
        if (written is None or written in self.expired_answers) and self.was_told:
            return self.words.cut_summary(text)
        return self.words.cut(text, written) if written in self.turns else text

    def cut_copy(self, text: str, sources: Sequence[int]) -> str:
        return self.words.cut_copy(text, sources)

    def cut_quote(self, quote: str) -> str | None:
        return self.words.cut_quote(quote) if self.was_told else quote


class _Trace:
    """Follows some messages to all that holds their words. It then serves as the erasure's `ErasedWords`."""

    def __init__(
        self, tx: Tx, features: Sequence[Feature], home: Conversation, messages: Found, emptied: int | None = None
    ) -> None:
        self._emptied, self._originals = emptied, Originals(features)
        self._tx, self._home = tx, home
        self._gone: dict[int, tuple[int, Event]] = {}
        """By key, with its conversation."""
        self._turns: set[int] = set()
        self._rewritten: dict[int, tuple[int, Event, Event]] = {}
        self._fetching: set[int] = set()
        """Turns that were handed the words: by a tool, a note or a quote."""
        self._repeating: set[int] = set()
        """Turns in which the model wrote them, or was shown the work of such a turn."""
        self._away: set[int] = set()
        """Those of both kinds that are in other conversations."""
        self._first_away: dict[int, int] = {}
        """The earliest of them in each conversation."""
        self._shown: list[tuple[int, int]] = []
        """The spans of keys during which they were in the context."""
        self._waiting: list[tuple[int, int]] = []
        self._read: dict[int, Event] = {}
        self._answers: dict[tuple[int | None, str], str] = {}
        """For the turn and text of each answer that loses words, whom it was for."""
        self._expired: set[int] = set()
        """The keys of the events that are known only by their outlines and by what others have kept of them."""
        self._expired_cards = cache(partial(_expired_cards, tx))

        said = self._take(messages)
        self._first = min((event.turn or event.key for event in said), default=LATEST)
        self._senders = {event.sender for event in said}
        keys = self._gone.keys() | self._turns
        drawn = [text for feature in features for text in feature.drawn_from(tx, home, self._gone.keys())]
        self._is_shown_still = bool(drawn)
        self._held = [*drawn, *(text for feature in features for text in feature.kept_from(tx, home, keys))]
        """What features have made of the message."""
        names = [PurePosixPath(file.name).stem for event in said for file in event.attachments]
        answers = [
            event
            for conversation_id, event in self._gone.values()
            if conversation_id == home.id and event.type in _MODELS_OWN
        ]
        texts = [*(event.content for event in said), *names, *self._held, *self._files_read(said), *self._listed()]
        self._own = Wording(texts, answers=[event.content for event in answers])
        # In another conversation the model does not come by an answer's words again: it has copied them.
        self._answered = Wording(
            [*(event.content for event in answers if self._holders_elsewhere(event.key)), *self._last_retellings()]
        )
        self._said_by_others = {
            phrase: self._first_said_by_another(phrase) for phrase in islice(self._own.phrases, MAX_LOOKED_UP)
        }
        self._find_copies([*said, *answers])

    def result(self) -> Traced:
        gone: defaultdict[int, list[Event]] = defaultdict(list, {self._home.id: []})
        rewritten: defaultdict[int, list[tuple[Event, Event]]] = defaultdict(list)
        for _, (conversation_id, event) in sorted(self._gone.items()):
            gone[conversation_id] += events.get(
                self._tx, conversation_id, [event.key]
            ).values()  # without those that have expired
        for _, (conversation_id, before, after) in sorted(self._rewritten.items()):
            rewritten[conversation_id].append((before, after))
        keys = frozenset(self._gone)
        shared = Erasure(self._home, keys=keys, turns=frozenset(self._turns), emptied=self._emptied)
        queued = store.with_queued(self._tx, self._home.id, keys | self._rewritten.keys())
        told = {each for each, before, _ in self._rewritten.values() if before.type in _MODELS_OWN}
        handed = frozenset(self._fetching | self._repeating)
        erasures = [
            replace(
                shared,
                conversation=self._tx.conversation(conversation_id),
                events=gone[conversation_id],
                rewritten=rewritten[conversation_id],
                words=self
                if conversation_id == self._home.id
                else _Elsewhere(self, handed, conversation_id in told, self._expired_answers(conversation_id)),
            )
            for conversation_id in dict.fromkeys([*gone, *rewritten, *queued])
        ]
        answers = [after for _, _, after in self._rewritten.values() if after.type is EventType.OUTPUT]
        holding = store.with_open_turn(self._tx, self._fetching)
        return Traced(erasures, sum(answer.content == ERASED for answer in answers), holding)

    def cut(self, text: str, written: int | None) -> str:
        if written is None or written in self._gone or written in self._turns:
            return self._cut(text, written or LATEST, Reach.LOOKUP)
        event = self._read.get(written)
        turn = (event and event.turn) or written
        is_answer = (turn, text) in self._answers  # it is still waiting to be sent
        return self._cut(text, written, self._reach(written, [turn], self._answers[turn, text] if is_answer else None))

    def cut_summary(self, text: str) -> str:
        """Cut from what another conversation has written about many turns, some of which had the words."""
        return self._cut_answered(self._cut(text, LATEST, Reach.CONTEXT), Reach.CONTEXT)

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

        text = self._own.cut(text, counts) if written >= self._first else text
        event = self._read.get(written)
        return self._cut_answered(text, reach) if event and event.turn in self._away else text

    def _cut_answered(self, text: str, reach: Reach) -> str:
        return self._answered.cut(text, lambda _, needed: needed <= reach) if self._answered.phrases else text

    def _take(self, messages: Found) -> list[Event]:
        """Doom the messages, their edits, their turns and the news of those turns' work. Returns what was said."""
        tx, home = self._tx, self._home.id
        said: dict[int, Event] = {}
        pending = list(messages)
        while pending:
            conversation_id, event = pending.pop()
            if event.key in self._gone:
                continue
            event = self._with_known_words(conversation_id, event)
            self._gone[event.key] = conversation_id, event
            if conversation_id == home and (event.is_persons or messages == [(conversation_id, event)]):
                said[event.key] = event
                versions = [*groups.versions(tx, home, event), *outlines.versions(tx, home, event)]
                pending += [(home, version) for version in versions]
            if not event.turn or event.turn in self._turns:
                continue
            turn = self._of_turn(conversation_id, event.turn)
            reports = [other for other in turn if other.source not in (None, "agent") and other.key not in self._gone]
            if _started_by(event) in self._turns and any(_started_by(other) not in self._turns for other in reports):
                self._fetching.add(event.turn)  # it also answers news of other work, and so stays
                self._wait(conversation_id, turn)
                continue
            self._turns.add(event.turn)
            staying = other_messages(event, turn)
            pending += [(conversation_id, other) for other in turn if other.key not in staying]
            pending += store.news_of(tx, conversation_id, event.turn)
        return list(said.values())

    def _of_turn(self, conversation_id: int, turn: int) -> list[Event]:
        """The turn's events, with what is known of those that have expired."""
        expired = outlines.of_turn(self._tx, conversation_id, turn)
        known = [self._with_known_words(conversation_id, event) for event in expired]
        return [*events.of_turn(self._tx, conversation_id, turn), *known]

    def _with_known_words(self, conversation_id: int, event: Event) -> Event:
        """The event as it is or, for an outline, with the words that its card and its copies still have."""
        if event.content or not outlines.get(self._tx, conversation_id, event.key):
            return event
        self._expired.add(event.key)
        card = self._expired_cards(conversation_id).get(event.key)
        known = [*([card.words] if card else []), *excerpts.words_of(self._tx, event.key)]
        return replace(event, content="\n".join(known))

    def _expired_answers(self, conversation_id: int) -> set[int]:
        """The keys of the expired answers that have a card, from the turn on in which the words got there."""
        first = self._first_away.get(conversation_id, LATEST)
        # A turn has its first input's key, and its last card is the answer's.
        last = {card.turn: key for key, card in sorted(self._expired_cards(conversation_id).items())}
        return {key for turn, key in last.items() if turn and first <= turn != key}

    def _holders_elsewhere(self, key: int) -> Found:
        holders = store.ever_made_from(self._tx, key)
        return [(conversation_id, event) for conversation_id, event in holders if conversation_id != self._home.id]

    def _last_retellings(self) -> list[str]:
        """The cards of the answers, in other conversations, to which an expired message was handed.

        Those answers have expired too, so nothing else tells which of their words were the message's.
        """
        holders = [found for key in self._expired & self._gone.keys() for found in self._holders_elsewhere(key)]
        turns = {(conversation_id, holder.turn) for conversation_id, holder in holders if holder.turn}
        return [
            card.words
            for conversation_id, turn in turns
            for event in outlines.of_turn(self._tx, conversation_id, turn)
            if event.type is EventType.OUTPUT and (card := self._expired_cards(conversation_id).get(event.key))
        ]

    def _files_read(self, said: Iterable[Event]) -> list[str]:
        """What tools have read from the files that came with the message."""
        found = [
            event for message in said if message.attachments for _, event in store.made_from(self._tx, message.key)
        ]
        return [event.content for event in found if self._is_tools_own(event) and len(event.details.sources) == 1]

    def _listed(self) -> list[str]:
        """The lines from the erased turns' calls that a tool has since listed, such as a job's command."""
        found = [event for turn in self._turns for _, event in store.made_from(self._tx, turn)]
        listings = [event.content for event in found if self._is_tools_own(event) and event.key not in self._gone]
        shown = spelled(words_of(" ".join(listings)))
        calls = [call for _, event in self._gone.values() for call in event.calls] if listings else []
        lines = [text for call in calls for text in strings_in(call.arguments) if "\n" not in text]
        return [line for line in lines if spelled(words_of(line)[:PHRASE_WORDS]) in shown]  # a listing may clip it

    def _first_said_by_another(self, phrase: Phrase) -> int | None:
        """From which key on the phrase is no longer the message's alone: it came up before, or a person repeats it."""
        if self._emptied:  # whoever else said it goes too
            return None
        spellings = {phrase, self._own.grouped.get(phrase, phrase)}
        return min(filter(None, map(self._first_spelled_by_another, spellings)), default=None)

    def _first_spelled_by_another(self, phrase: Phrase) -> int | None:
        if len(phrase) > 1 and any(self._is_unheard_of(word) for word in phrase):
            return None
        terms = [term for word in phrase for term in all_terms(word)]
        keys = [
            key for key in holders.holding_all(self._tx, self._home.id, terms, MAX_HOLDERS) if key not in self._gone
        ]
        for key in keys:
            event = self._event(self._home.id, key)
            is_independent = event and (key < self._first or event.is_persons)
            if event and is_independent and spelled(phrase) in spelled(words_of(original(event))):
                return event.turn or key
        return None

    def _is_unheard_of(self, word: str) -> bool:
        keys = holders.holding_all(self._tx, self._home.id, all_terms(word), len(self._gone) + 1)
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
                found.update(holders.holding_all(tx, home, terms, MAX_HOLDERS, after=self._first))
        for _, event in self._gone.values():
            if event.type in (EventType.INPUT, EventType.OUTPUT):
                found |= self._quoting(home, event)
        self._wait(home, events.get(tx, home, found).values())
        while self._waiting:
            key, conversation_id = heapq.heappop(self._waiting)
            if key not in self._gone:
                self._visit(conversation_id, self._read[key])

    def _quoting(self, conversation_id: int, event: Event) -> set[int]:
        terms = (telling_terms(event.content) or all_terms(event.content))[:MAX_LOOKED_UP]
        return holders.quoting(self._tx, conversation_id, terms, MAX_HOLDERS, after=event.key)

    def _visit(self, conversation_id: int, event: Event) -> None:
        after, is_new = self._without_words(event), event.key not in self._rewritten
        if after == event:
            return
        self._rewritten[event.key] = conversation_id, event, after
        if event.type in _MODELS_OWN:
            self._answers[event.turn, event.content] = event.sender
        if not is_new:
            return
        self._follow_sources(event.key)
        if event.quote != after.quote:
            self._mark(self._fetching, conversation_id, event.turn)
        elif event.type in _MODELS_OWN:
            self._mark(self._repeating, conversation_id, event.turn)
        if event.turn and event.calls != after.calls:  # a listing of the turn's reminders or jobs has the words too
            for other_id, listing in store.made_from(self._tx, event.turn):
                if self._is_tools_own(listing):
                    self._mark(self._repeating, other_id, listing.turn)
        text = original(event)
        if conversation_id != self._home.id:
            if self._cut_answered(self._own.cut(text), Reach.LOOKUP) != text:
                self._follow_copy(conversation_id, event)
        elif self._own.cut(text) != text:
            self._follow_context(event)

    def _follow_copy(self, conversation_id: int, event: Event) -> None:
        """Look through another conversation's turns that were shown this copy or its card, and its quotes there."""
        tx = self._tx
        has_card = any(card.key == event.key for card in archives.get(tx, conversation_id).cards)
        end = events.next_key(tx) if has_card else store.shown_until(tx, event.key)
        for later in store.written_between(tx, conversation_id, event, event.key, end):
            self._mark(self._repeating, conversation_id, later.turn)
        if event.type in _MODELS_OWN:
            replies = events.get(tx, conversation_id, self._quoting(conversation_id, event)).values()
            self._away.update(reply.turn for reply in replies if reply.turn)
            self._wait(conversation_id, replies)

    def _without_words(self, event: Event) -> Event:
        details, was_fetched = event.details, event.turn in self._fetching
        turns = [event.turn, _started_by(event)]
        cut = partial(self._cut, written=event.key, reach=self._reach(event.key, turns))
        cut_said = partial(self._cut, written=event.key, reach=self._reach(event.key, turns, event.sender))
        content = self.cut_copy(event.content, details.sources)
        if self._is_tools_own(event) and any(
            key in self._gone and self._gone[key][1].attachments for key in details.sources
        ):
            content = ERASED
        elif event.type is EventType.RESULT and any(
            key in self._expired for key in self._gone.keys() & details.sources
        ):
            content = ERASED  # it may hold more of an expired message than is known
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
        """The quote without the erased words, or None if it is a passage of an erased text, formatting aside."""
        words, rest = spelled(words_of(quote)), self._cut(quote, key, Reach.LOOKUP)
        earlier = [event for _, event in self._gone.values() if event.key < key and event.type is not EventType.RESULT]
        if any(words in spelled(words_of(event.content)) for event in earlier):
            return None if len(quote) >= LONG_QUOTE or rest != quote else quote
        return rest

    def _follow_sources(self, key: int) -> None:
        for conversation_id, event in store.made_from(self._tx, key):
            self._read |= store.sources_of(self._tx, event.key)
            self._wait(conversation_id, [event])
            self._mark(self._fetching, conversation_id, event.turn)
        for conversation_id, outline in outlines.made_from(self._tx, key):
            self._mark(self._fetching, conversation_id, outline.turn)
            if outline.type is not EventType.RESULT or outline.key in self._gone:
                continue
            if conversation_id == self._home.id:
                self._follow_context(outline)
            else:
                self._follow_copy(conversation_id, outline)

    def _follow_context(self, event: Event) -> None:
        """Look through what was written while the event was in the context."""
        start, end = event.key, store.shown_until(self._tx, event.key)
        for first, last in self._shown:
            start = last if first <= start <= last else start
        if start < end:
            self._shown.append((start, end))
            self._wait(self._home.id, store.written_between(self._tx, self._home.id, event, start, end))

    def _mark(self, turns: set[int], conversation_id: int, turn: int | None) -> None:
        """Add the turn, and look again at its events and at the news of its work."""
        if turn and turn not in turns and turn not in self._turns:
            turns.add(turn)
            if conversation_id != self._home.id:
                self._away.add(turn)
                self._first_away[conversation_id] = min(turn, self._first_away.get(conversation_id, turn))
            self._wait(conversation_id, self._of_turn(conversation_id, turn))
            for other_id, report in store.news_of(self._tx, conversation_id, turn):
                self._wait(other_id, [report])
                self._mark(turns, other_id, report.turn)

    def _wait(self, conversation_id: int, found: Iterable[Event]) -> None:
        for event in found:
            self._read[event.key] = event
            heapq.heappush(self._waiting, (event.key, conversation_id))

    def _is_tools_own(self, event: Event) -> bool:
        """Whether it is a result that may hold the contents of a message's file. A copy has only the file's name."""
        return event.type is EventType.RESULT and not self._originals.is_copy(event)

    def _event(self, conversation_id: int, key: int) -> Event | None:
        if key not in self._read:
            self._read |= events.get(self._tx, conversation_id, [key])
        return self._read.get(key)


def _expired_cards(tx: Tx, conversation_id: int) -> dict[int, Card]:
    """By key, the cards whose events have expired."""
    archive = archives.get(tx, conversation_id)
    cards = {card.key: card for card in (*archive.cards, *archive.uncondensed)}
    return {key: cards[key] for key in cards.keys() - events.get(tx, conversation_id, cards).keys()}


def _started_by(event: Event) -> int | None:
    """For news of deferred work, the turn that started the work."""
    return origin.turn if isinstance(event.details, InputDetails) and (origin := event.details.origin) else None


def other_messages(event: Event, turn: Sequence[Event]) -> set[int]:
    """The keys of the other messages that the event's turn answered with it, as in a forwarded thread. They stay."""
    said = [each for each in {each.key: each for each in [event, *turn]}.values() if each.is_persons]
    messages = [each for each in said if not _is_transcript(each)]
    if len(messages) < 2:
        return set()
    links = [{each.key, *_spoken_in(each, said)} for each in said if _is_transcript(each)]
    going = {event.key}.union(*(link for link in links if event.key in link))
    return {each.key for each in said} - going.union(*(link for link in links if link & going))


def _spoken_in(transcript: Event, said: Sequence[Event]) -> list[int]:
    """The key of the message with its voice note, which has the same time. If that is in doubt, all that may be it."""
    same_time = sorted((each for each in said if each.time == transcript.time), key=lambda each: each.key)
    notes = [each.key for each in same_time for file in each.attachments if file.kind == "voice"]
    transcripts = [each.key for each in same_time if _is_transcript(each)]
    return [notes[transcripts.index(transcript.key)]] if len(notes) == len(transcripts) else notes


def _is_transcript(event: Event) -> bool:
    return isinstance(event.details, InputDetails) and event.details.voice_note is not None
