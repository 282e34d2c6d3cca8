"""Sends the outbox, in order within each chat, until the platform has taken each message."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from bot.core.adapter import Adapter, Blocked, FileRefused, RetryLater, SendError, SendId, Unreachable
from bot.core.chat import Conversation, File, Outgoing
from bot.core.clock import Clock
from bot.core.storage import Store, T, Tx
from bot.core.words import Language, Words
from bot.kit.background import backoff
from bot.kit.secrets import redact, redact_diagnostic
from bot.runtime.local import LocalAdapter
from bot.runtime.parked import park
from bot.runtime.workers import Later, Workers
from bot.store import conversations, outbox
from bot.store.transaction import Transaction

log = logging.getLogger(__name__)

MAX_FAULTS = 3
FILE_NOT_SENT = Words("⚠️ I could not send {name}. {advice}", "⚠️ 我没能发送 {name}。{advice}")
REST_NOT_SENT = Words(
    "⚠️ The rest is too long for the chat, and I could not send it as a file. {advice}",
    "⚠️ 其余内容太长，我也没能以文件形式发送。{advice}",
)

_Next = tuple[Conversation, list[outbox.Row]]


class Delivery:
    def __init__(self, store: Store, clock: Clock, adapters: Mapping[str, Adapter[Any]]) -> None:
        self._store, self._clock, self._adapters = store, clock, adapters
        self.workers = Workers(self._deliver_next, clock)
        self.stalled: dict[int, tuple[int, str]] = {}
        """For each conversation whose next message is being retried: how often it has failed, and why."""
        self._read_ahead: dict[int, _Next] = {}
        store.subscribe(outbox.PENDING, self.workers.wake)

    async def persist_and_send(self, conversation_id: int, work: Callable[[Tx], T]) -> T:
        """Persist `work` and read what is queued in the same commit, which spares a reply one trip to the store."""
        found: _Next | None = None

        def read(tx: Tx) -> None:
            nonlocal found
            found = None
            with suppress(Exception):  # the worker's own read reports it, and the commit is not held up
                found = _next_rows(tx, conversation_id)

        def unit(tx: Tx) -> T:
            assert isinstance(tx, Transaction)
            tx.last_reads.append(partial(read, tx))
            return work(tx)

        result = await self._store.persist(unit)
        if found and found[1] and conversation_id not in self.workers:  # one at work may be sending them already
            self.workers.wake(conversation_id)
            if conversation_id in self.workers:
                self._read_ahead[conversation_id] = found
        return result

    async def _deliver_next(self, conversation_id: int) -> Later:
        ahead = self._read_ahead.pop(conversation_id, None)
        conversation, rows = ahead or await self._store.read(_next_rows, conversation_id)
        failures, _ = self.stalled.pop(conversation_id, (0, ""))
        # Without its adapter a row waits for a process that has one, as Telegram's do during a terminal chat.
        if not rows or (adapter := self._adapters.get(conversation.adapter)) is None:
            return None
        try:
            await self._send(adapter, conversation, rows[0])
        except Exception as error:
            why = redact_diagnostic(str(error) or type(error).__name__)
            is_fault = not isinstance(error, SendError)
            log.warning("A message to %s was not sent: %s", conversation.address, why, exc_info=is_fault)
            if isinstance(error, RetryLater) or (is_fault and failures + 1 < MAX_FAULTS):
                self.stalled[conversation_id] = (failures + 1, why)
                asked = error.after if isinstance(error, RetryLater) else None
                await self._clock.sleep(asked or backoff(failures + 1, longest=10))
                return 0
            if isinstance(error, Unreachable):
                platforms = {name for name, other in self._adapters.items() if not isinstance(other, LocalAdapter)}
                await self._store.persist(
                    park, conversation, rows[0], why, platforms, adapter.shows_buttons, isinstance(error, Blocked)
                )
            elif isinstance(error, FileRefused):
                await self._store.persist(_give_up_file, conversation, rows[0], why, error.advice)
            else:
                await self._store.persist(outbox.hold, rows[0].id, "failed", why)
        return 0 if len(rows) > 1 else None

    async def _send(self, adapter: Adapter[Any], conversation: Conversation, row: outbox.Row) -> None:
        message = row.message.model_copy(update={"text": redact(row.message.text)})
        parts = parts_of(adapter, message, conversation.settings.language)
        first = min(row.parts_sent, max(len(parts) - 1, 0))  # an upgrade may have changed how many there are
        for sent, part in enumerate(parts[first:], first + 1):
            send_id = SendId(f"{row.send_id}-{sent + row.parts_sent - first}", row.time)  # never that of a sent part
            await adapter.send(conversation, adapter.stamp(part, send_id))
            if sent < len(parts) and not await self._store.persist(outbox.note_progress, row.id, sent):
                return
        await self._store.persist(outbox.remove, row.id)


def _give_up_file(tx: Tx, conversation: Conversation, row: outbox.Row, why: str, advice: Words) -> None:
    """Send the words that came with the file, and then say why it is missing."""
    if [first.id for first in outbox.rows(tx, conversation.id, "pending", limit=1)] != [row.id]:
        return  # it was erased or withdrawn during the upload
    outbox.hold(tx, row.id, "failed", why)
    message, language = row.message, conversation.settings.language
    if message.file and (message.text.strip() or message.buttons):
        outbox.add(tx, conversation.id, message.model_copy(update={"file": None}))
    if message.file:
        notice = FILE_NOT_SENT(language, name=message.file.name, advice=advice(language))
    else:
        notice = REST_NOT_SENT(language, advice=advice(language))
    outbox.add(tx, conversation.id, Outgoing(text=notice, origin=message.origin))


def _next_rows(tx: Tx, conversation_id: int) -> _Next:
    return conversations.get(tx, conversation_id), outbox.rows(tx, conversation_id, "pending", limit=2)


MAX_PARTS = 5
OPENING_PARTS = 2
FILE_NAME = "answer.txt"  # not .md, which many phones cannot open
IN_THE_FILE = Words("That is too long for the chat, so the whole text is in this file.", "内容太长，全文请见这个文件。")


def parts_of(adapter: Adapter[Any], message: Outgoing, language: Language) -> list[Any]:
    """Turn a message into a platform's parts. One that would take too many goes as its beginning and a file.

    Always the same for the same message, because delivery resumes by counting them.
    """
    parts = list(adapter.split(message))
    # What has buttons is a question, which must be read where it is answered.
    if len(parts) <= MAX_PARTS or not adapter.sends_files or message.buttons:
        return parts
    opening = list(adapter.split(message.model_copy(update={"text": ""}))) if message.file else parts[:OPENING_PARTS]
    file = File(name=FILE_NAME, data=message.text.encode())
    return [*opening, *adapter.split(Outgoing(text=IN_THE_FILE(language), file=file, late=message.late))]
