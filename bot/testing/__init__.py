"""Tests for features and adapters: a whole bot with a scripted model, a fake clock and a fake platform.

`docs/testing.md` shows how. Only `bot.testing.plugin` and `bot.testing.contract` need pytest.
"""

from bot.testing.clock import FakeClock, InstantClock, until
from bot.testing.model import FakeModel, Held, Reply, Seen, Step, call, tokens
from bot.testing.platform import ANA, BO, GROUP, OWNER, STRANGER, Person, Platform
from bot.testing.scenario import Scenario, full_disk, merge, workspace_in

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
    "Person",
    "Platform",
    "Reply",
    "Scenario",
    "Seen",
    "Step",
    "call",
    "full_disk",
    "merge",
    "tokens",
    "until",
    "workspace_in",
]
