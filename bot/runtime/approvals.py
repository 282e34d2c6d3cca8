"""Asks a person about one tool call, and waits for the answer."""

import asyncio
import hashlib
import json
from dataclasses import dataclass
from typing import Literal

from bot.agent.gate import Verdict
from bot.core.chat import Asking, Button, Conversation, Incoming, Outgoing, Role
from bot.core.errors import Refused
from bot.core.events import EventType
from bot.core.host import Context
from bot.core.model import Json
from bot.core.storage import Store, Tx
from bot.core.tool import Permission
from bot.core.words import Language, Words
from bot.kit.stream import ApprovalRequest
from bot.runtime import yes_or_no
from bot.store import conversations, events, inbox, outbox, permissions, projection, questions, turns
from bot.store.access import Access
from bot.store.questions import Question

PATIENCE_SECONDS = 300
APPROVE, DENY = Words("Approve", "批准"), Words("Deny", "拒绝")
ALWAYS = Words("Always in this chat", "本聊天中始终允许")
ASK_REQUESTER = Words("May I run this?", "可以执行这个操作吗？")
ASK_OWNER = Words("This needs an owner's approval:", "这个操作需要主人批准：")
ASK_ELSEWHERE = Words("{who} asks, in {where}, to run this:", "{who} 在 {where} 请求执行：")
DOUBTED = Words(
    "It would send data out, and I have read outside text, such as a web page, that could have put me up to it. "
    "Check that it holds nothing private.",
    "这个操作会向外发送数据，而我读过网页等外部内容，有可能受其诱导。请确认其中没有私密信息。",
)
HOW = Words("/approve {id} or /deny {id}", "/approve {id} 批准，/deny {id} 拒绝")
HOW_ALWAYS = Words(
    "/approve {id} always lets me {what} from now on, in the chat that asked.",
    "/approve {id} always 允许我今后在发起请求的聊天中{what}。",
)
ALWAYS_MEANS = Words(
    "“Always” lets me {what} from now on, in the chat that asked.", "“始终允许”表示我今后可以在发起请求的聊天中{what}。"
)
ONCE_ONLY = Words("This call can only be approved once: /approve {id}", "这个操作只能单次批准：/approve {id}")
NOTHING_WAITING = Words("Nothing like that is waiting for approval.", "没有这样的待批准操作。")
WHICH = Words(
    "Several calls are waiting. Send /approve or /deny with the id of one: {ids}",
    "有多个操作在等待，请发送 /approve 或 /deny，并加上其中一个编号：{ids}",
)
OWNERS_ONLY = Words("Only an owner can decide this one.", "这个操作只有主人可以决定。")
REQUESTER_ONLY = Words("Only the person who asked, or an owner, can decide this.", "只有发起人或主人可以决定。")

DECIDED = "approvals.decided"
"""Announced with a question's id, as a number."""
SEVERAL = "?"
"""In place of an id, for a yes or no that could mean several questions. The command then asks which."""


@dataclass(slots=True)
class _Waiting:
    ctx: Context
    call: str
    decided: asyncio.Future[None]


class Approvals:
    """The questions that are waiting for a yes or no.

    After a crash the turn resumes and asks again, under the same id, unless an answer was stored meanwhile.
    """

    def __init__(self, access: Access, store: Store) -> None:
        self._access, self._store = access, store
        self._waiting: dict[str, _Waiting] = {}
        store.subscribe(DECIDED, self._wake)

    def waiting_in(self, conversation_id: int) -> bool:
        return any(waiting.ctx.conversation.id == conversation_id for waiting in self._waiting.values())

    def undecided(self, tx: Tx) -> list[Question]:
        """The questions that can be answered just now, in every chat."""
        stored = questions.stored(tx)
        return [each for each in stored if not each.verdict and (each.id in self._waiting or _will_resume(tx, each))]

    async def ask(
        self,
        ctx: Context,
        name: str,
        arguments: Json,
        level: Literal["confirm", "approve"],
        doubted: bool,
        offer: Permission | None = None,
    ) -> Verdict:
        if ctx.inputs[0].answer != "send" or (level == "confirm" and not ctx.sender.address):
            return "no_approver"
        question = Question(
            id=question_id_of(ctx.id),
            conversation=ctx.conversation.id,
            turn=ctx.turn,
            by_child=bool(ctx.child),
            requester=ctx.sender.address,
            tool=name,
            level=level,
            offer=(offer.name, offer.label) if offer else None,
            time=ctx.host.clock.now_ms(),
            key=0,
        )
        waiting = _Waiting(ctx, _spell_out(name, arguments), asyncio.get_running_loop().create_future())
        self._waiting[question.id] = waiting
        try:
            if verdict := await self._store.persist(self._post, question, waiting, doubted):
                return verdict
            ctx.emit(ApprovalRequest(question.id, name, json.dumps(arguments, ensure_ascii=False), level))
            await ctx.host.clock.wait(waiting.decided, PATIENCE_SECONDS)
            return await self._store.persist(_close, question.id)
        finally:
            del self._waiting[question.id]

    async def decide(self, ctx: Context, approval_id: str | None, agreed: bool, always: bool) -> str:
        calls = {each: waiting.call for each, waiting in self._waiting.items()}
        question = await self._store.persist(self._decide, ctx, approval_id, agreed, always)
        return calls.get(question.id, question.tool)

    def hear(self, tx: Tx, conversation: Conversation, message: Incoming, role: Role) -> str | None:
        """Weigh a message, which is no command, against the questions that its sender has a say in.

        For a plain yes or no, returns the command that it stands for. Any other answer ends the wait without a yes.
        """
        theirs = [
            each
            for each in self._open(tx, conversation.id)
            if role is Role.OWNER or each.requester == message.sender.address
        ]
        quoted = [each for each in theirs if each.id in (message.quote or "")]
        meant = quoted if message.quote else [each for each in theirs if not _was_talked_past(tx, each, conversation)]
        agreed = None if message.attachments or message.more_coming else yes_or_no.read(message.text)
        if agreed is not None and meant and all(_was_seen(tx, each, conversation, message) for each in meant):
            return f"/{'approve' if agreed else 'deny'} {meant[0].id if len(meant) == 1 else SEVERAL}"
        for each in theirs:
            is_own = (each.conversation, each.requester) == (conversation.id, message.sender.address)
            if (is_own and _is_of_open_turn(tx, each)) or (each in meant and yes_or_no.objects(message.text)):
                _settle(tx, each, "interrupted" if each.conversation == conversation.id else "rejected")
        return None

    def _wake(self, question_id: int) -> None:
        if (waiting := self._waiting.get(f"{question_id:08x}")) and not waiting.decided.done():
            waiting.decided.set_result(None)

    def _open(self, tx: Tx, conversation_id: int) -> list[Question]:
        """The undecided questions that were put to that chat."""
        return [each for each in self._live(tx) if conversation_id in each.asked_in and not each.verdict]

    def _live(self, tx: Tx) -> list[Question]:
        """The questions whose calls wait, or will again once their turns resume. The others are removed."""
        live = []
        for each in questions.stored(tx):
            if each.id in self._waiting or _will_resume(tx, each):
                live.append(each)
            else:
                questions.remove(tx, each.id)
        return live

    def _decide(self, tx: Tx, ctx: Context, approval_id: str | None, agreed: bool, always: bool) -> Question:
        found = [each for each in self._open(tx, ctx.conversation.id) if approval_id in (None, SEVERAL, each.id)]
        if not found:
            raise Refused(ctx.say(NOTHING_WAITING))
        if len(found) > 1 or approval_id == SEVERAL:
            raise Refused(ctx.say(WHICH, ids=", ".join(each.id for each in found)))
        [question] = found
        if ctx.role is not Role.OWNER:
            is_requester = ctx.sender.address == question.requester
            if question.level == "approve" and (agreed or not is_requester):
                raise Refused(ctx.say(OWNERS_ONLY))
            if not is_requester:
                raise Refused(ctx.say(REQUESTER_ONLY))
        if agreed and always:
            if not question.offer:
                raise Refused(ctx.say(ONCE_ONLY, id=question.id))
            (name, label), person = question.offer, None if ctx.role is Role.OWNER else ctx.sender.address
            permissions.give(tx, question.conversation, permissions.Given(name=name, label=label, person=person))
        _settle(tx, question, "approved" if agreed else "rejected")
        return question

    def _post(self, tx: Tx, question: Question, waiting: _Waiting, doubted: bool) -> Verdict | None:
        """Store and send the question, or return the verdict if there is no need to ask."""
        ctx = waiting.ctx
        earlier = next((each for each in self._live(tx) if each.id == question.id), None)
        questions.remove(tx, question.id)
        if earlier and earlier.level == question.level:
            if earlier.verdict:
                return earlier.verdict
            delivered = frozenset(chat for chat in earlier.asked_in if _was_delivered(tx, earlier, chat))
            question = question.model_copy(update={"time": earlier.time, "delivered_to": delivered})
        if not ctx.is_unattended and _is_of_open_turn(tx, question) and _has_written_again(tx, question):
            return "interrupted"
        if not (asked := self._send(tx, question, waiting, doubted)):
            return "no_approver"
        questions.put(tx, question.model_copy(update={"asked_in": asked, "key": events.next_key(tx)}))
        return None

    def _send(self, tx: Tx, question: Question, waiting: _Waiting, doubted: bool) -> frozenset[int]:
        """Send the question, and return the conversations that were asked: none if nobody could agree."""
        ctx, asked = waiting.ctx, {question.conversation}

        def message(heading: str, language: Language, turn: int | None) -> Outgoing:
            once = (
                Button(label=APPROVE(language), command=f"/approve {question.id}", emoji="👍"),
                Button(label=DENY(language), command=f"/deny {question.id}", emoji="👎"),
            )
            rows: list[tuple[Button, ...]] = [once]
            how = HOW(language, id=question.id)
            if question.offer:
                rows.append((Button(label=ALWAYS(language), command=f"/approve {question.id} always", emoji="♾️"),))
                how += "\n" + HOW_ALWAYS(language, id=question.id, what=question.offer[1](language))
            warning = DOUBTED(language) if doubted else ""
            text = "\n\n".join(filter(None, [heading, waiting.call, warning, how]))
            means = ALWAYS_MEANS(language, what=question.offer[1](language)) if question.offer else ""
            asking = Asking(id=question.id, help_length=len(how), always_means=means)
            return Outgoing(text=text, buttons=tuple(rows), turn=turn, origin=ctx.origin, asking=asking)

        if question.level == "approve" and ctx.role is not Role.OWNER:
            owners = [conversations.ensure(tx, owner) for owner in self._access.owners(tx)]
            if not owners and ctx.sender.vouched is None:  # a program that vouches for people can approve for them
                return frozenset()
            who = f"{printable(ctx.sender.name)} ({ctx.sender.address})"
            for chat in (chat for chat in owners if chat.id not in asked):
                language = chat.settings.language
                heading = ASK_ELSEWHERE(language, who=who, where=ctx.conversation.address)
                outbox.add(tx, chat.id, message(heading, language, None))
                asked.add(chat.id)
        heading = ctx.say(ASK_OWNER if question.level == "approve" else ASK_REQUESTER)
        # A background agent may ask after its turn has ended, when front ends no longer follow that turn's stream.
        namespace = ctx.host.config.entry_agent.memory.path
        is_late = ctx.child and ctx.turn and turns.has_ended(tx, ctx.conversation.id, namespace, ctx.turn)
        outbox.add(tx, ctx.conversation.id, message(heading, ctx.language, None if is_late else ctx.turn))
        return frozenset(asked)


def question_id_of(call_id: str) -> str:
    """The id under which a tool call is asked about."""
    return hashlib.blake2s(call_id.encode(), digest_size=4).hexdigest()


def _settle(tx: Tx, question: Question, verdict: Verdict) -> None:
    questions.put(tx, question.model_copy(update={"verdict": verdict}))
    tx.announce(DECIDED, int(question.id, 16))


def _close(tx: Tx, question_id: str) -> Verdict:
    question = questions.get(tx, question_id)
    questions.remove(tx, question_id)
    return question.verdict if question and question.verdict else "timed_out"


def _is_of_open_turn(tx: Tx, question: Question) -> bool:
    return (turn := turns.get(tx, question.conversation)) is not None and turn.key == question.turn


def _will_resume(tx: Tx, question: Question) -> bool:
    """Whether its turn will come back to the call. A restart undoes a child agent's calls."""
    if question.by_child or not _is_of_open_turn(tx, question):
        return False
    return not _has_since(tx, question, question.conversation, EventType.STEP)


def _was_talked_past(tx: Tx, question: Question, chat: Conversation) -> bool:
    """Whether the bot has said something else in that chat since, such as a reminder, which a yes may be meant for."""
    shown = tx.history(chat.id).get(entry.key for entry in projection.load(tx, chat.id) if entry.key >= question.key)
    waiting = (item for item in inbox.waiting(tx, chat.id).values() if item.time >= question.time)
    return any(event.type is EventType.OUTPUT or (event.source and not event.turn) for event in shown.values()) or any(
        item.source != "user" and item.answer == "none" for item in waiting
    )


def _has_since(tx: Tx, question: Question, conversation_id: int, kind: EventType) -> bool:
    return any(entry.type is kind and entry.key >= question.key for entry in projection.load(tx, conversation_id))


def _was_seen(tx: Tx, question: Question, chat: Conversation, message: Incoming) -> bool:
    """Whether the question had reached the chat when the message was written. Telegram's times are whole seconds."""
    is_later = message.time >= question.time // 1000 * 1000 or question.id in (message.quote or "")
    return is_later and _was_delivered(tx, question, chat.id)


def _was_delivered(tx: Tx, question: Question, conversation_id: int) -> bool:
    unsent = (each.message.text for each in outbox.unsent(tx, conversation_id))
    return conversation_id in question.delivered_to or not any(f"/deny {question.id}" in text for text in unsent)


def _has_written_again(tx: Tx, question: Question) -> bool:
    """Whether a message of the requester's waits, which would be held up behind the question."""
    return any(
        (item.source, item.answer, item.sender.address) == ("user", "send", question.requester)
        for _, item in inbox.next_inputs(tx, question.conversation, limit=-1)
    )


def _spell_out(name: str, arguments: Json) -> str:
    """Write out a call for a person to approve.

    Every character is visible, and no value can pass for another argument.
    """
    lines = [name]
    for key, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{printable(key)}: " + "\n  │ ".join(map(printable, text.split("\n"))))
    return "\n".join(lines)


def printable(text: str) -> str:
    """The text with invisible characters spelt out, so that a person sees all that they approve."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
