"""How an event reads to the model."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import tzinfo

from bot.context.chains import trimmed
from bot.core.events import Entry, Event, InputDetails, ResultDetails
from bot.core.model import Message, Reasoning, ToolCall
from bot.kit.text import clip, format_key, stamp
from bot.kit.tokens import entry_tokens, estimate, head

_OMITTED = '{"omitted": "too long to show"}'


def input_entry(event: Event, zone: tzinfo, in_group: bool) -> Entry:
    heading = f"[evt_{format_key(event.key)}|{stamp(event.time, zone)}|{_speaker(event, in_group)}]"
    return _entry(event, Message("user", input_text(event)), heading)


def input_text(event: Event) -> str:
    lines = [event.content] if event.content else []
    lines += [f"[attached {file.kind}{': ' if file.name else ''}{file.name}]" for file in event.attachments]
    if event.quote:
        lines.append(f"[in reply to this quoted text: {event.quote}]")
    return "\n".join(lines)


def _entry(event: Event, message: Message, heading: str = "") -> Entry:
    sources, outside = event.details.sources, event.details.outside
    return Entry(event.key, event.turn, event.type, message, heading=heading, sources=sources, outside=outside)


def _speaker(event: Event, in_group: bool) -> str:
    details = event.details
    assert isinstance(details, InputDetails)
    if details.source:
        return f"system: {details.source}"
    # These signs mark headings, ids, usernames and roles, so a name may not have any.
    name, username = (
        clip(" ".join(re.sub(r"[<>()\[\]|@]", " ", each).split()), 64) for each in (event.speaker, details.username)
    )
    facts = [username and f"@{username}", event.sender if in_group else "", details.role]
    return f"from {name or 'User'}" + (f" ({', '.join(filter(None, facts))})" if any(facts) else "")


def assistant_entry(event: Event, calls: tuple[ToolCall, ...] = (), reasoning: Reasoning | None = None) -> Entry:
    """The entry for a step or an answer: exactly what the model wrote, since it would imitate any heading."""
    return _entry(event, Message("assistant", event.content, calls, reasoning))


def result_entry(event: Event, most_characters: int) -> Entry:
    text, details = event.content, event.details
    assert isinstance(details, ResultDetails)
    if len(text) > most_characters:
        text = text[:most_characters] + _cut_mark(event.key)
    return _entry(event, Message("tool", text, call_id=details.call_id, failed=details.failed))


def shortened(entry: Entry, tokens: int, topic: str = "") -> Entry:
    """The entry with each of its parts cut to about `tokens`. A result keeps its passages about `topic`."""
    if entry_tokens(entry := trimmed(entry, tokens)) <= tokens:
        return entry
    message, mark = entry.message, _cut_mark(entry.key)
    text = message.text
    if estimate(text) > tokens + 20:
        text = excerpt(text.removesuffix(mark), tokens, topic if message.role == "tool" else "") + mark
    calls = tuple(
        call if estimate(call.arguments) <= tokens else replace(call, arguments=_OMITTED) for call in message.calls
    )
    reasoning = message.reasoning if message.reasoning and estimate(message.reasoning.text) <= tokens else None
    message = replace(message, text=text, calls=calls, reasoning=reasoning)
    return replace(entry, message=message, note=head(entry.note, tokens))


def _cut_mark(key: int) -> str:
    return f"\n[… cut short; recall {format_key(key)} for the whole]"


def messages(block: str, entries: Iterable[Entry]) -> list[Message]:
    history = [entry.as_sent() for entry in entries]
    return [Message("user", block), *history] if block else history


_GAP = " … "
_PASSAGE = re.compile(r"[^\n]{1,400}?(?:[.!?](?=\s)|[。！？]|$)|[^\n]{1,400}", re.MULTILINE)
_TERM = re.compile(r"(?=([\u3040-\u9fff]{2}))|([^\W\u3040-\u9fff]{4,})")
_STEM = 5
_LONGEST_TOPIC = 2000


def excerpt(text: str, tokens: int, topic: str) -> str:
    """At most `tokens` of `text`, in its own order. With nothing about `topic` in it, that is its beginning."""
    if not (wanted := _terms(topic[:_LONGEST_TOPIC])):
        return head(text, tokens)
    start = len(head(text, tokens // 3))
    shared = {match.span(): _terms(match[0]) & wanted for match in _PASSAGE.finditer(text)}
    holders = {term: sum(term in terms for terms in shared.values()) for term in wanted}
    # A word that the text uses everywhere says little about any one passage.
    scores = {span: sum(1 / holders[term] for term in terms) for span, terms in shared.items() if terms}
    room, chosen = tokens - tokens // 3, []
    for begin, end in sorted(scores, key=scores.__getitem__, reverse=True):
        if end > start and (cost := estimate(_GAP + text[begin:end])) <= room:
            room -= cost
            chosen.append((begin, end))
    beginning = head(text, tokens // 3 + room)
    later = (text[max(begin, len(beginning)) : end].strip() for begin, end in sorted(chosen))
    return _GAP.join([beginning, *filter(None, later)])


def _terms(text: str) -> set[str]:
    """Pairs of Chinese or Japanese characters, and the first letters of other words."""
    return {pair or word[:_STEM] for pair, word in _TERM.findall(text.casefold())}
