"""Caps the chains of turns that feed each other, as when the model answers every failed job by starting another."""

from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from bot import Config, Context, Feature, Refused, Request, Tx, Words
from bot.kit.settings import Section

NAME = "follow_ups"
MAX_CHAINS = 50
MAX_TURNS = 200

PAUSED = Words(
    "I have paused this work, so that it does not go on and on without you. Say “continue” and I will go on.",
    "为免在你不知情时没完没了地做下去，我先暂停了这项工作。回复“继续”即可接着做。",
)


class FollowUpsConfig(Section, at="agents.*"):
    max_unattended_turns: NonNegativeInt = 10


class Chain(BaseModel):
    """A run of turns, each of which answers work that an earlier one started."""

    root: int
    """The turn that began it, such as a person's or a scheduled prompt's."""
    turns: list[int] = []
    """The turns that it has led to."""
    counted: int = 0
    """How many of those count towards the cap."""
    told_in: int | None = None
    """The turn that told the chat that it had been ended."""


_CHAINS = TypeAdapter(list[Chain])


class FollowUps(Feature):
    """Refuses an unattended turn whose chain has grown too long, or has been stopped."""

    config_sections = (FollowUpsConfig,)

    def __init__(self, config: Config) -> None:
        super().__init__(NAME)

    async def before_model(self, ctx: Context, request: Request) -> None:
        if ctx.turn is None or ctx.child or not ctx.is_unattended or any(item.scheduled for item in ctx.inputs):
            return
        causes = [item.origin.turn for item in ctx.inputs if item.origin and item.origin.turn]
        if causes and (refusal := await ctx.host.store.persist(_admit, ctx, ctx.turn, causes)):
            raise refusal


def _admit(tx: Tx, ctx: Context, turn: int, causes: list[int]) -> Refused | None:
    """Add the turn to the chain of a turn that caused it, unless all those chains have been ended."""
    conversation_id, person = ctx.conversation.id, ctx.sender.address
    chains = _load(tx, conversation_id)
    if any(turn in chain.turns for chain in chains):  # at an earlier step, or before a restart
        return None
    asked, stopped = _last_request(tx, conversation_id, person), _stopped_at(tx, conversation_id, person)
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
    _save(tx, conversation_id, [*(other for other in chains if other.root != chain.root), chain])
    return refusal


def _chain_of(turn: int, chains: list[Chain]) -> Chain:
    return next((chain for chain in chains if turn == chain.root or turn in chain.turns), Chain(root=turn))


def _load(tx: Tx, conversation_id: int) -> list[Chain]:
    """The conversation's recent chains, with the one that was last used at the end."""
    return _CHAINS.validate_python(tx.state(NAME, conversation_id).get("chains") or [])


def _save(tx: Tx, conversation_id: int, chains: list[Chain]) -> None:
    kept = [chain.model_copy(update={"turns": chain.turns[-MAX_TURNS:]}) for chain in chains[-MAX_CHAINS:]]
    tx.state(NAME, conversation_id).set("chains", _CHAINS.dump_python(kept))


def stop_chains(tx: Tx, conversation_id: int, person: str | None) -> None:
    """End the chains that one person has begun so far, or with None everyone's."""
    tx.state(NAME, conversation_id).set(f"stopped {person or ''}", tx.history(conversation_id).next_key())


def _stopped_at(tx: Tx, conversation_id: int, person: str) -> int:
    """The key that the next event had when the person's chains were last stopped, or 0."""
    marks = (tx.state(NAME, conversation_id).get(f"stopped {whose}") for whose in (person, ""))
    return max((mark for mark in marks if isinstance(mark, int)), default=0)


def _last_request(tx: Tx, conversation_id: int, person: str) -> int:
    """The key of the person's latest message in the context that was given a turn, or 0."""
    query = """SELECT max(p.key) FROM projection p CROSS JOIN events e ON e.key = p.key
               WHERE p.conversation_id = ? AND p.type = 'external_input' AND p.turn IS NOT NULL
               AND e.sender = ? AND json_extract(e.details, '$.source') IS NULL"""
    return tx.execute(query, (conversation_id, person)).fetchone()[0] or 0
