"""Tokens spent, by day, conversation and model. Erasing a conversation leaves these counts, or it would lift a cap."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from bot.core.model import ModelChoice, Usage
from bot.core.storage import Db


@dataclass(frozen=True, slots=True)
class Spending:
    day: date
    model: ModelChoice
    background: bool
    usage: Usage
    calls: int = 1

    @property
    def tokens(self) -> int:
        return self.usage.prompt_tokens + self.usage.completion_tokens


def add(db: Db, by_conversation: Sequence[tuple[int, Spending]]) -> None:
    rows = (
        (
            *(spent.day.isoformat(), conversation_id, spent.model.provider, spent.model.model, spent.background),
            *(spent.calls, spent.usage.prompt_tokens, spent.usage.completion_tokens, spent.usage.cached_tokens),
        )
        for conversation_id, spent in by_conversation
    )
    db.executemany(
        """INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
           calls = calls + excluded.calls, prompt_tokens = prompt_tokens + excluded.prompt_tokens,
           completion_tokens = completion_tokens + excluded.completion_tokens,
           cached_tokens = cached_tokens + excluded.cached_tokens""",
        rows,
    )


def tokens_on(db: Db, day: date) -> dict[int, int]:
    """By conversation."""
    query = "SELECT conversation_id, sum(prompt_tokens + completion_tokens) FROM usage WHERE day = ? GROUP BY 1"
    return dict(db.execute(query, (day.isoformat(),)))


def since(db: Db, first: date, conversation_id: int | None) -> list[Spending]:
    """Oldest first: of one conversation, or with None of all together."""
    scope = "?2 IS NULL" if conversation_id is None else "conversation_id = ?2"
    rows = db.execute(
        f"""SELECT day, provider, model, background, sum(calls),
                   sum(prompt_tokens), sum(completion_tokens), sum(cached_tokens)
            FROM usage WHERE day >= ?1 AND {scope} GROUP BY 1, 2, 3, 4 ORDER BY 1""",
        (first.isoformat(), conversation_id),
    )
    return [
        Spending(date.fromisoformat(day), ModelChoice(provider, model), bool(background), Usage(*tokens), calls)
        for day, provider, model, background, calls, *tokens in rows
    ]
