"""Derives a stretch of a chat's timeline from the log, the inbox, the posts and the running turn."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bot.builtin.sessions import posts
from bot.builtin.sessions.items import Answer, Approval, Call, Item, Mark, News, Outcome, Posted, Said, ShownFile
from bot.builtin.sessions.posts import Position, Post
from bot.core.chat import Attachment, Conversation
from bot.core.events import Event, EventType, InputDetails, OutputDetails, ResultDetails, StepDetails
from bot.core.model import Json
from bot.core.storage import Tx
from bot.kit.secrets import redact
from bot.kit.text import clip, first_line, format_key
from bot.runtime.approvals import Approvals, printable, question_id_of
from bot.store import events, inbox

END: Position = (2**62, 0, 0)
MAX_TEXT = 50_000
MAX_DETAIL = 4000
MAX_LINKS = 200
KEY = re.compile(r"\[(?:evt_)?([0-9a-f]{10,12})(?:\|[^\]\n]{0,100})?\]")

_COLUMNS = events.COLUMNS.replace("content", f"substr(content, 1, {MAX_TEXT + 1000})")  # with room to redact its end
_FOR_PEOPLE = ("notify", "watch", "forwarded", "system", "assistant", "user")
"""The sources whose inputs, when they begin no turn, are worded for a person."""
_NEVER_POSTED = ("task", "system", "assistant", "user")
"""Any other input that begins no turn only tells the model of a message that was sent, and so has a post."""
_JOB_OUTCOMES: dict[object, Outcome] = {
    "completed": "done",
    "failed": "failed",
    "dead": "interrupted",
    "cancelled": "cancelled",
    **dict.fromkeys(("running", "stable", "alive_detached", "suspect"), "background"),
}


@dataclass(frozen=True, slots=True)
class Running:
    """What the running turn has streamed and not stored."""

    turn: int
    text: str
    progress: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Stretch:
    items: list[Item]
    positions: list[Position]
    """Those of the events and posts that it was made from, oldest first."""
    has_earlier: bool
    working: bool
    unread: int | None


def read(
    tx: Tx,
    conversation: Conversation,
    namespace: str,
    approvals: Approvals,
    running: Running | None,
    before: Position,
    size: int,
) -> Stretch:
    """The items of the newest `size` events and posts before that position. The cost does not grow with the chat."""
    here, since = conversation.id, posts.kept_since(tx, conversation.adapter)
    rows: list[tuple[Position, Event | Post]] = [
        *(((event.time, event.key, 0), event) for event in _newest(tx, here, namespace, before, size + 1)),
        *((post.position, post) for post in posts.newest(tx, here, before, size + 1)),
    ]
    rows.sort(key=lambda row: row[0])
    has_earlier, rows = len(rows) > size, rows[-size:]
    positions, waiting = [position for position, _ in rows], inbox.oldest(tx, here, size)
    for row_id, item in waiting if before == END else ():
        if item.source == "user" and not item.aside:
            details = InputDetails(attachments=item.attachments)
            event = Event(
                EventType.INPUT, item.time, item.text, 0, None, "", item.sender.name, "", item.message_id, details
            )
            rows.append(((item.time, 2**62, row_id), event))
    rows.sort(key=lambda row: row[0])
    open_turn = tx.history(here).open_turn()
    running = running if running and running.turn == open_turn and before == END else None
    logged = [row for _, row in rows if isinstance(row, Event)]
    undecided = {each.id for each in approvals.undecided(tx) if here in each.asked_in}
    reader = _Reader(tx, here, since, _results(tx, here, namespace, logged), undecided, open_turn, running)
    items = [
        item
        for position, row in rows
        for item in (reader.of_event(row, position) if isinstance(row, Event) else [reader.of_post(row)])
    ]
    if running and running.text.strip():
        items.append(Answer(id="draft", time=running.turn, text=running.text, markdown=True, stage="writing"))
    working = open_turn is not None or any(item.answer == "send" for _, item in waiting)
    unread = posts.unread(tx, here) if since is not None and before == END else None
    return Stretch([_finished(tx, item) for item in items], positions, has_earlier, working, unread)


def _newest(tx: Tx, conversation_id: int, namespace: str, before: Position, limit: int) -> list[Event]:
    """The entry agent's events, but for tools' results, which are shown with their calls."""
    query = f"""SELECT {_COLUMNS} FROM events
                WHERE conversation_id = ?1 AND time <= ?3 AND (time, key, 0) < (?3, ?4, ?5)
                AND namespace = ?2 AND type != 'action_command' AND json_extract(details, '$.within') IS NULL
                AND json_extract(details, '$.source') IS NOT 'agent' ORDER BY time DESC, key DESC LIMIT ?6"""
    return [events.from_row(row) for row in tx.execute(query, (conversation_id, namespace, *before, limit))]


def _results(tx: Tx, conversation_id: int, namespace: str, logged: Sequence[Event]) -> dict[tuple[int, str], Event]:
    """The results of the steps among these events, by the step's key and the provider's id for the call."""
    if not (steps := [event for event in logged if event.calls]):
        return {}
    query = f"""SELECT {_COLUMNS} FROM events INDEXED BY events_by_turn
                WHERE turn IN (SELECT value FROM json_each(?)) AND turn IS NOT NULL AND key >= ?
                AND conversation_id = ? AND namespace = ? AND type IN ('thinking_plan', 'action_command')
                AND json_extract(details, '$.within') IS NULL ORDER BY key"""
    turns, first = json.dumps(list({step.turn for step in steps})), min(step.key for step in steps)
    found, step = {}, 0
    for event in map(events.from_row, tx.execute(query, (turns, first, conversation_id, namespace))):
        if isinstance(event.details, ResultDetails):
            found[step, event.details.call_id] = event
        else:
            step = event.key
    return found


class _Reader:
    """Turns events and posts into items."""

    def __init__(
        self,
        tx: Tx,
        conversation_id: int,
        posts_since: int | None,
        results: Mapping[tuple[int, str], Event],
        undecided: Collection[str],
        open_turn: int | None,
        running: Running | None,
    ) -> None:
        self._tx, self._here, self._posts_since, self._results = tx, conversation_id, posts_since, results
        self._undecided, self._open_turn = undecided, open_turn
        self._progress = running.progress if running else {}
        self._versions: dict[tuple[str | None, int], str] = {}

    def of_event(self, event: Event, position: Position) -> Iterator[Item]:
        """An event without a key stands for a message that waits in the inbox."""
        key = format_key(event.key) if event.key else None
        common: dict[str, Any] = {"id": key or f"waiting-{position[2]}", "time": event.time, "key": key}
        match details := event.details:
            case InputDetails(source=None):
                earlier = self._versions.get((event.source_id, event.time))
                self._versions[event.source_id, event.time] = event.content
                if not (details.aside == "edit" and earlier == event.content):  # as after /retry
                    yield Said(
                        **common,
                        text=event.content,
                        speaker=redact(event.speaker),
                        message_id=event.source_id,
                        files=self._files(details.attachments),
                        waiting=not key,
                        edited=details.aside == "edit",
                    )
            case InputDetails(source=str(source)):
                has_posts = self._posts_since is not None and event.time >= self._posts_since
                if event.turn or source in _NEVER_POSTED or not has_posts:
                    yield _news(event, source, details.metadata, common)
            case StepDetails():
                if event.content.strip():
                    yield Answer(**common, text=event.content, markdown=True, stage="remark")
                yield from (self._call(event, index) for index in range(len(details.calls)))
            case OutputDetails(unanswered=True):
                yield Mark(**common, what="stopped" if details.stopped else "unanswered")
            case OutputDetails(starred=True):
                yield News(**common, source="reflection")
            case OutputDetails() if event.content.strip():
                yield Answer(**common, text=event.content, markdown=True, stage="final")

    def of_post(self, post: Post) -> Item:
        message = post.message
        common: dict[str, Any] = {"id": f"post-{post.id}", "time": post.time, "text": message.text}
        if post.kind == "command":
            return Said(**common, message_id=post.ref)
        if post.kind == "fragment":
            return Answer(**common, markdown=True, stage="broken_off")
        if post.kind in ("notice", "erased"):
            return Mark(**common, what="notice" if post.kind == "notice" else "erased")
        if asking := message.asking:
            return Approval(
                **common | {"text": message.text[: -asking.help_length].rstrip()},
                question=asking.id,
                state=post.verdict or ("waiting" if asking.id in self._undecided else "lapsed"),
                always=next((row[0].label for row in message.buttons[1:]), None),
                always_means=asking.always_means,
            )
        files = (_shown(post),) if post.file_name is not None else ()
        return Posted(
            **common,
            markdown=message.markdown,
            post=post.id,
            buttons=message.buttons,
            files=files,
            failed=message.failed,
        )

    def _call(self, step: Event, index: int) -> Call:
        call, call_id = step.calls[index], f"{format_key(step.key)}-{index}"
        question, result = question_id_of(call_id), self._results.get((step.key, call.id))
        common: dict[str, Any] = {"id": call_id, "time": step.time, "name": call.name}
        common["arguments"] = _as_lines(call.arguments)
        if not (result and isinstance(details := result.details, ResultDetails)):
            is_open = step.turn is not None and step.turn == self._open_turn
            state: Outcome = "awaiting_approval" if question in self._undecided else "running"
            return Call(**common, outcome=state if is_open else "interrupted", text=self._progress.get(call_id, ""))
        job = _JOB_OUTCOMES.get(str(details.metadata.get("status")))
        outcome: Outcome = details.failure if details.failed else job or "done"
        asked = posts.by_ref(self._tx, self._here, "approval", [question]) if details.failed else {}
        if any(post.verdict == "rejected" for post in asked.values()):
            outcome = "rejected"
        is_for_model = outcome in ("rejected", "not_approved", "not_run", "background")
        text = "" if is_for_model else _as_lines(result.content) if job else clip(redact(result.content), MAX_DETAIL)
        return Call(**common, key=format_key(result.key), outcome=outcome, text=text, confirmation=details.confirmation)

    def _files(self, attachments: Sequence[Attachment]) -> tuple[ShownFile, ...]:
        refs = [each.ref for each in attachments if each.ref]
        kept = posts.by_ref(self._tx, self._here, "upload", refs) if refs else {}
        return tuple(
            _shown(kept[each.ref])
            if each.ref in kept
            else ShownFile(name=redact(each.name) or each.kind, size=each.size, post=None)
            for each in attachments
        )


def _news(event: Event, source: str, metadata: Json, common: Json) -> Item:
    if outcome := _JOB_OUTCOMES.get(str(metadata.get("status"))):
        report = event.content[max(event.content.find("{"), 0) :]
        summary = first_line(redact(str(_fields(report).get("description", ""))))
        return News(**common, source=source, outcome=outcome, summary=summary, text=_as_lines(report))
    if source in _FOR_PEOPLE and not event.turn:
        return Posted(**common, text=event.content)
    return News(**common, source=source)


def _shown(post: Post) -> ShownFile:
    return ShownFile(name=redact(post.file_name or ""), size=post.file_size, post=post.id if post.has_file else None)


def _fields(text: str) -> Json:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):  # a model's arguments are not always JSON
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _as_lines(text: str) -> str:
    """Lay out a JSON object for reading: a field to a line, with every invisible character written out."""
    lines = []
    for name, value in _fields(text).items():
        words = clip(redact(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)), MAX_DETAIL)
        lines.append(f"{printable(name)}: " + "\n  │ ".join(map(printable, words.rstrip("\n").split("\n"))))
    return clip(redact("\n".join(lines) or ("" if text.strip() == "{}" else printable(text[:MAX_TEXT]))), MAX_DETAIL)


def _finished(tx: Tx, item: Item) -> Item:
    """The item without secrets, no longer than the page can take, and with links for the keys that it cites."""
    text = redact(item.text)
    limit = len(text) if isinstance(item, Approval) else MAX_TEXT  # nobody should approve what they cannot read
    cited = [int(key, 16) for key in KEY.findall(text[:limit])[:MAX_LINKS]] if isinstance(item, Answer | Posted) else []
    query = "SELECT key, conversation_id FROM events WHERE key IN (SELECT value FROM json_each(?))"
    links = {format_key(key): here for key, here in tx.execute(query, (json.dumps(cited),))} if cited else {}
    return item.model_copy(update={"text": text[:limit], "clipped": len(text) > limit, "links": links})
