"""Tests for features and adapters."""

from bot.testing.clock import FakeClock, InstantClock, until
from bot.testing.model import FakeModel, Held, Reply, Seen, call, tokens
from bot.testing.scenario import ANA, BO, GROUP, OWNER, STRANGER, Scenario, merge, workspace_in

__all__ = [
    "ANA",
    "BO",
    "GROUP",
    "OWNER",
    "STRANGER",
    "FakeClock",
    "FakeModel",
    "Held",
    "InstantClock",
    "Reply",
    "Scenario",
    "Seen",
    "call",
    "merge",
    "tokens",
    "until",
    "workspace_in",
]
