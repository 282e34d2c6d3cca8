"""Decides whether a tool call may run, asking a person where its level says so.

It also keeps outside content from talking the model into sending data out. For that it reads the store, and only for a
call that sends data. So it holds across turns, restarts and child agents, and costs an ordinary turn nothing.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, Protocol

from bot.agent.halting import Halted
from bot.core.config import Level, stricter
from bot.core.events import Entry, Event, StepDetails
from bot.core.host import Context
from bot.core.model import Json
from bot.core.storage import Tx
from bot.core.tool import Permission, StoredPrompt, Tool
from bot.kit import links
from bot.store import exposure, permissions

Verdict = Literal["approved", "rejected", "interrupted", "timed_out", "no_approver"]


class Approver(Protocol):
    async def ask(
        self,
        ctx: Context,
        name: str,
        arguments: Json,
        level: Literal["confirm", "approve"],
        doubted: bool,
        offer: Permission | None = None,
    ) -> Verdict: ...


_BLOCKED: dict[Verdict, str] = {
    "rejected": "Blocked: the call was rejected. Do not try it again unless you are asked to.",
    "interrupted": (
        "Not run: a new message came before any approval. "
        "Make the call again only if you have read that message and it is still wanted."
    ),
    "timed_out": "Blocked: nobody approved the call in time. Say so; it can be asked for again.",
    "no_approver": "Blocked: the call needs approval, and there is nobody who could give it.",
}


async def clear(
    ctx: Context, approver: Approver, level: Level, name: str, arguments: Json, doubted: bool, may_repeat: bool = False
) -> None:
    """Return if the call may run, asking a person where need be. Raise `Halted` if it may not.

    What the chat has allowed for good does not cover a call that `may_repeat` an earlier one.
    """
    offer = None
    if level in ("confirm", "approve") and not may_repeat:
        level, offer = await _with_permission(ctx, level, name, arguments, doubted)
    if level == "deny":
        raise Halted("denied", f"Blocked: the bot's rules do not allow {name} here.")
    if level != "always" and (verdict := await approver.ask(ctx, name, arguments, level, doubted, offer)) != "approved":
        raise Halted("not_approved", _BLOCKED[verdict])


async def _with_permission(
    ctx: Context, level: Level, name: str, arguments: Json, doubted: bool
) -> tuple[Level, Permission | None]:
    """The call's level under what this chat has allowed for good, and the permission to offer if it has not."""
    tool = ctx.host.tools(ctx).get(name)
    if not (tool and tool.permission and (permission := tool.permission(ctx, tool.validate(arguments)))):
        return level, None
    lowered = ctx.gate_level(name, permission.level)
    if stricter(lowered, level) == lowered:  # a rule asks every time, so "always" would be an empty promise
        return level, None
    given = await ctx.host.store.read(permissions.given, ctx.conversation.id)
    covering = (None, ctx.sender.address) if level == "confirm" else (None,)
    if not any(each.name == permission.name and each.person in covering for each in given):
        return level, permission
    return ctx.gate_level(name, stricter(permission.level, "confirm" if doubted else "always")), None


_START_OF_HOST = re.compile(r"(?:\w+://)?(?:www\.)?([a-z0-9.-]*)")
_NOT_IN_A_WORD = r"(?:(?<![A-Za-z0-9])|(?![A-Za-z0-9]))"  # unlike \b, it also holds between Chinese letters
_MARKUP = re.compile(r"[*_~`\\]")


async def has_outside_content(ctx: Context) -> bool:
    if ctx.child and ctx.turn is None:  # the events of a command's agent cannot be found from here
        return True
    return bool((await ctx.host.store.read(exposure.of_turn, ctx.conversation.id, ctx.turn, [])).brought_by)


async def is_doubted(
    ctx: Context, tool: Tool, arguments: Json, tools: Mapping[str, Tool], shown: Sequence[Entry]
) -> bool:
    """Whether the call sends out something of the model's own, while outside content is in its context."""
    if not (sent := tool.sends(ctx, arguments) if callable(tool.sends) else tool.sends):
        return False
    conversation_id, keys = ctx.conversation.id, [entry.key for entry in shown]
    own_service = {name for name, other in tools.items() if tool.service and other.service == tool.service}

    def judge(tx: Tx) -> bool:
        seen = exposure.of_turn(tx, conversation_id, ctx.turn, keys)
        if not seen.brought_by:
            return False
        if isinstance(sent, StoredPrompt):  # it is trusted when it runs, so it is checked now
            said = exposure.said_in_context(tx, conversation_id, ctx.sender.address)
            return not any(_holds(message, sent.text) for message in said)
        if sent is True and not seen.brought_by <= own_service:
            return True
        addresses: Iterable[str] = links.in_arguments(arguments) if isinstance(sent, bool) else sent
        return not all(
            links.fingerprint(each) in seen.addresses or _was_given(tx, conversation_id, each) for each in addresses
        )

    return await ctx.host.store.read(judge)


def _holds(message: str, prompt: str) -> bool:
    """Whether the message contains the prompt.

    Word for word, but for spacing, a first capital and a last full stop. The rest may be an address, so is exact.
    """
    if not (words := " ".join(prompt.split()).rstrip(".!?。！？")):
        return False
    pattern = f"{_NOT_IN_A_WORD}(?i:{re.escape(words[0])}){re.escape(words[1:])}{_NOT_IN_A_WORD}"
    return bool(re.search(pattern, " ".join(message.split())))


def _was_given(tx: Tx, conversation_id: int, address: str) -> bool:
    host = _START_OF_HOST.findall(address.strip().lower())[0]
    if exposure.is_recorded(tx, conversation_id, links.fingerprint(address)):
        return True
    if any(_gives(message, address) for message in exposure.said_by_people(tx, conversation_id, holding=host)):
        return True
    replies = (
        key for key, quote in exposure.quoted_by_people(tx, conversation_id, holding=host) if _gives(quote, address)
    )
    return (first := next(replies, None)) is not None and not _model_wrote(tx, conversation_id, address, before=first)


def _model_wrote(tx: Tx, conversation_id: int, address: str, before: int) -> bool:
    """Whether the model wrote the address before that key.

    Not every platform says whose words a quote is. A quote has lost its formatting, so that is left out.
    """
    address = _MARKUP.sub("", address)
    texts = (text for event in exposure.written_by_model(tx, conversation_id, before) for text in _texts(event))
    return any(_gives(_MARKUP.sub("", text), address) for text in texts)


def _texts(event: Event) -> Iterator[str]:
    """The event's words and its calls' arguments, which a request for approval shows in the chat."""
    yield event.content
    for call in event.details.calls if isinstance(event.details, StepDetails) else ():
        yield call.arguments
        with suppress(ValueError, RecursionError):
            yield from links.in_arguments(json.loads(call.arguments))


def _gives(text: str, address: str) -> bool:
    return links.fingerprint(address) in links.fingerprints(links.found_in(text))
