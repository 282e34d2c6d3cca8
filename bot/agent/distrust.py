"""Keeps outside content from talking the model into sending data out.

It reads the store, and only for a call that sends data. So it holds across turns, restarts and child agents, and costs
an ordinary turn nothing.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from bot.core import links
from bot.core.events import Entry
from bot.core.host import Context
from bot.core.model import Json
from bot.core.storage import Db
from bot.core.tool import Tool
from bot.store import exposure

_START_OF_HOST = re.compile(r"(?:\w+://)?(?:www\.)?([a-z0-9.-]*)")


async def has_outside_content(ctx: Context) -> bool:
    if ctx.child and ctx.turn is None:  # the events of a command's agent cannot be found from here
        return True
    return bool((await ctx.host.store.read(exposure.of_turn, ctx.conversation.id, ctx.turn, [])).brought_by)


async def needs_a_yes(
    ctx: Context, tool: Tool, arguments: Json, tools: Mapping[str, Tool], shown: Sequence[Entry]
) -> bool:
    """Whether the call sends out something of the model's own, while outside content is in its context."""
    if not (sent := tool.sends(ctx, arguments) if callable(tool.sends) else tool.sends):
        return False
    here, keys = ctx.conversation.id, [entry.key for entry in shown]
    own_service = {name for name, other in tools.items() if tool.service and other.service == tool.service}

    def judge(db: Db) -> bool:
        seen = exposure.of_turn(db, here, ctx.turn, keys)
        if not seen.brought_by:
            return False
        if sent is True and not seen.brought_by <= own_service:
            return True
        addresses: Iterable[str] = links.in_arguments(arguments) if isinstance(sent, bool) else sent
        return not all(
            links.fingerprint(each) in seen.addresses or _a_person_gave(db, here, each) for each in addresses
        )

    return await ctx.host.store.read(judge)


def _a_person_gave(db: Db, conversation_id: int, address: str) -> bool:
    wanted, host = links.fingerprint(address), _START_OF_HOST.findall(address.strip().lower())[0]
    messages = exposure.said_by_people(db, conversation_id, holding=host)
    return any(wanted in links.fingerprints(links.found_in(message)) for message in messages)
