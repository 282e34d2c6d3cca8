"""One model call for search keys: which messages it is about, what the model is sent, and how its reply is read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from bot import Completion, Context, Event, Message, ModelChoice, Request, Tx
from bot.builtin.search import keys
from bot.builtin.search.index import IS_MESSAGE
from bot.kit.secrets import redact
from bot.kit.terms import all_terms, telling_terms
from bot.kit.text import first_line, well_formed
from bot.kit.tokens import estimate, head

MAX_MESSAGES = 30
MAX_WORDS = 20
MAX_CHARACTERS = 200
MESSAGE_TOKENS = 150
BACKGROUND_TOKENS = 40
BACKGROUND_MS = 3_600_000
LINE_TOKENS = 80
"""The most that the model may write for each message, on average."""
_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_LINE = re.compile(r"\W{0,8}(?:message\s*)?(\d{1,3})(?!\w)(.*)", re.IGNORECASE)
_SEPARATOR = re.compile(r"[,;:|，、；：]")
_WORD = re.compile(r"\w[\w'’./-]*")
_NOTHING = frozenset({"none", "skip", "n/a", "dash", "small talk", "无", "keys"})


@dataclass(frozen=True, slots=True)
class Batch:
    """Some messages that are to be given keys."""

    conversation_id: int
    asked: list[Event]
    shown: list[Event]
    """They and the message before each, oldest first."""


def model_for(ctx: Context) -> ModelChoice:
    compress = ctx.agent.compress
    return ctx.host.models.resolve(compress.summary_model, compress.summary_provider)


def without_keys(tx: Tx, conversation_id: int, events: Iterable[Event]) -> list[int]:
    """Those of the events that are people's messages, say more than "ok thanks", and have not been read for keys."""
    said = [event for event in events if event.is_persons and estimate(event.content) > 3]
    read = keys.of(tx, conversation_id, said)
    return [each.key for each in said if each.key not in read and len(telling_terms(each.content[:500])) > 1]


def gather(tx: Tx, conversation_id: int, wanted: Iterable[int]) -> Batch:
    history = tx.history(conversation_id)
    asked = history.get(wanted)
    before = history.get(key for event in asked.values() if (key := _previous(tx, conversation_id, event)))
    shown = sorted((asked | before).values(), key=lambda event: (event.time, event.key))
    return Batch(conversation_id, [event for event in shown if event.key in asked], shown)


def request(ctx: Context, batch: Batch) -> Request:
    numbers = {event.key: number for number, event in enumerate(batch.asked, 1)}
    share = ctx.budget // 3 // len(batch.shown)
    lines, day = [], None
    for event in batch.shown:
        if (moment := datetime.fromtimestamp(event.time / 1000, ctx.zone)).date() != day:
            day = moment.date()
            lines.append(f"Date: {day:%A} {day.day} {day:%B %Y}")
        number = numbers.get(event.key)
        who = first_line(event.speaker, 20) or ("person" if event.is_persons else "assistant")
        text = head(redact(event.content), min(share, MESSAGE_TOKENS if number else BACKGROUND_TOKENS))
        said = " ".join([f"{who}:", *text.split()])
        lines.append(f"{number}. {said}" if number else f"({said})")
    return Request(
        ctx.host.prompts.get("search-keys.md"),
        [Message("user", "\n".join([*lines, "", "Keys:"]))],
        effort="off",
        max_output_tokens=min(ctx.agent.compress.summary_max_tokens, LINE_TOKENS * MAX_MESSAGES),
    )


def parse(batch: Batch, reply: Completion) -> dict[int, str]:
    """The keys of each message that the reply deals with. A reply that is of no use deals with none."""
    lines = _THINKING.sub("", well_formed(reply.text)).splitlines()
    found: dict[int, str] = {}
    for line in lines[:-1] if reply.finish == "length" else lines:
        if (match := _LINE.match(line[:2000])) and 0 < (number := int(match[1])) <= len(batch.asked):
            phrases = [" ".join(_WORD.findall(part)).rstrip(".") for part in _SEPARATOR.split(match[2])]
            phrases = [phrase for phrase in phrases if phrase and phrase.lower() not in _NOTHING]
            if (words := _new_words(batch.asked[number - 1], phrases)) or not phrases:  # or else it only repeats
                found[number] = found.get(number) or words
    last = max(found, default=0) if reply.finish == "length" or not found else len(batch.asked)
    return {event.key: found.get(number, "") for number, event in enumerate(batch.asked[:last], 1)}


async def write(ctx: Context, batch: Batch) -> dict[int, str] | None:
    """Have the model write the batch's keys, and store them. None says that an erasure came between."""
    words = parse(batch, await ctx.host.complete(ctx, request(ctx, batch), model_for(ctx)))
    return words if not words or await ctx.host.store.write(_save, batch, words) else None


def _save(tx: Tx, batch: Batch, words: dict[int, str]) -> bool:
    seen = {event.key: event for event in batch.shown}
    if is_intact := tx.history(batch.conversation_id).get(seen) == seen:
        keys.put(tx, batch.conversation_id, words, seen)
    return is_intact


def _new_words(event: Event, phrases: Sequence[str]) -> str:
    """The first phrases that would help to find the message."""
    known, kept = set(all_terms(f"{event.speaker} {event.content[: MESSAGE_TOKENS * 4]}")), []
    for phrase in phrases:
        if not known.issuperset(terms := all_terms(phrase)):
            known.update(terms)
            kept.append(phrase)
    return " ".join(", ".join(kept).split()[:MAX_WORDS])[:MAX_CHARACTERS].rstrip(", ")


def _previous(tx: Tx, conversation_id: int, event: Event) -> int | None:
    """The message just before this one, which often says what it is about."""
    select = f"""SELECT key FROM events WHERE conversation_id = ?1 AND namespace = ?4 AND {IS_MESSAGE}
                 AND json_extract(details, '$.source') IS NULL"""
    query = f"""SELECT coalesce(({select} AND time = ?2 AND key < ?3 ORDER BY key DESC LIMIT 1),
                ({select} AND time < ?2 AND time > ?2 - {BACKGROUND_MS} ORDER BY time DESC, key DESC LIMIT 1))"""
    key: int | None = tx.execute(query, (conversation_id, event.time, event.key, event.namespace)).fetchone()[0]
    return key
