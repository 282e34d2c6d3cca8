"""Reads people's recent turns in the background, and has a model say what is worth remembering."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from bot import NOBODY, CardloopError, Context, Event, EventType, Host, Message, Request, Tx
from bot.features.profile import store
from bot.features.profile.entries import Editor, NotKept, author_in, name_for
from bot.features.profile.section import fitting, line
from bot.features.profile.store import Memory, Priority
from bot.kit.background import WriteBehind, every
from bot.kit.text import format_key, parse_key, stamp
from bot.kit.tokens import head

log = logging.getLogger(__name__)

MAX_TURNS = 20
MAX_ACTIONS = 40
MAX_AT_ONCE = 4
POLL_SECONDS = 5
MESSAGE_TOKENS = 500
ANSWER_TOKENS = 60
RETRY_MS = 1_800_000
GIVE_UP_MS = 2 * 86_400_000


class Action(BaseModel, frozen=True):
    """One change that the model asks for. Whatever is in doubt is left out."""

    type: Literal[
        "set_cardinal",
        "add_central",
        "remove_central",
        "add_secondary",
        "set_requirement",
        "remember",
        "update",
        "forget",
        "skip",
    ]
    name: str | None = None
    fact: str | None = None
    trait: str | None = None
    traits: list[str] | None = Field(default=None, max_length=MAX_ACTIONS)
    source: str | None = None


class _Reply(BaseModel):
    actions: list[Action] = Field(max_length=MAX_ACTIONS)


_LAYERS: dict[str, Priority] = {
    "set_cardinal": "cardinal",
    "add_secondary": "secondary",
    "set_requirement": "requirement",
    "remember": "key_fact",
}


@dataclass(frozen=True, slots=True)
class _Reading:
    """All that the model is shown."""

    editor: Editor
    turns: list[tuple[int, int]]
    exchanges: list[Event]
    memories: list[Memory]

    @property
    def said(self) -> list[Event]:
        return [event for event in self.exchanges if event.type is EventType.INPUT and event.content.strip()]


class Extraction:
    """Reads a person's turns once they have been quiet for `quiet` seconds."""

    def __init__(self, host: Host, quiet: float, enabled: bool) -> None:
        self._host, self._quiet = host, quiet
        compress = host.config.entry_agent.compress
        self._model = host.models.resolve(compress.summary_model, compress.summary_provider)
        # The embedded model extracts badly, and answers would wait behind it.
        self.enabled = enabled and not self._model.is_embedded
        self.unread = WriteBehind(host.store, host.clock, store.enqueue)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as services:
            services.create_task(self.unread.keep_flushing())
            services.create_task(every(self._host.clock, min(self._quiet, POLL_SECONDS), self._read_all_due))

    async def _read_all_due(self) -> None:
        last = (0, "")
        while due := await self._due(after=last):
            last = due[-1]
            async with asyncio.TaskGroup() as readers:
                for conversation_id, sender in due:
                    readers.create_task(self._read(conversation_id, sender))

    async def _due(self, after: tuple[int, str]) -> list[tuple[int, str]]:
        await self.unread.flush()
        quiet_before = self._host.clock.now_ms() - round(self._quiet * 1000)
        return await self._host.store.read(store.due, quiet_before, MAX_TURNS, after, MAX_AT_ONCE)

    async def _read(self, conversation_id: int, sender: str) -> None:
        host = self._host
        if not (ctx := await host.context(conversation_id, NOBODY)):
            await host.store.write(_postpone, conversation_id, sender)
            return
        reading = await host.store.read(_gather, ctx, sender)
        try:
            actions = await self._ask(ctx, reading) if reading.said else []
        except CardloopError as error:
            why = getattr(error, "reason", "refused")
            log.warning("The profile in %s will be updated later (%s).", ctx.conversation.address, why)
            await host.store.write(_postpone, conversation_id, sender)
        else:
            await host.store.write(_commit, ctx, sender, reading, actions)

    async def _ask(self, ctx: Context, reading: _Reading) -> list[Action]:
        request = Request(
            self._host.prompts.get("profile-extract.md"),
            [Message("user", _request_text(ctx, reading))],
            effort="off",
            max_output_tokens=ctx.agent.compress.summary_max_tokens,
        )
        actions = _parse((await self._host.complete(ctx, request, self._model)).text)
        if actions is None:
            log.warning("The profile in %s is unchanged: the model's reply was malformed.", ctx.conversation.address)
        return actions or []


def _gather(tx: Tx, ctx: Context, sender: str, turns: list[tuple[int, int]] | None = None) -> _Reading:
    conversation, author = ctx.conversation, author_in(ctx.conversation, sender)
    editor = Editor(conversation, author, ctx.agent.memory.path, tx.person(sender).zone)
    turns = turns or store.queued(tx, conversation.id, sender, MAX_TURNS)
    first = store.first_source(tx, conversation, author)
    exchanges = [
        event for turn, last in turns if turn >= first for event in store.exchange(tx, conversation.id, turn, last)
    ]
    return _Reading(editor, turns, exchanges, editor.own(tx))


def _request_text(ctx: Context, reading: _Reading) -> str:
    known = "\n".join(map(line, fitting(reading.memories, ctx.budget // 4)))
    share = ctx.budget // 2 // len(reading.exchanges)
    lines = []
    for event in reading.exchanges:
        text = " ".join(head(event.content, min(share, MESSAGE_TOKENS)).split())
        is_said = event.type is EventType.INPUT
        lines.append(f"[{format_key(event.key)}] person: {text}" if is_said else f"you: {head(text, ANSWER_TOKENS)}")
    date = stamp(reading.exchanges[-1].time, reading.editor.zone)[:14]
    return "\n".join([f"Date: {date}", "", "Memories:", known or "(none)", "", "Exchanges:", *lines])


def _commit(tx: Tx, ctx: Context, sender: str, reading: _Reading, actions: list[Action]) -> None:
    """Apply the actions. If anything that the model saw has been erased or changed, the rest is read again instead."""
    if not reading.turns or (actions and _gather(tx, ctx, sender, reading.turns) != reading):
        return
    for action in _named_apart(actions):
        _apply(tx, reading.editor, action, reading.said)
    store.dequeue(tx, ctx.conversation.id, sender, last_turn=reading.turns[-1][0])


def _named_apart(actions: list[Action]) -> list[Action]:
    """The actions, with new notes that share a name named by their text instead, or only the last would be kept."""
    uses = Counter(action.name for action in actions if action.type in _LAYERS)
    return [
        action.model_copy(update={"name": None}) if action.type in _LAYERS and uses[action.name] > 1 else action
        for action in actions
    ]


def _postpone(tx: Tx, conversation_id: int, sender: str) -> None:
    now = tx.clock.now_ms()
    store.postpone(tx, conversation_id, sender, until=now + RETRY_MS, drop_before=now - GIVE_UP_MS)


def _parse(reply: str) -> list[Action] | None:
    """The reply's actions, or None if any is malformed. Models like to put a code fence or a remark around JSON."""
    try:
        return _Reply.model_validate_json(reply[reply.find("{") : reply.rfind("}") + 1]).actions
    except ValidationError:
        return None


def _apply(tx: Tx, editor: Editor, action: Action, said: Sequence[Event]) -> None:
    """Carry out an action. With no source it cites all that was said; with any other source, it is invented."""
    sources = [event for event in said if not action.source or event.key == parse_key(action.source)]
    if not sources:
        return
    name, text = action.name or "", action.fact or action.trait or ""
    traits = action.traits or [text]

    def remember(name: str, text: str, priority: Priority | None) -> None:
        with suppress(NotKept):
            editor.remember(tx, name, text, sources, priority, scope=None)

    match action.type:
        case "add_central":
            for trait in traits:
                if not editor.find(tx, trait):
                    remember(trait, trait, "central")
        case "remove_central":
            names = set(map(name_for, [name, *traits]))
            central = [memory for memory in editor.own(tx) if memory.priority == "central"]
            gone = [memory.name for memory in central if names & {memory.name, name_for(memory.text)}]
            store.remove(tx, editor.conversation, gone)
        case "update" if editor.find(tx, name):
            remember(name, text, None)
        case "forget" if memory := editor.find(tx, name):
            store.remove(tx, editor.conversation, [memory.name])
        case kind if kind in _LAYERS:
            remember(name, text, _LAYERS[kind])
