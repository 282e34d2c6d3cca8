"""Writes search keys while a chat is idle. Each stretch of turns pays for one model call, however fast they come."""

import json
import logging
from dataclasses import dataclass

from pydantic import PositiveInt

from bot import CardloopError, Context, EventType, Host, Refused, Sender, StoreError, Tx
from bot.builtin.search import key_batches
from bot.builtin.search.key_batches import MAX_MESSAGES, Batch
from bot.kit.background import every
from bot.kit.settings import Duration, Section

log = logging.getLogger(__name__)

POLL_SECONDS = 60
MAX_FAILURES = 3
BACKLOG_MS = 2 * 86_400_000
"""How much older than its key a message may be."""
# Said to the bot, or in its hearing, after the key ?2. What was imported has no turn, or had another key before.
_LIVE = f"""FROM events WHERE conversation_id = ?1 AND time > ?2 - {BACKLOG_MS} AND +key > ?2
    AND type = '{EventType.INPUT}' AND (+turn IS NOT NULL OR json_extract(details, '$.aside') IS NOT NULL)
    AND json_extract(details, '$.source') IS NULL AND json_extract(details, '$.former_keys') IS NULL"""


class SearchKeysConfig(Section, at="search_keys"):
    enabled: bool = True
    turns_per_call: PositiveInt = 30
    quiet: Duration = 300


@dataclass(frozen=True, slots=True)
class _Work:
    batch: Batch
    until: int | None
    """Where its stretch of turns ends. None for keys that an erasure took."""


class KeyWriter:
    """Looks for work in a chat once it has been quiet after a turn. Whatever is left waits for the next such time."""

    def __init__(self, host: Host) -> None:
        self._host, self._config = host, SearchKeysConfig.of(host.config)
        self._last_turns: dict[int, tuple[int, Sender]] = {}

    def note_turn(self, ctx: Context) -> None:
        if self._config.enabled and ctx.inputs and not ctx.is_unattended:
            self._last_turns[ctx.conversation.id] = self._host.clock.now_ms(), ctx.sender

    async def serve(self) -> None:
        if self._config.enabled:
            await every(self._host.clock, min(self._config.quiet, POLL_SECONDS), self.write_where_quiet)

    async def write_where_quiet(self) -> None:
        host = self._host
        for conversation_id in list(self._last_turns):
            if not self._is_quiet(conversation_id):
                continue
            _, sender = self._last_turns.pop(conversation_id)
            ctx = await host.context(conversation_id, sender)
            # The embedded model writes them badly, and answers would wait behind it.
            while ctx and not key_batches.model_for(ctx).is_embedded and await self._write_some(ctx):
                if conversation_id in self._last_turns or not (ctx := await host.context(conversation_id, sender)):
                    break

    def _is_quiet(self, conversation_id: int) -> bool:
        if not (last := self._last_turns.get(conversation_id)) or self._host.controller.running(conversation_id):
            return False
        return self._host.clock.now_ms() - last[0] >= self._config.quiet * 1000

    async def _write_some(self, ctx: Context) -> bool:
        """Make one call if one is due, and say whether to go on."""
        store = self._host.store
        if not (work := await store.read(_next_work, ctx.conversation.id, self._config.turns_per_call)):
            return False
        try:
            written = await key_batches.write(ctx, work.batch) if work.batch.asked else None
        except (Refused, StoreError):  # the budget is spent, or the disk is full
            return False
        except CardloopError as error:
            log.warning(
                "No search keys were written in %s (%s).", ctx.conversation.address, getattr(error, "reason", "")
            )
            await store.write(_note_failure, work)
            return False
        if written is None and work.batch.asked:
            return False
        if written == {}:
            log.warning("No search keys were written in %s: the reply held none.", ctx.conversation.address)
        await store.write(_move_on, work)
        return written != {}


def _next_work(tx: Tx, conversation_id: int, turns: int) -> _Work | None:
    query = "SELECT key FROM search_keys WHERE conversation_id = ? AND words IS NULL ORDER BY key LIMIT ?"
    owed = [key for (key,) in tx.execute(query, (conversation_id, MAX_MESSAGES))]
    if (batch := key_batches.gather(tx, conversation_id, owed)).asked:
        return _Work(batch, None)
    query = "SELECT coalesce(max(read_until), 0) FROM search_keys_progress WHERE conversation_id = ?"
    [(start,)] = tx.execute(query, (conversation_id,))
    query = f"SELECT key {_LIVE} AND +turn = +key ORDER BY +key LIMIT 1 OFFSET ?3"
    if not (end := tx.execute(query, (conversation_id, start, turns - 1)).fetchone()):
        return None
    # A group may say far more than one call can hold. Longer messages have more to tell.
    query = f"SELECT key {_LIVE} AND +key <= ?3 ORDER BY min(length(content), 300) DESC, key DESC LIMIT ?4"
    longest = [key for (key,) in tx.execute(query, (conversation_id, start, end[0], 3 * MAX_MESSAGES))]
    events = tx.history(conversation_id).get(longest)
    wanted = key_batches.without_keys(tx, conversation_id, (events[key] for key in longest))
    return _Work(key_batches.gather(tx, conversation_id, wanted[:MAX_MESSAGES]), end[0])


def _note_failure(tx: Tx, work: _Work) -> None:
    [(failures,)] = tx.execute(
        """INSERT INTO search_keys_progress VALUES (?, 0, 1)
           ON CONFLICT DO UPDATE SET failures = failures + 1 RETURNING failures""",
        (work.batch.conversation_id,),
    )
    if failures >= MAX_FAILURES:
        _move_on(tx, work)


def _move_on(tx: Tx, work: _Work) -> None:
    """Never come back to this work. `cardloop index` still finds what was left without keys."""
    query = "DELETE FROM search_keys WHERE key IN (SELECT value FROM json_each(?)) AND words IS NULL"
    tx.execute(query, (json.dumps([event.key for event in work.batch.asked]),))
    tx.execute(
        """INSERT INTO search_keys_progress VALUES (?1, ?2, 0)
           ON CONFLICT DO UPDATE SET read_until = max(read_until, ?2), failures = 0""",
        (work.batch.conversation_id, work.until or 0),
    )
