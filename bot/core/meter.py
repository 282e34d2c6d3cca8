"""The kind of feature that sees every attempt at a model call, retries and fallbacks included."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager

from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.model import Attempt, Request


class Meter(Feature, ABC):
    @abstractmethod
    def is_spent(self, ctx: Context) -> bool:
        """Whether a call would be refused just now, so that paying for anything to prepare it would be wasted."""

    @abstractmethod
    def admit(self, ctx: Context, request: Request) -> AbstractAsyncContextManager[None]:
        """Entered just before each attempt, and left once it is counted. Raising `Refused` ends the whole call."""

    @abstractmethod
    def count(self, ctx: Context, attempt: Attempt) -> None:
        """Runs after each attempt that a provider may bill. It cannot wait, because the call may be cancelled."""
