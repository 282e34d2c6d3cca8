"""Decides how much of a turn a reader may see. In a group, everyone there reads the reply."""

from collections.abc import Collection
from dataclasses import dataclass

from bot import Context, Event, InputDetails, Role, Sender, Tx


@dataclass(frozen=True, slots=True)
class Sight:
    """What a reader may see beyond the names of tools, their outcomes, and what was said aloud in the chat."""

    namespaces: Collection[str] | None = None
    """Whose memory they may see. None is every agent's."""
    tools: Collection[str] | None = None
    """The tools whose arguments they may see. None is all."""
    unsaid: bool = True
    """They may see what was never said in the chat: results, news from features, and answers that were only kept."""

    def reaches(self, event: Event) -> bool:
        return self.namespaces is None or event.namespace in self.namespaces

    def has_arguments(self, step: Event, tool: str) -> bool:
        return self.reaches(step) and (self.tools is None or tool in self.tools)


EVERYTHING = Sight()


async def sight_of(ctx: Context, turn: int) -> Sight:
    """What the sender of a command may see of the turn, in the chat where they ask."""
    namespaces = ctx.agent.readable_namespaces
    if not ctx.conversation.group:
        return EVERYTHING if ctx.role is Role.OWNER else Sight(namespaces)
    person, role = await ctx.host.store.read(_whose, ctx, turn)
    is_allowed = ctx.role >= role and (person == ctx.sender.address or await ctx.host.is_admin(ctx))
    members_tools = {name for name, tool in ctx.host.tools(ctx).items() if tool.role <= Role.MEMBER}
    return Sight(namespaces, members_tools if is_allowed else (), unsaid=False)


def _whose(tx: Tx, ctx: Context, turn: int) -> tuple[str, Role]:
    """Whose turn it was, and the highest role that it may have had."""
    events = tx.history(ctx.conversation.id).of_turn(turn)
    person = events[0].sender if events else ""
    then = {event.details.role for event in events if isinstance(event.details, InputDetails)}
    roles = [role for role in Role if role.name.lower() in then]
    if roles:
        return person, max(roles)
    # News from a feature records no role. Someone who has been shut out since may have had any.
    now = tx.role(Sender(address=person), ctx.conversation)
    return person, Role.OWNER if now is None else now
