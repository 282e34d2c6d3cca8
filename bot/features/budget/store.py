"""Tokens spent, by day, conversation and model, and in groups by member too.

Erasing a conversation takes only who spent what. The other counts stay, or it would lift a cap.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal, NamedTuple

from bot import ModelChoice, Tx, Usage

MEMBER_DAYS = 90
"""For how many days it is kept which member of a group spent what."""
_OR_ADD = """ON CONFLICT DO UPDATE SET
    calls = calls + excluded.calls, prompt_tokens = prompt_tokens + excluded.prompt_tokens,
    completion_tokens = completion_tokens + excluded.completion_tokens,
    cached_tokens = cached_tokens + excluded.cached_tokens"""
_SUMS = "sum(calls), sum(prompt_tokens), sum(completion_tokens), sum(cached_tokens)"


# A database of format 8 has the first step's tables already.
def _forget_notices(tx: Tx) -> None:
    """Drop format 8's record of budget notices, which has another shape. At worst a chat hears today's once more."""
    for conversation in tx.conversations():
        tx.state("budget", conversation.id).set("told", None)


MIGRATIONS = (
    """
CREATE TABLE IF NOT EXISTS usage (
    day TEXT NOT NULL, -- YYYY-MM-DD in the bot's time zone
    conversation_id INTEGER NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    background INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL, -- cached ones included
    completion_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    PRIMARY KEY (day, conversation_id, provider, model, background)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS usage_by_conversation ON usage (conversation_id, day);
""",
    """
-- What guests and unattended turns have spent lately, each of which has a cap of its own.
CREATE TABLE IF NOT EXISTS capped_usage (
    day TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL, -- a guest's address, or a conversation's id
    tokens INTEGER NOT NULL,
    PRIMARY KEY (day, kind, name)
) WITHOUT ROWID;
""",
    _forget_notices,
    """
-- The part of a group's `usage` that each member caused.
CREATE TABLE IF NOT EXISTS member_usage (
    day TEXT NOT NULL,
    conversation_id INTEGER NOT NULL,
    member TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    calls INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    PRIMARY KEY (day, conversation_id, member, provider, model)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS member_usage_by_conversation ON member_usage (conversation_id);
""",
)


@dataclass(frozen=True, slots=True)
class Spending:
    """What some calls of one model used on one day."""

    day: date
    model: ModelChoice
    background: bool
    usage: Usage
    calls: int = 1

    @property
    def tokens(self) -> int:
        return self.usage.prompt_tokens + self.usage.completion_tokens

    def without(self, parts: Iterable["Spending"]) -> "Spending":
        calls, usage = self.calls, self.usage
        for part in parts:
            calls -= part.calls
            usage = Usage(
                usage.prompt_tokens - part.usage.prompt_tokens,
                usage.completion_tokens - part.usage.completion_tokens,
                usage.cached_tokens - part.usage.cached_tokens,
            )
        return replace(self, usage=usage, calls=calls)


class Account(NamedTuple):
    """What a cap holds for."""

    kind: Literal["conversation", "guest", "unattended", "bot"]
    name: str = ""
    """A guest's address, or a conversation's id."""


def add(tx: Tx, by_conversation: Sequence[tuple[int, Spending]]) -> None:
    rows = (
        (
            *(spent.day.isoformat(), conversation_id, spent.model.provider, spent.model.model, spent.background),
            *(spent.calls, spent.usage.prompt_tokens, spent.usage.completion_tokens, spent.usage.cached_tokens),
        )
        for conversation_id, spent in by_conversation
    )
    tx.executemany(f"INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) {_OR_ADD}", rows)


def add_for_member(tx: Tx, conversation_id: int, member: str, spent: Spending) -> None:
    tx.execute("DELETE FROM member_usage WHERE day <= ?", ((spent.day - timedelta(days=MEMBER_DAYS)).isoformat(),))
    tx.execute(
        f"INSERT INTO member_usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) {_OR_ADD}",
        (
            *(spent.day.isoformat(), conversation_id, member, spent.model.provider, spent.model.model),
            *(spent.calls, spent.usage.prompt_tokens, spent.usage.completion_tokens, spent.usage.cached_tokens),
        ),
    )


def forget_members(tx: Tx, conversation_id: int) -> None:
    tx.execute("DELETE FROM member_usage WHERE conversation_id = ?", (conversation_id,))


def charge(tx: Tx, charges: Iterable[tuple[Account, Spending]]) -> None:
    """Add to the accounts that the `usage` table cannot tell apart. Only their last two days are kept."""
    totals: Counter[tuple[date, Account]] = Counter()
    for account, spent in charges:
        if account.kind in ("guest", "unattended"):
            totals[spent.day, account] += spent.tokens
    if totals:
        yesterday = max(day for day, _ in totals) - timedelta(days=1)
        tx.execute("DELETE FROM capped_usage WHERE day < ?", (yesterday.isoformat(),))
        tx.executemany(
            "INSERT INTO capped_usage VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET tokens = tokens + ?4",
            [(day.isoformat(), *account, tokens) for (day, account), tokens in totals.items()],
        )


def tokens_on(tx: Tx, day: date) -> dict[Account, int]:
    """The day's tokens of each conversation, and of the whole bot."""
    rows = tx.execute(
        """SELECT 'conversation', CAST(conversation_id AS TEXT), sum(prompt_tokens + completion_tokens)
           FROM usage WHERE day = ?1 GROUP BY conversation_id
           UNION ALL SELECT 'bot', '', coalesce(sum(prompt_tokens + completion_tokens), 0) FROM usage WHERE day = ?1
        """,
        (day.isoformat(),),
    )
    return {Account(kind, name): tokens for kind, name, tokens in rows}


def capped_tokens_on(tx: Tx, day: date) -> dict[Account, int]:
    """The day's tokens of each guest, and of each conversation's unattended turns."""
    rows = tx.execute("SELECT kind, name, tokens FROM capped_usage WHERE day = ?", (day.isoformat(),))
    return {Account(kind, name): tokens for kind, name, tokens in rows}


def since(tx: Tx, first: date, conversation_id: int | None) -> list[Spending]:
    """The spending of one conversation, or with None of all together, from the day `first` on. Oldest first."""
    scope = "?2 IS NULL" if conversation_id is None else "conversation_id = ?2"
    rows = tx.execute(
        f"""SELECT day, provider, model, background, {_SUMS}
            FROM usage WHERE day >= ?1 AND {scope} GROUP BY 1, 2, 3, 4 ORDER BY 1""",
        (first.isoformat(), conversation_id),
    )
    return [
        Spending(date.fromisoformat(day), ModelChoice(provider, model), bool(background), Usage(*tokens), calls)
        for day, provider, model, background, calls, *tokens in rows
    ]


def by_conversation(tx: Tx, first: date, only: int | None) -> dict[int, list[Spending]]:
    """Each conversation's spending from the day `first` on, as one sum for each model."""
    query = f"""SELECT conversation_id, provider, model, {_SUMS} FROM usage
                WHERE day >= ?1 AND (?2 IS NULL OR conversation_id = ?2) GROUP BY 1, 2, 3"""
    found: dict[int, list[Spending]] = {}
    for conversation_id, provider, model, calls, *tokens in tx.execute(query, (first.isoformat(), only)):
        spent = Spending(first, ModelChoice(provider, model), False, Usage(*tokens), calls)
        found.setdefault(conversation_id, []).append(spent)
    return found


def by_member(tx: Tx, first: date) -> dict[int, list[tuple[str, Spending]]]:
    """For each group, its members' spending from the day `first` on, as one sum for each member and model."""
    query = f"""SELECT conversation_id, member, provider, model, {_SUMS} FROM member_usage
                WHERE day >= ? GROUP BY 1, 2, 3, 4"""
    found: dict[int, list[tuple[str, Spending]]] = {}
    for conversation_id, member, provider, model, calls, *tokens in tx.execute(query, (first.isoformat(),)):
        spent = Spending(first, ModelChoice(provider, model), False, Usage(*tokens), calls)
        found.setdefault(conversation_id, []).append((member, spent))
    return found


def members_days(tx: Tx, conversation_id: int, only: str | None) -> list[tuple[str, str, int]]:
    """Each day, member and count of tokens in a group: of one member, or with None of all."""
    query = """SELECT day, member, sum(prompt_tokens + completion_tokens) FROM member_usage
               WHERE conversation_id = ?1 AND (?2 IS NULL OR member = ?2) GROUP BY 1, 2 ORDER BY 1, 2"""
    return tx.execute(query, (conversation_id, only)).fetchall()
