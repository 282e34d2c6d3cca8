"""Reads people's recent turns in the background, and has a model say what is worth remembering."""

import asyncio
import logging
from dataclasses import dataclass

from bot import NOBODY, CardloopError, Context, Event, EventType, Host, Message, Request, Tx
from bot.features.profile import actions
from bot.features.profile import store as profiles
from bot.features.profile.config import ProfileConfig
from bot.features.profile.entries import Editor, author_in
from bot.features.profile.section import fitting, line
from bot.features.profile.store import Memory
from bot.kit.background import WriteBehind
from bot.kit.text import format_key, stamp
from bot.kit.tokens import head

log = logging.getLogger(__name__)

MAX_TURNS = 20
AT_ONCE = 4
POLL_SECONDS = 5
MESSAGE_TOKENS = 500
ANSWER_TOKENS = 60
RETRY_MS = 1_800_000
GIVE_UP_MS = 2 * 86_400_000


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
    def __init__(self, host: Host) -> None:
        self._host, self._quiet = host, ProfileConfig.of(host.config).quiet
        compress = host.config.entry_agent.compress
        self._model = host.models.resolve(compress.summary_model, compress.summary_provider)
        # The embedded model extracts badly, and answers would wait behind it.
        self.enabled = ProfileConfig.of(host.config).enabled and ProfileConfig.of(host.config).extract
        self.enabled &= self._model.provider != "embedded"
        self.unread = WriteBehind(host.store, host.clock, profiles.enqueue)

    async def keep_reading(self) -> None:
        while True:
            await self._host.clock.sleep(min(self._quiet, POLL_SECONDS))
            last = (0, "")
            while due := await self._due(after=last):
                last = due[-1]
                async with asyncio.TaskGroup() as readers:
                    for conversation_id, sender in due:
                        readers.create_task(self._read(conversation_id, sender))

    async def _due(self, after: tuple[int, str]) -> list[tuple[int, str]]:
        await self.unread.flush()
        quiet_before = self._host.clock.now_ms() - round(self._quiet * 1000)
        return await self._host.store.read(profiles.due, quiet_before, MAX_TURNS, after, AT_ONCE)

    async def _read(self, here: int, sender: str) -> None:
        store = self._host.store
        if not (ctx := await self._host.context(here, NOBODY)):
            await store.write(_postpone, here, sender)
            return
        reading = await store.read(_gather, ctx, sender)
        try:
            wanted = await self._ask(ctx, reading) if reading.said else []
        except CardloopError as error:
            why = getattr(error, "reason", "refused")
            log.warning("The profile in %s will be updated later (%s).", ctx.conversation.address, why)
            await store.write(_postpone, here, sender)
        else:
            await store.write(_commit, ctx, sender, reading, wanted)

    async def _ask(self, ctx: Context, reading: _Reading) -> list[actions.Action]:
        request = Request(
            self._host.prompts.get("profile-extract.md"),
            [Message("user", _source(ctx, reading))],
            effort="off",
            max_output_tokens=ctx.agent.compress.summary_max_tokens,
        )
        wanted = actions.parse((await self._host.complete(ctx, request, self._model)).text)
        if wanted is None:
            log.warning("The profile in %s is unchanged: the model's reply was malformed.", ctx.conversation.address)
        return wanted or []


def _gather(tx: Tx, ctx: Context, sender: str, turns: list[tuple[int, int]] | None = None) -> _Reading:
    conversation, author = ctx.conversation, author_in(ctx.conversation, sender)
    editor = Editor(conversation, author, ctx.agent.memory.path, tx.person(sender).zone)
    turns = turns or profiles.queued(tx, conversation.id, sender, MAX_TURNS)
    first = profiles.first_source(tx, conversation, author)
    exchanges = [
        event for turn, last in turns if turn >= first for event in profiles.exchange(tx, conversation.id, turn, last)
    ]
    return _Reading(editor, turns, exchanges, editor.own(tx))


def _source(ctx: Context, reading: _Reading) -> str:
    known = "\n".join(map(line, fitting(reading.memories, ctx.budget // 4)))
    share = ctx.budget // 2 // len(reading.exchanges)
    lines = []
    for event in reading.exchanges:
        text = " ".join(head(event.content, min(share, MESSAGE_TOKENS)).split())
        is_said = event.type is EventType.INPUT
        lines.append(f"[{format_key(event.key)}] person: {text}" if is_said else f"you: {head(text, ANSWER_TOKENS)}")
    date = stamp(reading.exchanges[-1].time, reading.editor.zone)[:14]
    return "\n".join([f"Date: {date}", "", "Memories:", known or "(none)", "", "Exchanges:", *lines])


def _commit(tx: Tx, ctx: Context, sender: str, reading: _Reading, wanted: list[actions.Action]) -> None:
    """If anything that the model saw has been erased or changed meanwhile, what is left is read again instead."""
    if not reading.turns or (wanted and _gather(tx, ctx, sender, reading.turns) != reading):
        return
    for action in wanted:
        actions.apply(tx, reading.editor, action, reading.said)
    profiles.dequeue(tx, ctx.conversation.id, sender, last_turn=reading.turns[-1][0])


def _postpone(tx: Tx, conversation_id: int, sender: str) -> None:
    now = tx.clock.now_ms()
    profiles.postpone(tx, conversation_id, sender, until=now + RETRY_MS, drop_before=now - GIVE_UP_MS)
