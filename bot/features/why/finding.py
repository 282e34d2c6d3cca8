"""Finds the turn that is asked about: the last one, the one with a key, or the one whose words a reply quotes."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from bot import Context, Input, Tx

LOOK_BACK = 20_000
"""Events, so that the search does not grow with the history."""
MAX_TEXT = 50_000
MAX_READ = 3_000_000
"""Characters, of each text and of all that a quote is compared with."""
MAX_QUOTE = 5000
LEAST_SHARE = 0.7
SECOND = 1000  # platforms give a message's time no more exactly
_PIECES = re.compile(r"[A-Za-z0-9]+|[^\W_]")  # words and letters, without the marks that formatting changes

_RECENT = """key IN (SELECT key FROM events WHERE conversation_id = :here ORDER BY time DESC LIMIT :look_back)
             AND turn IS NOT NULL AND json_extract(details, '$.within') IS NULL"""
_IS_PERSONS = "type = 'external_input' AND json_extract(details, '$.source') IS NULL"
_IS_ANSWER = "type = 'agent_output' AND json_extract(details, '$.starred') IS NULL AND content != ''"
_CONFIRMATION = "json_extract(details, '$.confirmation')"


@dataclass(frozen=True, slots=True)
class _Said:
    """A message of a turn, as the chat saw it but for its formatting."""

    turn: int
    time: int
    text: str


def turn_of(tx: Tx, conversation_id: int, key: int) -> int | None:
    """The turn that the event belongs to. A turn is named by its first event, which may have expired."""
    history = tx.history(conversation_id)
    if event := history.get([key]).get(key):
        return event.turn
    return key if history.of_turn(key) else None


def last_turn(tx: Tx, conversation_id: int) -> int | None:
    """The newest turn that spoke or that a person began. One that is still open counts once it has called a tool."""
    history = tx.history(conversation_id)
    open_turn = history.open_turn()
    query = f"""SELECT turn FROM events WHERE {_RECENT} AND json_extract(details, '$.former_keys') IS NULL
                AND (({_IS_PERSONS}) OR ({_IS_ANSWER})) ORDER BY key DESC"""
    for (turn,) in tx.execute(query, {"here": conversation_id, "look_back": LOOK_BACK}):
        if turn != open_turn or any(event.calls for event in history.of_turn(turn)):
            return int(turn)
    return None


async def turns_quoted(ctx: Context, reply: Input) -> list[int]:
    """The turns that best match the message that is replied to, newest first. Several if they cannot be told apart.

    Platforms' ids for the bot's own messages are not stored, so this goes by the quote's words and time.
    """
    said = await ctx.host.store.read(_said_lately, ctx.conversation.id, reply.quotes_bot)
    return await asyncio.to_thread(_best, said, (reply.quote or "")[:MAX_QUOTE], reply.quoted_time)


def _said_lately(tx: Tx, conversation_id: int, only_bots: bool) -> list[_Said]:
    query = f"""SELECT turn, time, type, substr(coalesce({_CONFIRMATION}, content), 1, {MAX_TEXT}) FROM events
                WHERE {_RECENT} AND ((NOT :only_bots AND {_IS_PERSONS}) OR ({_IS_ANSWER})
                OR json_extract(details, '$.sent') OR {_CONFIRMATION} IS NOT NULL) ORDER BY key DESC"""
    values = {"here": conversation_id, "look_back": LOOK_BACK, "only_bots": only_bots}
    said: list[_Said] = []
    answers: defaultdict[int, list[_Said]] = defaultdict(list)
    room = MAX_READ
    for turn, time, kind, text in tx.execute(query, values):
        # An answer and its confirmations go out as one message.
        (answers[turn] if kind in ("agent_output", "action_command") else said).append(_Said(turn, time, text))
        if (room := room - len(text)) < 0:
            break
    for turn, (last, *confirmations) in answers.items():
        text = " ".join(each.text for each in [last, *reversed(confirmations)])
        said.append(_Said(turn, last.time, text))
    return said


def _best(said: Sequence[_Said], quote: str, sent: int | None) -> list[int]:
    quoted = _pieces(quote)
    ranks: dict[int, tuple[float, bool, int]] = {}
    for each in said if quoted else ():
        if (share := _share(quoted, pieces := _pieces(each.text))) >= LEAST_SHARE:
            # A preview that became the answer was sent at some time during the turn.
            distance = max(each.turn - sent - SECOND, sent - each.time, 0) if sent else 0
            rank = share, pieces == quoted, -distance
            ranks[each.turn] = max(rank, ranks.get(each.turn, rank))
    best = max(ranks.values(), default=None)
    return sorted((turn for turn, rank in ranks.items() if rank == best), reverse=True)


def _pieces(text: str) -> list[str]:
    return _PIECES.findall(text) or text.split()  # it may be only emoji


def _share(quoted: Sequence[str], pieces: Sequence[str]) -> float:
    """How much of the quote the text holds. Formatting drops or adds a little, such as a link's address."""
    if not (pairs := set(pairwise(quoted))):
        return float(quoted[0] in pieces)
    return len(pairs.intersection(pairwise(pieces))) / len(pairs)
