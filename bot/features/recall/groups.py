"""Lets a person search, from their private chat, the groups that they are in at that moment."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bot import Context, Conversation, Event, EventType, Sender, ToolError, Tx
from bot.builtin.search import Index, Scope
from bot.features.recall.query import MAX_TERMS
from bot.features.recall.searcher import Found, Searcher
from bot.kit.history import original
from bot.kit.terms import all_terms, telling_terms

MAX_GROUPS = 20
MAX_CHATS = 40
"""Groups and their topics."""
MAX_CONSIDERED = 300
ASKED_AT_ONCE = 10
SEARCH_SECONDS = 20
READ_CHARACTERS = 2000
_MESSAGES = (EventType.INPUT, EventType.OUTPUT)


@dataclass(frozen=True, slots=True)
class _Chat:
    """A group or a topic, which the person may read if its platform knows one of `addresses` as a member."""

    id: int
    group: str
    name: str
    addresses: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class InGroups:
    """Messages from groups."""

    found: Sequence[Found] = ()
    """One for each chat that was searched."""
    names: Mapping[int, str] = field(default_factory=dict)
    """By a message's key, the name of its group."""
    is_partial: bool = False
    """There were more groups or topics than one search reads."""


async def search(ctx: Context, searcher: Searcher, scope: Scope, queries: Sequence[str], limit: int) -> InGroups:
    """Search the sender's groups as `scope` would their own chat. Outside their private chat it finds nothing."""
    if not (types := [kind for kind in scope.types if kind in _MESSAGES]):
        return InGroups()
    likely = await ctx.host.store.read(_likely_chats, ctx, telling_terms(" ".join(queries))[:MAX_TERMS])
    groups = list(dict.fromkeys(chat.group for chat in likely))
    joined = await _joined(ctx, [chat for chat in likely if chat.group in groups[:MAX_GROUPS]])
    results: dict[_Chat, Found] = {}
    deadline = ctx.host.clock.now_ms() + SEARCH_SECONDS * 1000
    for chat in joined[:MAX_CHATS]:  # one at a time, because every other chat needs the store's few readers too
        there = replace(scope, conversation_id=chat.id, types=types)
        results[chat] = await searcher.search(there, queries, ctx.now(), limit)
        if ctx.host.clock.now_ms() > deadline:
            break
    keys = {chat: [event.key for event in found.events] for chat, found in results.items()}
    # Read last, so that what was erased while another group was searched is not copied.
    said = await ctx.host.store.read(lambda tx: {chat: _messages(tx, chat.id, keys[chat]) for chat in keys})
    return InGroups(
        [replace(found, events=events) for found, events in zip(results.values(), said.values(), strict=True)],
        {event.key: chat.name for chat, events in said.items() for event in events},
        len(groups) > MAX_GROUPS or len(joined) > len(results),
    )


async def fetch(ctx: Context, keys: Collection[int], is_asked_for: bool) -> dict[int, tuple[Event, str]]:
    """Those of the keys that are messages in the sender's groups, each with its group's name.

    Unless groups were asked for, only a message that the context already holds a part of counts.
    """
    if not keys or not (wanted := await ctx.host.store.read(_chats_with, ctx, keys, is_asked_for)):
        return {}
    joined = await _joined(ctx, list(wanted))
    said = await ctx.host.store.read(lambda tx: {chat: _messages(tx, chat.id, wanted[chat]) for chat in joined})
    readable = ctx.agent.readable_namespaces
    return {each.key: (each, chat.name) for chat in said for each in said[chat] if each.namespace in readable}


async def declare(ctx: Context, copied: Sequence[Event]) -> None:
    """Record that this turn holds these messages of groups, so that an erasure there finds it from now on.

    The result names its sources too, but may be stored long after, behind a slower call of the same step.
    """

    def record(tx: Tx) -> None:
        for event in copied:
            home = _home_of(tx, event.key)
            if not home or tx.history(home).get([event.key]).get(event.key) != event:
                raise ToolError("A message was erased during the search. Search again.")
        if ctx.turn:
            tx.history(ctx.conversation.id).add_sources(ctx.turn, [event.key for event in copied])

    if copied:
        await ctx.host.store.write(record)


async def may_have_any(ctx: Context) -> bool:
    """Whether there is any group about which `search` would ask the platform."""
    return bool(await ctx.host.store.read(_likely_chats, ctx, ()))


def merged(results: Sequence[Found], limit: int) -> list[Event]:
    """The best events of several chats. Their scores cannot be compared, so the words that they share decide."""
    terms = {term for found in results for term in found.terms}
    held = {
        event.key: terms.intersection(all_terms(original(event)[:READ_CHARACTERS]))
        for found in results
        for event in found.events
    }
    weights = {term: (1 + sum(term in each for each in held.values())) ** -0.5 for term in terms}
    scored: list[tuple[float, int, Event]] = []
    for found in results:
        own = [sum(weights[term] for term in held[event.key]) for event in found.events]
        # A chat's own ranking knows more than the words do, such as which message answers the one that matched.
        scored += [(own[at] + 2 * max(own) / (2 + at), each.time, each) for at, each in enumerate(found.events)]
    return [event for _, _, event in sorted(scored, key=lambda hit: hit[:2], reverse=True)[:limit]]


async def _joined(ctx: Context, chats: Sequence[_Chat]) -> list[_Chat]:
    """Those of the chats whose platform says, now, that the person is in the group."""
    slots = asyncio.Semaphore(ASKED_AT_ONCE)

    async def ask(group: str, address: str) -> bool:
        async with slots:
            return await ctx.host.is_member(group, address)

    questions = list(dict.fromkeys((chat.group, address) for chat in chats for address in chat.addresses))
    answers = await asyncio.gather(*(ask(*question) for question in questions))
    groups = {group for (group, _), is_member in zip(questions, answers, strict=True) if is_member}
    return [chat for chat in chats if chat.group in groups]


def _own_addresses(tx: Tx, ctx: Context) -> tuple[str, ...]:
    """The sender's address and any linked one. None unless this is their own private chat, or a topic of it."""
    here, sender = ctx.conversation, ctx.sender.address
    is_theirs = sender and not here.group and f"{here.address}/".startswith(f"{sender}/")
    return tx.person(sender).addresses if is_theirs else ()


def _open_to(tx: Tx, addresses: Sequence[str], chat: Conversation) -> _Chat | None:
    """The chat, if it is a group's, the bot is still in it, and the person may use the bot there."""
    on_its_platform = [address for address in addresses if address.partition(":")[0] == chat.adapter]
    allowed = tuple(address for address in on_its_platform if tx.role(Sender(address=address), chat) is not None)
    if not (chat.group and allowed) or tx.queues(chat.id).is_blocked():
        return None
    group = tx.find_conversation(chat.group)
    if group and tx.queues(group.id).is_blocked():
        return None
    name = (group and tx.platform_name(group.id)) or chat.group
    if chat.address != chat.group:
        name += f" › {tx.platform_name(chat.id) or chat.address.removeprefix(chat.group)}"
    return _Chat(chat.id, chat.group, name, allowed)


def _likely_chats(tx: Tx, ctx: Context, terms: Sequence[str]) -> list[_Chat]:
    """The chats worth asking about: first where the person has spoken, then by the terms held, then the liveliest."""
    addresses = _own_addresses(tx, ctx)
    adapters = {address.partition(":")[0] for address in addresses}
    candidates = [each for each in tx.conversations() if each.group and each.adapter in adapters] if addresses else []
    query = "SELECT max(time) FROM events WHERE conversation_id = ?"
    latest = {each.id: tx.execute(query, (each.id,)).fetchone()[0] for each in candidates}
    lively = sorted((each for each in candidates if latest[each.id]), key=lambda each: -latest[each.id])
    chats = [chat for each in lively[:MAX_CONSIDERED] if (chat := _open_to(tx, addresses, each))]

    def promise(chat: _Chat) -> tuple[bool, int]:
        index = Index(tx, Scope(chat.id, ()))
        has_spoken = bool(ctx.sender.name) and ctx.sender.name in index.speakers()
        return has_spoken, sum(index.counts([[term] for term in terms], 1))

    return sorted(chats, key=promise, reverse=True) if terms and len(chats) > MAX_GROUPS else chats


def _chats_with(tx: Tx, ctx: Context, keys: Collection[int], is_asked_for: bool) -> dict[_Chat, list[int]]:
    if not (addresses := _own_addresses(tx, ctx)):
        return {}
    if not is_asked_for:
        keys = {key for entry in tx.history(ctx.conversation.id).context() for key in entry.sources} & set(keys)
    wanted: dict[_Chat, list[int]] = {}
    for key in keys:
        if (home := _home_of(tx, key)) and (chat := _open_to(tx, addresses, tx.conversation(home))):
            wanted.setdefault(chat, []).append(key)
    return wanted


def _home_of(tx: Tx, key: int) -> int | None:
    row = tx.execute("SELECT conversation_id FROM events WHERE key = ?", (key,)).fetchone()
    return int(row[0]) if row else None


def _messages(tx: Tx, conversation_id: int, keys: Sequence[int]) -> list[Event]:
    """Those of the events that were said in the chat: no tool's call or result, and no feature's report."""
    history = tx.history(conversation_id)

    def was_said(event: Event) -> bool:
        if event.type is not EventType.OUTPUT:
            return event.is_persons
        if event.starred or event.unanswered or event.details.within:  # only kept, or a sub-agent's
            return False
        # Older data does not tell a sub-agent's answer from that of the turn that called it.
        turn = history.of_turn(event.turn) if event.turn else []
        return not any(each.source == "agent" and not each.details.within for each in turn)

    stored = history.get(keys)
    return [stored[key] for key in keys if key in stored and was_said(stored[key])]
