"""Caps the chains of turns that feed each other, as when the model answers every failed job by starting another."""

from pydantic import NonNegativeInt

from bot.builtin.control import chains as follow_ups
from bot.builtin.control.chains import Chain
from bot.core.config import Config
from bot.core.errors import Refused
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.model import Request
from bot.core.storage import Tx
from bot.core.words import Words
from bot.kit.settings import Section

PAUSED = Words(
    "I have paused this work, so that it does not go on and on without you. Say “continue” and I will go on.",
    "为免在你不知情时没完没了地做下去，我先暂停了这项工作。回复“继续”即可接着做。",
)


class FollowUpsConfig(Section, at="agents.*"):
    max_unattended_turns: NonNegativeInt = 10


class FollowUps(Feature):
    config_sections = (FollowUpsConfig,)

    def __init__(self, config: Config) -> None:
        super().__init__("follow_ups")

    async def before_model(self, ctx: Context, request: Request) -> None:
        if ctx.turn is None or ctx.child or not ctx.is_unattended or any(news.scheduled for news in ctx.inputs):
            return
        causes = [news.origin.turn for news in ctx.inputs if news.origin and news.origin.turn]
        if causes and (refusal := await ctx.host.store.persist(_admit, ctx, ctx.turn, causes)):
            raise refusal


def _admit(tx: Tx, ctx: Context, turn: int, causes: list[int]) -> Refused | None:
    """Add the turn to the chain of a turn that caused it, unless all those chains have been ended."""
    here, person = ctx.conversation.id, ctx.sender.address
    chains = follow_ups.load(tx, here)
    if any(turn in chain.turns for chain in chains):  # at an earlier step, or before a restart
        return None
    asked, stopped = follow_ups.last_request(tx, here, person), follow_ups.stopped_at(tx, here, person)
    found = [_chain_of(cause, chains) for cause in causes]
    for each in found:
        if each.turns and asked > max(each.turns[-1], each.told_in or 0):
            each.counted, each.told_in = 0, None

    def may_go_on(chain: Chain) -> bool:
        return chain.counted < FollowUpsConfig.of(ctx.agent).max_unattended_turns and max(chain.root, asked) >= stopped

    refusal = None
    # What the root itself started is bounded by that one turn, and was asked for.
    if chain := next((chain for chain in found if chain.root in causes), None):
        chain.turns.append(turn)
    elif chain := next(filter(may_go_on, found), None):
        chain.turns.append(turn)
        chain.counted += 1
    else:
        chain = found[0]
        chain.told_in = chain.told_in or turn
        refusal = Refused(ctx.say(PAUSED), quiet=chain.told_in != turn)
    follow_ups.save(tx, here, [*(other for other in chains if other.root != chain.root), chain])
    return refusal


def _chain_of(turn: int, chains: list[Chain]) -> Chain:
    return next((chain for chain in chains if turn == chain.root or turn in chain.turns), Chain(root=turn))
