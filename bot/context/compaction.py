"""Plans a compaction. It changes what the model is shown, never the events, and needs no model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

from bot.context import archive as rolling
from bot.context.chains import fold, trimmed
from bot.context.render import shortened
from bot.core.config import AgentConfig
from bot.core.events import Archive, Card, Entry, Event, EventType
from bot.kit.history import card_heading, card_line
from bot.kit.text import first_line
from bot.kit.tokens import entry_tokens, estimate

FORCE = 0.95
SHORTEST_ENTRY = 24
SHORTEST_FINDING = 60


@dataclass(frozen=True, slots=True)
class Policy:
    """The sizes that a compaction aims for.

    Sizes are of the history alone, in estimated tokens: the budget's shares, less the prompt and the schemas.
    """

    target: int
    """Old turns become cards until the history is this small. Deep and rare cuts keep providers' caches warm."""
    force_above: int
    """Beyond this even the newest turns are reduced, down to `forced_target`."""
    forced_target: int
    keep_turns: int
    keep_entries: int
    block: rolling.BlockLimits

    @classmethod
    def of(cls, agent: AgentConfig, budget: int, overhead: int) -> "Policy":
        forced_target = int((budget * agent.compress_threshold - overhead) * 0.8)
        block_tokens = min(budget // 4, forced_target // 2)
        return cls(
            target=budget // 3 - overhead,
            force_above=int(budget * FORCE) - overhead,
            forced_target=forced_target,
            keep_turns=agent.keep_recent_tasks,
            keep_entries=agent.compress.recent_full_count or 4 * agent.keep_recent_tasks,
            block=rolling.BlockLimits(block_tokens, agent.compress.card_max_chars, agent.compress.compact_keys_listed),
        )


@dataclass(frozen=True, slots=True)
class Compacted:
    archive: Archive
    block: str
    entries: list[Entry]


@dataclass(slots=True)
class _Segment:
    entries: list[Entry]
    age: int
    """How many answers have come since. -1 for the turn that is running."""

    @property
    def topic(self) -> str:
        """What its turn was asked."""
        return "\n".join(entry.message.text for entry in self.entries if entry.type is EventType.INPUT)


def compact(
    entries: Sequence[Entry], archive: Archive, originals: Mapping[int, Event], policy: Policy, zone: tzinfo
) -> Compacted:
    """Shrink the history to the policy's target.

    `originals` are the inputs and answers among `entries`. Every tool call in `entries` must have its result.
    """
    plan = _Plan(_segments(entries), archive, originals, policy, zone)
    plan.fold_finished()
    plan.thin(from_age=policy.keep_turns, details=True)  # L1
    plan.thin(from_age=policy.keep_turns * (1 if plan.size() > policy.target else 2), details=False)  # L2
    plan.card(from_age=policy.keep_turns, down_to=policy.target)  # L3
    plan.condense_running()
    if plan.size() > policy.force_above:
        plan.force()
    return plan.result()


class _Plan:
    def __init__(
        self, segments: list[_Segment], archive: Archive, originals: Mapping[int, Event], policy: Policy, zone: tzinfo
    ) -> None:
        self._segments, self._originals, self._policy, self._zone = segments, originals, policy, zone
        self._archive = rolling.with_cards(archive, [], 0, policy.block)  # its limits may have shrunk

    def size(self) -> int:
        block = rolling.render(self._archive, self._policy.block)
        return estimate(block) + sum(_tokens(segment.entries) for segment in self._segments)

    def result(self) -> Compacted:
        entries = [entry for segment in self._segments for entry in segment.entries]
        return Compacted(self._archive, rolling.render(self._archive, self._policy.block), entries)

    def fold_finished(self) -> None:
        """Fold the tool steps of finished turns, except among the newest entries."""
        spare = self._policy.keep_entries
        for segment in reversed(self._segments):
            count = len(segment.entries)
            if segment.age >= 0:
                segment.entries = fold(segment.entries, spare=max(spare, 0))
            spare -= count

    def condense_running(self) -> None:
        """Cut the running turn's earlier results down to their findings, and fold its steps only if that is too little.

        Its calls, and so the addresses of what it has read, outlast its results. Pinned results stay whole.
        """
        if not (self._segments and self._segments[-1].age < 0 and self._too_large()):
            return
        running, goal = self._segments[-1], self._policy.forced_target * 3 // 4
        steps = [index for index, entry in enumerate(running.entries) if entry.type is EventType.STEP]
        earlier, newest = running.entries[: max(steps, default=0)], running.entries[max(steps, default=0) :]
        longest = goal // 4
        earlier = [trimmed(entry, longest) for entry in earlier]
        while self.size() > goal and longest >= SHORTEST_FINDING:
            earlier = [
                entry
                if entry.pinned or entry.chain or entry.type is EventType.INPUT
                else shortened(entry, longest, running.topic)
                for entry in earlier
            ]
            running.entries, longest = [*earlier, *newest], longest * 3 // 4
        if self._too_large():
            running.entries = fold(running.entries, spare=self._policy.keep_entries, keep_pinned=True)

    def thin(self, from_age: int, details: bool) -> None:
        """Leave these segments their inputs, their answers and a line for their tool steps."""
        for segment in self._segments:
            if segment.age >= from_age:
                segment.entries = [_bare(entry) for entry in fold(segment.entries, details=details)]

    def card(self, from_age: int, down_to: int) -> None:
        """Turn segments into cards, oldest first."""
        while self._segments and self._segments[0].age >= from_age and (excess := self.size() - down_to) > 0:
            leaving: list[_Segment] = []
            while excess > 0 and self._segments and self._segments[0].age >= from_age:
                leaving.append(segment := self._segments.pop(0))
                excess -= _tokens(segment.entries)
            cards = [card for segment in leaving for card in self._cards(segment.entries)]
            events = sum(_events_in(entry) for segment in leaving for entry in segment.entries)
            self._archive = rolling.with_cards(self._archive, cards, events, self._policy.block)

    def force(self) -> None:
        """From the mildest loss to the worst, each only while the history is still too large."""
        goal = self._policy.forced_target
        self._shorten(goal * 2 // 3)
        if self._too_large():
            self.thin(from_age=0, details=False)
        self.card(from_age=0, down_to=goal)
        if not (self._segments and self._too_large()):
            return
        [running] = self._segments  # every other has become cards
        whole = running.entries
        self._squeeze(running, fold(whole, spare=1, keep_pinned=True))
        if self._too_large():  # its last step has a host of calls
            self._squeeze(running, fold(whole, spare=0, keep_pinned=True))
        if self._too_large():  # its pinned results alone are too large
            self._squeeze(running, [replace(entry, pinned=False) for entry in fold(whole, spare=1, keep_pinned=True)])
        if self._too_large():
            self._squeeze(running, fold(whole, spare=0))
        if self._too_large():  # it has a backlog of more messages than fit even when cut short
            self._segments = _split_backlog(running)
            self.card(from_age=0, down_to=goal)

    def _too_large(self) -> bool:
        return self.size() > self._policy.forced_target

    def _squeeze(self, running: _Segment, entries: list[Entry]) -> None:
        """Give it these entries, and cut the longest of them shorter and shorter until the history fits."""
        running.entries, longest = entries, self._policy.forced_target // 2
        while self._too_large() and longest >= SHORTEST_ENTRY:
            self._shorten(longest)
            longest = longest * 3 // 4

    def _shorten(self, tokens: int) -> None:
        for segment in self._segments:
            segment.entries = [
                entry if entry.pinned and segment.age < 0 else shortened(entry, tokens) for entry in segment.entries
            ]

    def _cards(self, entries: list[Entry]) -> list[Card]:
        events = [event for entry in entries if (event := self._originals.get(entry.key))]
        tool_steps = sum(len(entry.chain.tools if entry.chain else entry.message.calls) for entry in entries)
        if starred := [event for event in events if event.starred]:
            events = starred  # its input is the bot's standing prompt to itself, which is worth no card
        return [
            Card(
                key=event.key,
                line=card_line(event, self._zone, tool_steps if event.type is EventType.OUTPUT else 0),
                starred=bool(starred),
                words=first_line(event.content),
                words_at=len(card_heading(event, self._zone)),
                turn=event.turn,
                sender=event.sender,
            )
            for event in events
            if not event.unanswered
        ]


def _segments(entries: Sequence[Entry]) -> list[_Segment]:
    """Split the history into segments.

    A segment ends at an answer. An input that started no turn is a segment of its own.
    """
    segments: list[_Segment] = []
    age = -1
    for entry in reversed(entries):
        age += entry.type is EventType.OUTPUT
        if entry.type is EventType.OUTPUT or entry.turn is None or not segments or segments[-1].entries[0].turn is None:
            segments.append(_Segment([], max(age, 0) if entry.turn is None else age))
        segments[-1].entries.append(entry)
    return [_Segment(segment.entries[::-1], segment.age) for segment in reversed(segments)]


def _split_backlog(running: _Segment) -> list[_Segment]:
    """What precedes the last input becomes segments of its own, which may leave as cards."""
    entries = running.entries
    last_input = max(index for index, entry in enumerate(entries) if entry.type is EventType.INPUT)
    return [*(_Segment([entry], 0) for entry in entries[:last_input]), _Segment(entries[last_input:], -1)]


def _bare(entry: Entry) -> Entry:
    """The entry without what mattered only at the time."""
    if not (entry.note or entry.message.reasoning):
        return entry
    return replace(entry, note="", message=replace(entry.message, reasoning=None))


def _tokens(entries: Iterable[Entry]) -> int:
    return sum(map(entry_tokens, entries))


def _events_in(entry: Entry) -> int:
    return entry.chain.steps + len(entry.chain.tools) if entry.chain else 1
