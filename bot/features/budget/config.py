"""The daily caps, and the models' prices."""

from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveInt

from bot.kit.settings import Section


class Price(Section):
    """What a million tokens of one model cost."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cached_input: float | None = Field(default=None, ge=0, allow_inf_nan=False)


DefaultCap = Annotated[PositiveInt | None, BeforeValidator(lambda cap: None if cap is False or cap == "off" else cap)]
"""A cap that holds unless it is set to `off`."""


class BudgetConfig(Section, at="budget"):
    tokens_per_day: PositiveInt | None = None
    tokens_per_conversation_per_day: PositiveInt | None = None
    tokens_per_guest_per_day: DefaultCap = 200_000
    unattended_tokens_per_day: DefaultCap = 3_000_000
    prices: dict[str, Price] = {}
    currency: str = "USD"

    @property
    def guest_cap(self) -> int | None:
        """The daily cap on each guest. Its default gives way to a cap on each conversation."""
        gives_way = self.tokens_per_conversation_per_day and "tokens_per_guest_per_day" not in self.model_fields_set
        return None if gives_way else self.tokens_per_guest_per_day
