"""Reads each message's files once, in the background, and stores their passages in short transactions."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot import Context, Conversation, Event, Host, InputDetails, Sender, Tx
from bot.features.knowledge import files, passages, store
from bot.features.knowledge.passages import Cut
from bot.features.knowledge.store import Outcome

log = logging.getLogger(__name__)

MAX_DOCUMENTS, MAX_CHARACTERS, MAX_GUEST_CHARACTERS = 2000, 20_000_000, 2_000_000
RETRY_MINUTES = (1, 5, 30)
PASSAGES_AT_ONCE, TERMS_AT_ONCE = 400, 1500
FULL = "This chat's documents have no room for it. Erase some with /forget, and send it again."
FAILED = "Reading it failed. Send it again."


@dataclass(frozen=True, slots=True)
class _Work:
    chat: Conversation
    message: Event
    attempts: int
    room: int
    """In characters."""
    may_download: bool


class Reader:
    """Keeps one task for each chat that has files to read. What is unread follows from the store alone."""

    def __init__(self, host: Host, with_documents: set[int], behind: set[int]) -> None:
        self._host, self._slots = host, files.Slots()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._woken: set[int] = set()
        self._saved_in: dict[int, int | None] = {}
        """By chat, the turn whose files the workspace has had its chance to save."""
        self._is_closed = False
        self.with_documents = with_documents
        self.behind = behind
        """The chats that may have unread files."""

    def wake(self, conversation_id: int) -> None:
        self.behind.add(conversation_id)
        self._woken.add(conversation_id)
        if conversation_id not in self._tasks and not self._is_closed:
            self._tasks[conversation_id] = asyncio.create_task(self._read_all(conversation_id))

    async def wake_all(self) -> None:
        for conversation_id in list(self.behind):
            self.wake(conversation_id)

    async def catch_up(self, ctx: Context, seconds: float) -> bool:
        """Give the chat's unread files, this turn's included, that long to be read. Says whether that was enough."""
        if (conversation_id := ctx.conversation.id) not in self.behind:
            return True
        if ctx.turn:
            self._saved_in[conversation_id] = ctx.turn
        self.wake(conversation_id)
        task = self._tasks.get(conversation_id)
        return bool(task and (await asyncio.wait([task], timeout=seconds))[0])

    async def close(self) -> None:
        self._is_closed = True
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _read_all(self, conversation_id: int) -> None:
        try:
            while True:
                self._woken.discard(conversation_id)
                any_left, work = await self._host.store.read(self._next, conversation_id)
                # Another process may be the one that serves its platform.
                if work and self._host.adapter(work.chat.adapter):
                    async with self._slots.reading:
                        await self._read(work)
                elif conversation_id not in self._woken:
                    break
            if not any_left:
                self.behind.discard(conversation_id)
                self._saved_in.pop(conversation_id, None)
        except Exception as error:  # only its type is logged: its text might quote the file
            log.error("Documents were not read, and will be tried again (%s).", type(error).__name__)
        finally:
            del self._tasks[conversation_id]

    def _next(self, tx: Tx, conversation_id: int) -> tuple[bool, _Work | None]:
        """Whether any message is unread, and the newest that can be read now."""
        unread, outcomes = store.unread(tx, conversation_id), store.outcomes(tx, conversation_id)
        chat, open_turn = tx.conversation(conversation_id), tx.history(conversation_id).open_turn()
        for key in unread:
            before, message = outcomes.get(key, Outcome()), store.message(tx, conversation_id, key)
            if not message or (before.retry_at or 0) > tx.clock.now_ms():
                continue
            if open_turn and message.turn == open_turn != self._saved_in.get(conversation_id):
                continue  # the workspace is about to download it
            is_guest = isinstance(message.details, InputDetails) and message.details.role == "guest"
            sizes = [each.characters for each in outcomes.values() if each.passages]
            room = (MAX_GUEST_CHARACTERS if is_guest else MAX_CHARACTERS) - sum(sizes)
            has_access = bool(message.turn) or tx.role(Sender(address=message.sender), chat) is not None
            may_download = has_access and key >= store.first_key(tx)
            return True, _Work(chat, message, before.attempts, room * (len(sizes) < MAX_DOCUMENTS), may_download)
        return bool(unread), None

    async def _read(self, work: _Work) -> None:
        host, conversation_id, key = self._host, work.chat.id, work.message.key
        cuts, outcome = await self._passages(work)
        if cuts and not await self._write(conversation_id, key, cuts):
            return
        self.with_documents.add(conversation_id)
        await host.store.persist(store.finish, conversation_id, key, outcome)

    async def _passages(self, work: _Work) -> tuple[list[Cut], Outcome]:
        cuts: list[Cut] = []
        size, problems, may_retry = 0, [], False
        for file in filter(files.may_have_text, work.message.attachments):
            more: list[Cut] = []
            problem = FULL
            try:
                if size < work.room:
                    more, problem = await files.read(
                        self._host, work.chat, work.message, file, work.may_download, self._slots
                    )
            except files.NotDownloaded as why:
                problem, may_retry = str(why), True
            except Exception as error:
                log.error("A document could not be read (%s).", type(error).__name__)
                problem = FAILED
            if more and size + (added := sum(len(cut.text) for cut in more)) > work.room:
                problem = FULL
            elif more:
                cuts, size = cuts + more, size + added
            problems += [f"{files.name_of(file)}: {problem}"] if problem else []
        outcome = Outcome(len(cuts), size, " ".join(problems), work.attempts + 1)
        if may_retry and not cuts and work.attempts < len(RETRY_MINUTES):
            outcome = replace(outcome, retry_at=self._host.clock.now_ms() + RETRY_MINUTES[work.attempts] * 60_000)
        return cuts, outcome

    async def _write(self, conversation_id: int, key: int, cuts: Sequence[Cut]) -> bool:
        """Store the passages and their terms. Says no, and stops, if the message is erased meanwhile."""
        async with self._slots.cutting:
            persist, postings = self._host.store.persist, await asyncio.to_thread(passages.postings, cuts)
        await persist(store.remove, conversation_id, [key])  # what a kill may have left
        for at in range(0, len(cuts), PASSAGES_AT_ONCE):
            if not await persist(store.add_passages, conversation_id, key, at + 1, cuts[at : at + PASSAGES_AT_ONCE]):
                return False
        for at in range(0, len(postings), TERMS_AT_ONCE):
            if not await persist(store.add_terms, conversation_id, key, postings[at : at + TERMS_AT_ONCE]):
                return False
        return True
