"""The `recall` tool."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from bot import Context, Event, EventType, InputDetails, Json, Origin, Result, ToolError, Tx
from bot.builtin.search import Scope
from bot.features.recall import groups as in_groups
from bot.features.recall import sources
from bot.features.recall.query import MAX_QUERY
from bot.features.recall.results import PASSAGE_MARK, Findings
from bot.features.recall.searcher import MAX_PHRASINGS, MAX_RESULTS, Searcher
from bot.kit.history import readable
from bot.kit.text import clip, parse_key, well_formed

MAX_STEPS = 50
STEP_CHARACTERS = 500
HIT_CHARACTERS = 1000
NO_ROOM = "Only the first {count} fit; ask for the others again."
MORE = "There may be more: narrow the query or the dates."
NOTHING = "Nothing found. Try other words or dates."
TRY_GROUPS = "If it was said in a group, set groups to true."
NO_GROUPS = "No group was searched: the platform does not say that they are in one that you are in."
SOME_GROUPS = "Only the likeliest groups were searched."


class Item(BaseModel, coerce_numbers_to_str=True):
    key: str
    offset: int = Field(default=0, ge=0)
    hint: str | None = None


def _as_items(given: object) -> object:
    """Accept what models also send: a bare key, or one item with no list around it."""
    items = given if isinstance(given, list) else [given]
    return [item if isinstance(item, dict) else {"key": item} for item in items]


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _list_of(items: Json) -> Any:
    """A list's schema, written out, because a generated one's references and bounds are paid for in every request."""
    return WithJsonSchema({"type": "array", "items": items})


_ITEM = {
    "type": "object",
    "properties": {
        "key": {"type": "string", "description": "From a heading, a card or a result"},
        "offset": {"type": "integer", "description": "Where to read on in a long text"},
    },
}
Items = Annotated[list[Item], Field(max_length=MAX_RESULTS), BeforeValidator(_as_items), _list_of(_ITEM)]
Phrasings = Annotated[list[str], BeforeValidator(_as_list), _list_of({"type": "string"})]
Types = Annotated[list[EventType], _list_of({"type": "string", "enum": [kind.value for kind in EventType]})]


class RecallTool:
    searcher: Searcher

    async def recall(
        self,
        ctx: Context,
        query: Annotated[str, "The words to search for"] = "",
        queries: Annotated[Phrasings | None, "Other phrasings of it"] = None,
        groups: Annotated[bool, "In a private chat: also search their group chats"] = False,
        since: Annotated[str | None, "Only from this ISO 8601 date or time on"] = None,
        until: Annotated[str | None, "Only up to this ISO 8601 date or time"] = None,
        event_types: Annotated[
            Types | None,
            "Only these: external_input (people's messages), agent_output (your answers), "
            "thinking_plan (your tool calls), action_command (their results)",
        ] = None,
        limit: Annotated[int, "The most results to give"] = 10,
        items: Annotated[Items | None, "Instead of a search: fetch these whole"] = None,
        turn_key: Annotated[str | None, "Instead of a search: the steps that led to the event with this key"] = None,
        max_steps: Annotated[int, "With turn_key, the most steps to give"] = 20,
        orchestrate: SkipJsonSchema[bool] = False,
    ) -> Result:
        """Search everything ever said in this chat, and its documents. Call this when asked about something that you
        were told earlier and cannot see, before you say that you do not know."""
        if orchestrate:
            return Findings(ctx, "orchestrate").result(
                "No recall sub-agent is configured. Use query, items or turn_key."
            )
        if items and (any(parse_key(item.key.partition(PASSAGE_MARK)[0]) for item in items) or not query.strip()):
            return await _by_key(ctx, items, groups)
        if turn_key:
            return await _by_turn(ctx, turn_key, min(max(max_steps, 1), MAX_STEPS))
        texts = list(dict.fromkeys(well_formed(text) for text in [query, *(queries or ())] if text.strip()))
        if not (texts or since or until or event_types):
            raise ToolError("Give items, turn_key, or a query (or just since, until or event_types).")
        if any(len(text) > MAX_QUERY for text in texts):
            raise ToolError(f"A query may have at most {MAX_QUERY} characters. Search for its key words.")
        if len(texts) > MAX_PHRASINGS:
            raise ToolError(f"Give at most {MAX_PHRASINGS} phrasings, counting query. Leave some out.")
        scope = Scope(ctx.conversation.id, ctx.agent.readable_namespaces, event_types or tuple(EventType))
        if since and since.strip():
            scope = replace(scope, since=_bound(ctx, since.strip(), end=False))
        if until and until.strip():
            scope = replace(scope, until=_bound(ctx, until.strip(), end=True))
        if scope.since > scope.until:
            raise ToolError("since is later than until. Swap them.")
        limit = min(max(limit, 1), MAX_RESULTS)
        return await self._search(ctx, replace(scope, asking_turn=ctx.turn), texts, limit, groups)

    async def _search(self, ctx: Context, scope: Scope, texts: Sequence[str], limit: int, groups: bool) -> Result:
        found = await self.searcher.search(scope, texts, ctx.now(), limit)
        passages = await sources.search(ctx, scope, texts, limit)
        findings, events, terms = Findings(ctx, "query"), found.events, found.terms
        remarks, is_private = [remark("en") for remark in passages.remarks], not ctx.conversation.group
        if groups and is_private:
            elsewhere = await in_groups.search(ctx, self.searcher, scope, texts, limit)
            findings.groups |= elsewhere.names
            events = in_groups.merged([found, *elsewhere.found], limit) if elsewhere.names else events
            remarks += [SOME_GROUPS] if elsewhere.is_partial else [] if elsewhere.found else [NO_GROUPS]
        if not (hits := sources.beside(passages.found, events, limit)):
            if is_private and not groups and await in_groups.may_have_any(ctx):
                remarks.append(TRY_GROUPS)
            return findings.result(" ".join([NOTHING, *remarks]))
        shown = findings.add_excerpts(hits, terms, HIT_CHARACTERS, " ".join([MORE, *remarks]))
        await in_groups.declare(ctx, findings.from_groups)
        return findings.result(" ".join([MORE, *remarks] if shown == limit or shown < len(hits) else remarks))


async def _by_key(ctx: Context, items: list[Item], groups: bool) -> Result:
    keys = [item.key.partition(PASSAGE_MARK)[0] for item in items]
    own = await readable(ctx, keys)
    elsewhere = await in_groups.fetch(ctx, set(filter(None, map(parse_key, keys))) - own.keys(), groups)
    findings, reserved = Findings(ctx, "items"), NO_ROOM.format(count=MAX_RESULTS)
    findings.groups |= {key: name for key, (_, name) in elsewhere.items()}
    stored = own | {key: event for key, (event, _) in elsewhere.items()}
    message = ""
    for count, item in enumerate(items):
        hint: Json = {"hint": clip(item.hint, 100)} if item.hint else {}
        if event := stored.get(parse_key(item.key) or 0):
            added = findings.add_page(event, item.offset, hint, reserved)
        elif passages := await _passages_at(ctx, item.key, own):
            added = findings.add_passages(passages, reserved)
        elif added := findings.fits(
            entries := [*findings.entries, {"key": clip(item.key, 40), "miss": True} | hint], reserved
        ):
            findings.entries = entries
        if not added:
            message = NO_ROOM.format(count=count)
            break
    await in_groups.declare(ctx, findings.from_groups)
    return findings.result(message)


async def _passages_at(ctx: Context, place: str, messages: dict[int, Event]) -> Sequence[sources.Passage]:
    key, _, number = place.strip().partition(PASSAGE_MARK)
    if (message := messages.get(parse_key(key) or 0)) and number.isdecimal() and len(number) < 10:
        return await sources.passages_from(ctx, message, max(int(number), 1))
    return ()


async def _by_turn(ctx: Context, key: str, max_steps: int) -> Result:
    findings = Findings(ctx, "turn")
    if not (last := (await readable(ctx, [key])).get(parse_key(key) or 0)):
        findings.entries = [{"key": clip(key, 40), "miss": True}]
        return findings.result("No such event.")
    chain = await ctx.host.store.read(_chain_to, ctx.conversation.id, last, max_steps + 1)
    chain = [event for event in chain if event.namespace in ctx.agent.readable_namespaces]
    capped = "Capped: for earlier steps, use the first key as turn_key."
    shown = findings.add_excerpts(chain[::-1][:max_steps], (), STEP_CHARACTERS, capped)
    findings.entries.reverse()
    if shown < len(chain):
        return findings.result(capped)
    return findings.result("Broken: a turn's input is gone." if _is_broken(chain) else "")


def _bound(ctx: Context, text: str, end: bool) -> int:
    """Read a time in milliseconds. One with no zone is in the person's, and a bare date includes its whole day."""
    text = re.sub(r"(?i) (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b", "", text).replace(" +", "+")  # as headings write it
    try:
        moment = datetime.fromisoformat(text.upper())
        if end and len(text) <= len("2027-03-01"):
            moment += timedelta(days=1, milliseconds=-1)
        return round(moment.replace(tzinfo=moment.tzinfo or ctx.zone).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise ToolError(f"{clip(text, 40)!r} is no ISO 8601 time. Write 2027-03-01 or 2027-03-01T09:30.") from None


def _starting_turn(event: Event) -> int | None:
    """For news of deferred work, such as a task's result, the turn that started the work."""
    match event.details:
        case InputDetails(origin=Origin(turn=int(turn))) if 0 < turn < (event.turn or event.key):
            return turn
    return None


def _chain_to(tx: Tx, conversation_id: int, last: Event, limit: int) -> list[Event]:
    """The events that led to `last`, oldest first: its turn and, behind a task's result, the turn that started it.

    Past `limit`, the oldest are left out.
    """
    chain = tx.history(conversation_id).leading_to(last, limit)
    walked: set[int] = set()
    while causes := {turn for event in chain if (turn := _starting_turn(event))} - walked:
        walked.add(turn := max(causes))
        chain += tx.history(conversation_id).leading_to(replace(last, turn=turn), limit)
        chain = sorted(chain, key=lambda event: event.key)[-limit:]
    return chain


def _is_broken(chain: list[Event]) -> bool:
    """Whether the chain lacks the input of a turn that it passes through."""
    inputs = {turn for event in chain for turn in (event.turn, _starting_turn(event)) if turn}
    return not inputs <= {event.key for event in chain}
