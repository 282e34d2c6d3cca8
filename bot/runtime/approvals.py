"""Asks a person about one tool call, and waits for the answer."""

import asyncio
import hashlib
import json
from dataclasses import dataclass, field
from typing import Literal

from bot.agent.gate import Verdict
from bot.core.chat import Button, Outgoing, Role
from bot.core.errors import Refused
from bot.core.host import Context
from bot.core.model import Json
from bot.core.storage import Tx
from bot.core.tool import Permission
from bot.core.words import Language, Words
from bot.kit.stream import ApprovalRequest
from bot.store import conversations, outbox, permissions, turns
from bot.store.access import Access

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
ONCE_ONLY = Words("This call can only be approved once: /approve {id}", "这个操作只能单次批准：/approve {id}")
NOTHING_WAITING = Words("Nothing like that is waiting for approval.", "没有这样的待批准操作。")
WHICH = Words("Several calls are waiting. Add the id of one: {ids}", "有多个操作在等待，请加上其中一个编号：{ids}")
OWNERS_ONLY = Words("Only an owner can decide this one.", "这个操作只有主人可以决定。")
REQUESTER_ONLY = Words("Only the person who asked, or an owner, can decide this.", "只有发起人或主人可以决定。")


@dataclass(slots=True)
class _Question:
    ctx: Context
    level: Literal["confirm", "approve"]
    call: str
    doubted: bool
    offer: Permission | None
    answer: asyncio.Future[bool]
    asked_in: set[int] = field(default_factory=set)


class Approvals:
    """The questions that are waiting for a yes or no.

    Questions live only in memory: after a crash the turn resumes and asks again, under the same id.
    """

    def __init__(self, access: Access) -> None:
        self._access = access
        self._waiting: dict[str, _Question] = {}

    def waiting_in(self, conversation_id: int) -> bool:
        return any(question.ctx.conversation.id == conversation_id for question in self._waiting.values())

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
        approval_id = hashlib.blake2s(ctx.id.encode(), digest_size=4).hexdigest()
        question = _Question(
            ctx, level, _spell_out(name, arguments), doubted, offer, asyncio.get_running_loop().create_future()
        )
        self._waiting[approval_id] = question
        try:
            question.asked_in = await ctx.host.store.persist(self._post, approval_id, question)
            if not question.asked_in:
                return "no_approver"
            ctx.emit(ApprovalRequest(approval_id, name, json.dumps(arguments, ensure_ascii=False), level))
            if not await ctx.host.clock.wait(question.answer, PATIENCE_SECONDS):
                return "timed_out"
            return "approved" if question.answer.result() else "rejected"
        finally:
            del self._waiting[approval_id]

    async def decide(self, ctx: Context, approval_id: str | None, agreed: bool, always: bool) -> str:
        found = {
            candidate: question
            for candidate, question in self._waiting.items()
            if ctx.conversation.id in question.asked_in
            and approval_id in (None, candidate)
            and not question.answer.done()
        }
        if len(found) != 1:
            raise Refused(ctx.say(WHICH, ids=", ".join(found)) if found else ctx.say(NOTHING_WAITING))
        [(approval_id, question)] = found.items()
        if ctx.role is not Role.OWNER:
            is_requester = ctx.sender.address == question.ctx.sender.address
            if question.level == "approve" and (agreed or not is_requester):
                raise Refused(ctx.say(OWNERS_ONLY))
            if not is_requester:
                raise Refused(ctx.say(REQUESTER_ONLY))
        if agreed and always:
            if not (offer := question.offer):
                raise Refused(ctx.say(ONCE_ONLY, id=approval_id))
            person = None if ctx.role is Role.OWNER else ctx.sender.address
            given = permissions.Given(name=offer.name, label=offer.label, person=person)
            await ctx.host.store.persist(permissions.give, question.ctx.conversation.id, given)
        if not question.answer.done():
            question.answer.set_result(agreed)
        return question.call

    def _post(self, tx: Tx, approval_id: str, question: _Question) -> set[int]:
        """Send the question, and return the conversations that were asked: none if nobody could agree."""
        ctx, asked = question.ctx, {question.ctx.conversation.id}

        def message(heading: str, language: Language, turn: int | None) -> Outgoing:
            once = (
                Button(label=APPROVE(language), command=f"/approve {approval_id}"),
                Button(label=DENY(language), command=f"/deny {approval_id}"),
            )
            rows: list[tuple[Button, ...]] = [once]
            how = HOW(language, id=approval_id)
            if question.offer:
                rows.append((Button(label=ALWAYS(language), command=f"/approve {approval_id} always"),))
                how += "\n" + HOW_ALWAYS(language, id=approval_id, what=question.offer.label(language))
            warning = DOUBTED(language) if question.doubted else ""
            text = "\n\n".join(filter(None, [heading, question.call, warning, how]))
            return Outgoing(text=text, buttons=tuple(rows), turn=turn, origin=ctx.origin)

        if question.level == "approve" and ctx.role is not Role.OWNER:
            owners = [conversations.ensure(tx, owner) for owner in self._access.owners(tx)]
            if not owners and ctx.sender.vouched is None:  # a program that vouches for people can approve for them
                return set()
            who = f"{_printable(ctx.sender.name)} ({ctx.sender.address})"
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
        return asked


def _spell_out(name: str, arguments: Json) -> str:
    """Write out a call for a person to approve.

    Every character is visible, and no value can pass for another argument.
    """
    lines = [name]
    for key, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{_printable(key)}: " + "\n  │ ".join(map(_printable, text.split("\n"))))
    return "\n".join(lines)


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
